"""Alerts on standard output: a table for people, or EVE JSON, a line each."""

import json
import shutil
import sys
import textwrap

import typer

from hivegate.incidents.alerts import Alert, is_alert
from hivegate.outlets.progress import clear_line

_SEVERITIES = {1: ("high", "red"), 2: ("medium", "yellow"), 3: ("low", "cyan"), 4: ("info", "blue")}
_LAYOUT = "{:<19}  {:<8}  {:<10}  "
_NARROWEST_SENTENCE = 36


class JsonLines:
    def send(self, event: Alert) -> None:
        if is_alert(event):
            clear_line()
            print(json.dumps(event), flush=True)


class Table:
    """A line for each alert, and one when an incident ends that has grown since."""

    def __init__(self) -> None:
        self._told: dict[str, str] = {}
        self._started = False

    def send(self, event: Alert) -> None:
        details = event["hivegate"]
        level, colour = _SEVERITIES[event["alert"]["severity"]]
        sentence = details["summary"]
        if details["status"] == "closed":
            if self._told.pop(details["incident"], None) == sentence:
                return
            level, colour, sentence = "ended", "bright_black", f"In all, {sentence}"
        elif details["status"] != "summary":
            self._told[details["incident"]] = sentence
            sentence = f"Still going on: {sentence}" if details["status"] == "reminder" else sentence
        clear_line()
        if not self._started:
            self._started = True
            typer.secho(_LAYOUT.format("Time (UTC)", "Severity", "Kind") + "What happened", bold=True)
        lead = _LAYOUT.format(event["timestamp"][:19].replace("T", " "), level, details["kind"])
        if sys.stdout.isatty():
            width = max(shutil.get_terminal_size().columns - len(lead), _NARROWEST_SENTENCE)
            sentence = f"\n{' ' * len(lead)}".join(textwrap.wrap(sentence, width, break_on_hyphens=False))
        typer.echo(typer.style(lead, fg=colour) + sentence)
