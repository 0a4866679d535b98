"""`hivegate names`."""

import json
import logging
import sys
from itertools import islice
from pathlib import Path

from hivegate.errors import InputError
from hivegate.name_lists import read_names, text_lines
from hivegate.name_scores import NameJudge
from hivegate.outlets.progress import clear_line, progress

_BATCH_LINES = 8192
_LINES_NAMED = 20
_log = logging.getLogger(__name__)


def names(path: Path, *, as_json: bool, model: Path | None, runtime: str) -> None:
    judge = NameJudge(model, runtime)
    lines, scored, refused = read_names(text_lines(path)), 0, 0
    with progress(lambda: f"{scored:,} names"):
        while batch := list(islice(lines, 1 if str(path) == "-" and sys.stdin.isatty() else _BATCH_LINES)):
            clear_line()
            for line in batch:
                if not line.names and (refused := refused + 1) <= _LINES_NAMED:
                    _log.warning("Line %d is not a name: %s", line.number, ascii(line.text.strip()[:80]))
            results = judge.judge([name for line in batch for name in line.names])
            scored += len(results)
            show = json.dumps if as_json else "{0[score]:.4f}  {0[verdict]:<10}  {0[name]}".format
            sys.stdout.write("".join(f"{show(result)}\n" for result in results))
    if refused > _LINES_NAMED:
        _log.warning("%s more lines are not names", f"{refused - _LINES_NAMED:,}")
    if not scored:
        raise InputError(f"{path} holds no names; give one a line, as text")
