"""Detectors and the register, run in time order, so that alerts do not depend on how packets were batched."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from hivegate.incidents.alerts import Alert
from hivegate.incidents.register import Register
from hivegate.meter.rows import Reading
from hivegate.meter.table import NEVER


class Detector(Protocol):
    @property
    def counts(self) -> dict[str, int]:
        """What it has had to drop."""

    def give(self, reading: Reading) -> None:
        """Hand over the next reading; the last one has been taken in whole."""

    def advance(self, limit_us: int) -> int:
        """Take in what happened before the limit and before `settle` is due. Returns when that is, or NEVER."""

    def settle(self) -> Iterator[Alert]:
        """Decide on the suspect that is due."""


def alerts_of(readings: Iterable[Reading], detectors: Sequence[Detector], register: Register) -> Iterator[Alert]:
    """Every change of an incident, its closing included."""
    now_us = 0
    for reading in readings:
        now_us = reading.now_us
        for detector in detectors:
            detector.give(reading)
        while True:
            dues_us = [detector.advance(min(register.review_us, now_us + 1)) for detector in detectors]
            if min(dues_us) <= min(register.review_us, now_us):
                yield from detectors[dues_us.index(min(dues_us))].settle()
            elif register.review_us <= now_us:
                yield from register.review(register.review_us)
            else:
                break
    for detector in detectors:
        while detector.advance(NEVER) != NEVER:
            yield from detector.settle()
    yield from register.review(now_us, last=True)
