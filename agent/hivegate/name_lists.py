"""Domain names out of lists as people keep them: one a line, CSV, hosts files, URLs, with comments and blank lines."""

import csv
import gzip
import ipaddress
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import idna

from hivegate.errors import InputError

MAX_LINE_CHARACTERS = 1 << 16
_PLAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{0,62}")
_LABELS = re.compile(r"(?:[a-z0-9_+/=*-]{1,63}\.)*[a-z0-9_+/=-]{1,63}")  # Tunnels use the Base64 alphabet.
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^/?#@]*@)?([^/?#:]*)")
_WITH_PORT_OR_PATH = re.compile(r"([^/:?#]+\.[a-z]{2,24}\.?)(?::\d+)?(?:[/?#].*)?")
_COMMENT = re.compile(r"(^|\s)(#|//).*|^[;!].*")
_SEPARATORS = re.compile(r"[,;\t|]|\s+")
_HEADINGS = re.compile(r"(domain|host|q|dns|rr)?[ _]?names?|domains?|hosts?|fqdn|urls?|query|site")


_VAGUE_HEADINGS = re.compile(r"names?|site")


class Line(NamedTuple):
    number: int
    names: list[str]
    """Empty if the line is not a name."""
    text: str


def normalise(text: str) -> str | None:
    """A name or URL as lower-case ASCII without a final dot, or None if it is neither."""
    name = text.strip().lower()
    if len(name) <= 253 and _PLAIN.fullmatch(name):
        return name
    name = name.strip("\"'<>").replace("[.]", ".").removeprefix("||").removesuffix("^")
    if match := _URL.match(name) or _WITH_PORT_OR_PATH.fullmatch(name):
        name = match[1]
    if not name.isascii():
        try:
            name = idna.encode(name.removeprefix("*."), uts46=True).decode()
        except idna.IDNAError:
            return None
    name = name.removeprefix("*.").removeprefix(".").removesuffix(".")
    numeric = re.fullmatch(r"[\d.+/=-]*|[^.]*[/=][^.]*|.*\.\d+", name)
    return name if len(name) <= 253 and _LABELS.fullmatch(name) and not numeric else None


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def read_names(lines: Iterable[str]) -> Iterator[Line]:
    """Every line that is not blank, a comment or a table's heading.

    In a row of several fields the name is in the column headed `domain`, `name` or the like; without such a heading
    it is the first field with a dot that is not a number. A hosts file may give several names on a line.
    """
    column: int | None = None
    delimiter, started = ",", False
    for number, raw in enumerate(lines, 1):
        line = raw.strip().lower()
        if len(line) <= 253 and _PLAIN.fullmatch(line):
            started = True
            yield Line(number, [line], raw)
            continue
        line = _COMMENT.sub("", raw.lower().rstrip("\r\n").lstrip(" \ufeff"))
        if not line.strip(" \t,;|\"'") or line.startswith("sep="):
            continue
        cells = [cell.strip(" \"'") for cell in re.split(r"[,;\t|]", line)]
        headings = [at for at, cell in enumerate(cells) if _HEADINGS.fullmatch(cell)]
        if headings and (not started or column in headings) and "." not in line:
            column, delimiter = (
                max(headings, key=lambda at: not _VAGUE_HEADINGS.fullmatch(cells[at])),
                max(",;\t|", key=line.count),
            )
            continue
        words = [word for word in _SEPARATORS.split(line.strip().removeprefix("||")) if word]
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if column is not None else []
        found: list[str | None]
        if column is not None and len(row) > max(column, 1):
            found = [normalise(row[column])]
        elif len(words) > 1 and len(cells) - line.count("\t") == 1 and _is_address(words[0]):
            found = [normalise(word) for word in words[1:]]
        elif len(words) == 1:
            found = [normalise(words[0])]
        else:
            found = [name if (name := normalise(word)) and "." in name else None for word in words]
            found = found if all(found) else [next(filter(None, found), None)]
            if len(cells) == 1 and len(words) > 3 and len(found) == 1:  # A sentence that happens to mention a name.
                found = []
        names = [name for name in found if name]
        started |= any("." in name for name in names)
        yield Line(number, names, raw)


def _open(path: Path) -> TextIO:
    if str(path) == "-":
        return open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors="replace")


def text_lines(path: Path) -> Iterator[str]:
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
