"""`hivegate flows`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hivegate.capture.files import CaptureFiles
from hivegate.commands.reporting import give_account
from hivegate.compiled import Records
from hivegate.errors import InputError
from hivegate.outlets.progress import progress
from hivegate.outlets.tables import write_table
from hivegate.text import plural
from hivegate.views import VIEWS


def flows(captures: Sequence[str], output: Path, *, label: str | None, view: str) -> None:
    files = CaptureFiles(captures)
    _refuse_to_overwrite_a_capture(output, captures)
    constants = _label_columns(label.strip()) if label is not None else {}
    intake = VIEWS[view].intake()

    def parts() -> Iterator[Records]:
        for reading in intake.read(files):
            if not intake.decoder.packets and not reading.now_us:
                empty = reading  # Nothing is written until something has been understood.
                continue
            yield VIEWS[view].table(reading)
        if not intake.decoder.packets:
            files.raise_fault()
            yield VIEWS[view].table(empty)

    with progress(lambda: f"{intake.decoder.frames:,} packets"):
        rows = write_table(parts(), output, constants)
    files.raise_fault()
    give_account(intake.counts, intake.problems, f"{plural(rows, 'row')} written")


def _label_columns(label: str) -> dict[str, int | str]:
    """As the NetFlow v2 data sets have them."""
    if not re.fullmatch(r"\w[^\x00-\x1f]{0,63}", label):  # A spreadsheet would run a leading = + - or @.
        raise InputError(f"{label!r} cannot be a label; use up to 64 characters, the first a letter or digit")
    benign = label.lower() == "benign"
    return {"Label": int(not benign), "Attack": "Benign" if benign else label}


def _refuse_to_overwrite_a_capture(output: Path, captures: Sequence[str]) -> None:
    if str(output) != "-" and output.is_file():
        named = any(capture != "-" and output.samefile(capture) for capture in captures)
        if named or re.search(r"\.p?cap(ng)?(\.gz)?$", output.name.lower()):
            raise InputError(f"{output} is a capture, which the table would replace; give -o another name")
