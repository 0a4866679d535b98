"""`hivegate devices`."""

import json
import logging
from pathlib import Path

from hivegate.commands.context import state_folder
from hivegate.outlets.columns import print_columns
from hivegate.state import devices as stored
from hivegate.state.database import opened
from hivegate.state.status import ask
from hivegate.text import plural, timestamp

_ADDRESSES_SHOWN = 3
_log = logging.getLogger(__name__)


def devices(*, state: Path | None, config: Path | None, as_json: bool) -> None:
    with opened(state_folder(state, config)) as database:
        ask(database, "report")
        found = stored.stored(database)
    if as_json:
        for device in found:
            times = {"first_seen": timestamp(device.first_s * 1e6), "last_seen": timestamp(device.last_s * 1e6)}
            print(
                json.dumps(
                    {
                        "mac": device.mac,
                        "name": device.name,
                        "router": device.router,
                        "normal": device.normal,
                        "habits": device.habits,
                        "addresses": list(device.addresses),
                    }
                    | times
                )
            )
    elif found:
        print_columns(
            ("MAC", "Name", "Normal", "Last seen (UTC)", "Addresses, latest first"), [_row(device) for device in found]
        )
    else:
        _log.info("No devices have been seen")


def _row(device: stored.Device) -> list[str]:
    more = len(device.addresses) - _ADDRESSES_SHOWN
    return [
        device.mac,
        " ".join(filter(None, (device.name, "(router)" * device.router))),
        device.normal + f", {plural(device.habits, 'habit')}" * (device.normal == "settled"),
        timestamp(device.last_s * 1e6)[:16].replace("T", " "),
        ", ".join(list(device.addresses)[:_ADDRESSES_SHOWN]) + (f" and {more:,} more" if more > 0 else ""),
    ]
