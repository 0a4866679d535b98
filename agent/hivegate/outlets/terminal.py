"""Alerts on standard output: a table for people, or EVE JSON, a line each."""

import json
import shutil
import sys
import textwrap
from typing import Any

import typer

from hivegate.incidents.alerts import Alert, is_alert
from hivegate.outlets.progress import clear_line
from hivegate.text import SEVERITIES

_LEVELS = dict(enumerate(zip(SEVERITIES, ("red", "yellow", "cyan", "blue"), strict=True), 1))
_LAYOUT = "{:<19}  {:<8}  {:<10}  "
_NARROWEST_SENTENCE = 36


def _styled(text: str, **style: Any) -> str:
    return typer.style(text, **style) if sys.stdout.isatty() else text


def _write(line: str) -> None:
    """Unbuffered: a thread that is stuck in sys.stdout's buffer would hold its lock when the daemon exits."""
    with open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False) as out:
        print(line, file=out)


class JsonLines:
    def __init__(self, *, closings: bool = False) -> None:
        self._closings = closings

    def send(self, event: Alert) -> None:
        if is_alert(event) or self._closings:
            clear_line()
            _write(json.dumps(event))


class Table:
    """A line for each alert, and one when an incident ends that has grown since."""

    def __init__(self, *, with_ids: bool = False) -> None:
        self._with_ids = with_ids
        self._told: dict[str, str] = {}
        self._started = False

    def send(self, event: Alert) -> None:
        details = event["hivegate"]
        level, colour = _LEVELS[event["alert"]["severity"]]
        sentence = details["summary"]
        if details["status"] == "closed":
            if self._told.pop(details["incident"], None) == sentence:
                return
            level, colour, sentence = "ended", "bright_black", f"In all, {sentence}"
        elif details["status"] != "summary":
            self._told[details["incident"]] = sentence
            sentence = f"Still going on: {sentence}" if details["status"] == "reminder" else sentence
        if self._with_ids:
            sentence += f" [{'replayed, ' * details['replayed']}{details['incident']}]"
        clear_line()
        if not self._started:
            self._started = True
            _write(_styled(_LAYOUT.format("Time (UTC)", "Severity", "Kind") + "What happened", bold=True))
        lead = _LAYOUT.format(event["timestamp"][:19].replace("T", " "), level, details["kind"])
        if sys.stdout.isatty():
            width = max(shutil.get_terminal_size().columns - len(lead), _NARROWEST_SENTENCE)
            sentence = f"\n{' ' * len(lead)}".join(textwrap.wrap(sentence, width, break_on_hyphens=False))
        _write(_styled(lead, fg=colour) + sentence)
