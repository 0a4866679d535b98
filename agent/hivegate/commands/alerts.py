"""`hivegate alerts`."""

import logging
import time
from pathlib import Path

from hivegate.commands.context import state_folder
from hivegate.outlets.terminal import JsonLines, Table
from hivegate.state import alerts as stored
from hivegate.state import devices
from hivegate.state.database import opened
from hivegate.text import moment_s

_FOLLOW_PERIOD_S = 0.25
_log = logging.getLogger(__name__)


def alerts(
    *,
    state: Path | None,
    config: Path | None,
    as_json: bool,
    kind: str | None,
    device: str | None,
    since: str | None,
    severity: int | None,
    last: int | None,
    follow: bool,
) -> None:
    output = JsonLines() if as_json else Table(with_ids=True)
    with opened(state_folder(state, config)) as database:
        mac, address = devices.identify(database, device) if device else (None, None)
        wanted = stored.Filter(kind, None if address else mac, address, moment_s(since) if since else None, severity)
        seen = shown = 0
        while True:
            newest = int(database.value("SELECT max(number) FROM alerts"))
            for number, event in stored.matching(
                database, wanted, after=seen, last=last, closings=not (as_json or last)
            ):
                output.send(event)
                shown = number
            if not follow:
                break
            seen, last = max(newest, shown), None
            time.sleep(_FOLLOW_PERIOD_S)
    if not shown:
        _log.info("No stored alert matches" if any(wanted) else "No alerts are stored")
