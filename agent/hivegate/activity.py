"""How much traffic there is, minute by minute, and how much each device ordinarily does in an hour."""

import operator
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hivegate.compiled import SECOND, Records
from hivegate.decode.packets import ARP, DNS_PORT
from hivegate.meter.rows import Reading
from hivegate.state.activity import Hour, Minute
from hivegate.text import mac_text

MAX_WAITING = 50_000
"""Minutes and hours of devices that are not saved yet. Beyond it, nothing is counted until they are."""
_Sums = dict[tuple[int, int], Sequence[float]]
"""By the start of a period, in Unix seconds, and a MAC."""


def _add(sums: _Sums, starts_s: NDArray[np.int64], macs: NDArray[np.int64], columns: Sequence[NDArray[Any]]) -> None:
    if not len(starts_s):
        return
    order = np.lexsort((macs, starts_s))
    starts_s, macs = starts_s[order], macs[order]
    firsts = np.flatnonzero(np.append(True, (starts_s[1:] != starts_s[:-1]) | (macs[1:] != macs[:-1])))
    totals = np.add.reduceat(np.array(columns, float)[:, order], firsts, axis=1).T.tolist()
    for key, counts in zip(zip(starts_s[firsts].tolist(), macs[firsts].tolist(), strict=True), totals, strict=True):
        sums[key] = list(map(operator.add, sums[key], counts)) if key in sums else counts


def _unix_s(records: Records) -> NDArray[np.int64]:
    times_s: NDArray[np.int64] = (records["time_us"] - records["offset_us"]) // SECOND
    return times_s


class Activity:
    """`take` is called from the sensor's thread, and `drain` from any other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minutes: _Sums = {}
        self._hours: _Sums = {}

    def take(self, reading: Reading, notable: NDArray[np.bool_]) -> None:
        """Notable rows, which may become part of an alert, are no part of what is ordinary."""
        rows, lookups = reading.rows, reading.lookups
        with self._lock:
            if len(self._minutes) + len(self._hours) >= MAX_WAITING:
                return
            if len(rows):
                self._take_rows(rows, notable)
            if len(lookups):
                failures = lookups["failures"]
                self._add_to_devices(lookups, failures > 0, [*[np.zeros_like(failures)] * 4, failures])

    def _take_rows(self, rows: Records, notable: NDArray[np.bool_]) -> None:
        of_ip, nothing = rows["protocol"] != ARP, np.zeros(len(rows), np.int64)
        first, sent, received = rows["first"] & of_ip, rows["bytes"], rows["peer_bytes"]
        _add(self._minutes, _unix_s(rows) // 60 * 60, nothing, [first, sent + received])
        asking = first & (rows["dst_port"] == DNS_PORT)
        self._add_to_devices(rows, of_ip & ~notable & ~rows["reply"], [first, sent, received, asking, nothing])

    def _add_to_devices(self, records: Records, counted: NDArray[np.bool_], columns: Sequence[NDArray[Any]]) -> None:
        """The columns are the counts of an `Hour`."""
        src = records["src"]
        ours = np.flatnonzero(counted & src["inside"] & (src["mac"] != 0))
        _add(self._hours, _unix_s(records)[ours] // 3600 * 3600, src["mac"][ours], [each[ours] for each in columns])

    def drain(self) -> tuple[list[Minute], list[Hour]]:
        with self._lock:
            minutes, hours, self._minutes, self._hours = self._minutes, self._hours, {}, {}
        return (
            [Minute(start_s, *map(int, counts)) for (start_s, _), counts in minutes.items()],
            [Hour(start_s, mac_text(mac), *map(int, counts)) for (start_s, mac), counts in hours.items()],
        )
