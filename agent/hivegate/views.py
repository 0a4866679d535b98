"""The tables that can be made of captures."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hivegate import addresses
from hivegate.capture.files import CaptureFiles
from hivegate.compiled import Records
from hivegate.decode.packets import SCTP, TCP, UDP
from hivegate.intake import Intake
from hivegate.meter.features import FEATURES
from hivegate.meter.netflow import NameApplications, netflow_table
from hivegate.meter.rows import Reading

_WHO = [
    ("TIME_MILLISECONDS", "i8"),
    ("IPV4_SRC_ADDR", "O"),
    ("L4_SRC_PORT", "i8"),
    ("IPV4_DST_ADDR", "O"),
    ("L4_DST_PORT", "i8"),
    ("PROTOCOL", "i8"),
]


class Account(Protocol):
    @property
    def counts(self) -> dict[str, int]: ...

    @property
    def problems(self) -> dict[str, int]: ...


class View(NamedTuple):
    account: Account
    parts: Iterator[Records]
    """At least one. If nothing was understood and a capture has a fault, that is raised before the first."""


def netflow_view(files: CaptureFiles, applications: NameApplications | None = None) -> View:
    intake = Intake(scoring=False, exporting=True)
    return View(intake, _parts(intake, files, lambda reading: netflow_table(reading.ended, applications)))


def _features_view(files: CaptureFiles) -> View:
    intake = Intake()
    return View(intake, _parts(intake, files, _feature_table))


def _rpl_view(files: CaptureFiles) -> View:
    from hivegate.rpl.intake import RplIntake
    from hivegate_trainer.rpl.windows import window_table

    intake = RplIntake()

    def parts() -> Iterator[Records]:
        yield from map(window_table, intake.read(files))
        if not intake.counts["windows"]:
            files.raise_fault()
            yield window_table([])

    return View(intake, parts())


def _parts(intake: Intake, files: CaptureFiles, table: Callable[[Reading], Records]) -> Iterator[Records]:
    for reading in intake.read(files):
        if intake.decoder.packets or reading.now_us:
            yield table(reading)
    if not intake.decoder.packets:
        files.raise_fault()
        yield table(reading)


def _feature_table(reading: Reading) -> Records:
    rows = reading.rows
    table = np.zeros(len(rows), _WHO + FEATURES.descr)
    table["TIME_MILLISECONDS"] = (rows["time_us"] - rows["offset_us"]) // 1000
    table["PROTOCOL"] = rows["protocol"]
    for end in ("src", "dst"):
        table[f"IPV4_{end.upper()}_ADDR"] = [
            addresses.text(addresses.packed(*a)) for a in rows[end]["address"].tolist()
        ]
        table[f"L4_{end.upper()}_PORT"] = rows[f"{end}_port"] * np.isin(rows["protocol"], (TCP, UDP, SCTP))
    table[list(FEATURES.names or ())] = reading.features.round(5).view(FEATURES)[:, 0]
    return table


VIEWS: dict[str, Callable[[CaptureFiles], View]] = {
    "netflow": netflow_view,
    "features": _features_view,
    "rpl": _rpl_view,
}
