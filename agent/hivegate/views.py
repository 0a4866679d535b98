"""The tables that can be made of a capture."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hivegate import addresses
from hivegate.compiled import Records
from hivegate.decode.packets import SCTP, TCP, UDP
from hivegate.intake import Intake
from hivegate.meter.features import FEATURES
from hivegate.meter.netflow import netflow_table
from hivegate.meter.rows import Reading

_WHO = [
    ("TIME_MILLISECONDS", "i8"),
    ("IPV4_SRC_ADDR", "O"),
    ("L4_SRC_PORT", "i8"),
    ("IPV4_DST_ADDR", "O"),
    ("L4_DST_PORT", "i8"),
    ("PROTOCOL", "i8"),
]


class View(NamedTuple):
    intake: Callable[[], Intake]
    table: Callable[[Reading], Records]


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


VIEWS = {
    "netflow": View(lambda: Intake(scoring=False, exporting=True), lambda reading: netflow_table(reading.ended)),
    "features": View(Intake, _feature_table),
}
