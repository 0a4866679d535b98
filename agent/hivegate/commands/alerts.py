"""`hivegate alerts`."""

import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from hivegate.commands.context import state_folder
from hivegate.incidents.alerts import Alert
from hivegate.outlets.terminal import JsonLines, Table
from hivegate.state import alerts as stored
from hivegate.state import devices
from hivegate.state.database import Database, opened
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
    with opened(state_folder(state, config)) as database:
        mac, address = devices.identify(database, device) if device else (None, None)
        wanted = stored.Filter(kind, None if address else mac, address, moment_s(since) if since else None, severity)

        def matching(after: int, last: int | None) -> Iterable[tuple[int, Alert]]:
            return stored.matching(database, wanted, after=after, last=last, closings=not (as_json or last))

        show_alerts(database, matching, as_json=as_json, last=last, follow=follow, filtered=any(wanted))


def show_alerts(
    database: Database,
    matching: Callable[[int, int | None], Iterable[tuple[int, Alert]]],
    *,
    as_json: bool,
    last: int | None,
    follow: bool,
    filtered: bool,
) -> None:
    """Of a gateway or a fleet. `matching` gives those after a number, or only the last few of them."""
    output = JsonLines() if as_json else Table(with_ids=True)
    seen = shown = 0
    while True:
        newest = stored.newest(database)
        for number, event in matching(seen, last):
            output.send(event)
            shown = number
        if not follow:
            break
        seen, last = max(newest, shown), None
        time.sleep(_FOLLOW_PERIOD_S)
    if not shown:
        _log.info("No stored alert matches" if filtered else "No alerts are stored")
