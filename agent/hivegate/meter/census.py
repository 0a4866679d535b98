"""The meter's table of devices as Python values."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from hivegate import addresses
from hivegate.compiled import SECOND, Records
from hivegate.meter.meter import Meter
from hivegate.text import mac_text, printable

Seen: TypeAlias = tuple[str, str | None, bool, float, float, dict[str, float]]
"""MAC, name, whether it routes, first and last Unix time, and its addresses with the last time of each."""


def census(meter: Meter, since_us: int) -> tuple[int, Iterator[Seen]]:
    """The meter's time, and the devices seen since another. It may be called while the meter runs."""
    table, now_us, offset_us = meter.device_table, *meter.time_us
    known = table["devices"]
    chosen = (known["last_us"] >= max(since_us, 1)) & ~known["stranger"]
    owners = table["owners"][table["owners"]["last_us"] > 0]
    owners = owners[chosen[owners["device"]] & (known["mac"][owners["device"]] == owners["mac"])]
    owners = owners[owners["claimed"] | ~known["router"][owners["device"]]]
    return now_us, _describe(known[chosen], owners[np.argsort(owners["mac"], kind="stable")], offset_us)


def _describe(known: Records, owners: Records, offset_us: int) -> Iterator[Seen]:
    bounds = (np.searchsorted(owners["mac"], known["mac"], side) for side in ("left", "right"))
    for device, start, end in zip(known, *bounds, strict=True):
        used = zip(owners["address"][start:end].tolist(), owners["last_us"][start:end].tolist(), strict=True)
        yield (
            mac_text(int(device["mac"])),
            printable(device["name"]["text"].tobytes().rstrip(b"\0")) or None,
            bool(device["router"]),
            int(device["first_us"] - offset_us) / SECOND,
            int(device["last_us"] - offset_us) / SECOND,
            {addresses.text(addresses.packed(*address)): (last_us - offset_us) / SECOND for address, last_us in used},
        )
