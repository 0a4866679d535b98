"""How much traffic there is, minute by minute, and how much each device ordinarily does in an hour."""

import threading
from collections.abc import Iterator
from itertools import pairwise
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


def _periods(records: Records, seconds: int) -> Iterator[tuple[int, slice]]:
    """Each run of records within one period, with the period's start in Unix seconds."""
    starts_s = (records["time_us"] - records["offset_us"]) // (seconds * SECOND) * seconds
    bounds = [0, *(np.flatnonzero(np.diff(starts_s)) + 1).tolist(), len(records)] if len(records) else []
    return ((int(starts_s[start]), slice(start, end)) for start, end in pairwise(bounds))


class Activity:
    """`take` is called from the sensor's thread, and `drain` from any other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minutes: dict[int, tuple[int, float]] = {}
        self._hours: dict[tuple[int, int], NDArray[np.float64]] = {}

    def take(self, reading: Reading, notable: NDArray[np.bool_]) -> None:
        """Notable rows, which may become part of an alert, are no part of what is ordinary."""
        rows, lookups = reading.rows, reading.lookups
        with self._lock:
            if len(self._minutes) + len(self._hours) >= MAX_WAITING:
                return
            if len(rows):
                self._take_rows(rows, notable)
            if len(lookups):
                self._add_to_devices(lookups, lookups["failures"] > 0, [0, 0, 0, 0, lookups["failures"]])

    def _take_rows(self, rows: Records, notable: NDArray[np.bool_]) -> None:
        of_ip = rows["protocol"] != ARP
        first, sent, received = rows["first"] & of_ip, rows["bytes"].astype(float), rows["peer_bytes"].astype(float)
        for start_s, run in _periods(rows, 60):
            flows, size = self._minutes.get(start_s, (0, 0.0))
            self._minutes[start_s] = flows + int(first[run].sum()), size + sent[run].sum() + received[run].sum()
        asking = first & (rows["dst_port"] == DNS_PORT)
        self._add_to_devices(rows, of_ip & ~notable & ~rows["reply"], [first, sent, received, asking, 0])

    def _add_to_devices(self, records: Records, counted: NDArray[np.bool_], columns: list[Any]) -> None:
        """The columns are the counts of an `Hour`."""
        macs = records["src"]["mac"] * (counted & records["src"]["inside"])
        for start_s, run in _periods(records, 3600) if macs.any() else ():
            devices, places = np.unique(macs[run], return_inverse=True)
            sums = np.column_stack([np.bincount(places, np.broadcast_to(each, len(macs))[run]) for each in columns])
            for mac, counts in zip(devices.tolist(), sums, strict=True):
                if mac:
                    self._hours[start_s, mac] = self._hours.get((start_s, mac), 0) + counts

    def drain(self) -> tuple[list[Minute], list[Hour]]:
        with self._lock:
            minutes, hours, self._minutes, self._hours = self._minutes, self._hours, {}, {}
        return (
            [Minute(start_s, *map(int, counts)) for start_s, counts in minutes.items()],
            [Hour(start_s, mac_text(mac), *map(int, counts)) for (start_s, mac), counts in hours.items()],
        )
