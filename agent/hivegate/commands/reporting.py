"""What `replay`, `run` and `flows` share: outlets for alerts, and the account of a run on standard error."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hivegate.incidents.alerts import Alert, is_alert
from hivegate.incidents.wording import plural
from hivegate.outlets.terminal import JsonLines, Table

if TYPE_CHECKING:
    from hivegate.outlets.mqtt import MqttOutlet

_ORDINARY_COUNTS = (
    "packets",
    "flows",
    "devices",
    "DNS messages",
    "look-ups",
    "look-ups forwarded",
    "host entries evicted",
)
_log = logging.getLogger(__name__)


@contextmanager
def connected(url: str | None, gateway: str, *, live: bool) -> Iterator["MqttOutlet | None"]:
    if url is None:
        yield None
        return
    from hivegate.outlets.mqtt import Broker, MqttOutlet

    outlet = MqttOutlet(Broker.parse(url), gateway, live=live)
    try:
        yield outlet
    finally:
        outlet.close()


def deliver(events: Iterable[Alert], as_json: bool, mqtt: "MqttOutlet | None") -> int:
    """Send each event everywhere. Returns the number of alerts."""
    terminal = JsonLines() if as_json else Table()
    count = 0
    for event in events:
        if mqtt:
            mqtt.send(event)
        terminal.send(event)
        count += is_alert(event)
    return count


def give_account(counts: Mapping[str, int], problems: Mapping[str, int], outcome: str) -> None:
    _log.info("%s in %s: %s", plural(counts["packets"], "packet"), plural(counts["flows"], "flow"), outcome)
    notable = {name: count for name, count in counts.items() if count and name not in _ORDINARY_COUNTS}
    for title, figures in (("Not read, or only in part", problems), ("Also counted", notable)):
        if figures:
            _log.info("%s: %s", title, ", ".join(f"{name} {count:,}" for name, count in figures.items()))
