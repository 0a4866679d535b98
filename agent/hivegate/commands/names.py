"""`hivegate names`."""

import gzip
import json
import logging
import sys
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from hivegate.errors import InputError
from hivegate.name_lists import MAX_LINE_CHARACTERS, read_names
from hivegate.name_scores import NameJudge
from hivegate.outlets.progress import clear_line, progress

_BATCH_LINES = 8192
_LINES_NAMED = 20
_log = logging.getLogger(__name__)


def names(path: Path, *, as_json: bool, model: Path | None, runtime: str) -> None:
    judge = NameJudge(model, runtime)
    lines, scored, refused = read_names(_lines(path)), 0, 0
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


def _open(path: Path) -> TextIO:
    if str(path) == "-":
        return open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors="replace")


def _lines(path: Path) -> Iterator[str]:
    try:
        with _open(path) as file:
            while line := file.readline(MAX_LINE_CHARACTERS):
                if "\0" in line:
                    raise InputError(f"{path} is not UTF-8 text; save it as plain text or CSV in UTF-8")
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters; give one name a line"
                    )
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {getattr(error, 'strerror', None) or error}; check the file"
        ) from None
