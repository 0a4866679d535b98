"""Quiet history: traffic that raised nothing is taken as benign after a waiting time, unless an incident follows."""

from collections import defaultdict

import numpy as np

from hivegate.learning.samples import Samples, address_of, join
from hivegate.learning.selection import Scope
from hivegate.state import labels, recent, retention
from hivegate.state.alerts import INCIDENT
from hivegate.state.database import Database
from hivegate.text import mac_text

ROWS_PER_DEVICE = 200
"""At each harvest."""
SUSPECT_S = 7 * 86_400
"""A device's history is not trusted from this long before an incident, nor while the incident is as recent."""
_PLACE = "quiet_place"


def harvest(database: Database, waiting_s: float) -> list[str]:
    running_s, place = retention.running_s(database), int(database.fact(_PLACE) or 0)
    suspects = _suspects(database, running_s)
    by_device: defaultdict[str, list[Samples]] = defaultdict(list)
    for number, samples in recent.parts(database, "flow", Scope(), place):
        place, samples = number, samples.where(samples.about["inside"])
        for mac, src in set(samples.about[["mac", "src"]].tolist()):
            device, address = mac_text(mac) if mac else None, str(address_of(src))
            if not suspects & {device, address}:
                own = samples.where((samples.about["src"] == src) & (samples.about["mac"] == mac))
                by_device[device or address].append(own.thinned(ROWS_PER_DEVICE // 4))
    with database.writing():
        withdrawn = sum(
            database.sql.execute(
                "DELETE FROM labels WHERE source = 'quiet' AND device = ? AND usable_s > ?",
                (suspect, running_s - 2 * SUSPECT_S),
            ).rowcount
            for suspect in suspects
        )
        for device, parts in by_device.items():
            # Rows that the model flagged are left out: nobody has looked at them, so they say nothing either way.
            if (whole := join([part.where(np.logical_not(part.about["notable"])) for part in parts])) is not None:
                labels.add(
                    database,
                    whole.thinned(ROWS_PER_DEVICE),
                    "quiet",
                    "benign",
                    "quiet history",
                    device=device,
                    usable_s=running_s + waiting_s,
                )
        database.set_fact(_PLACE, str(place))
    return [f"Withdrew {withdrawn} labels of quiet history after incidents"] * bool(withdrawn)


def _suspects(database: Database, running_s: float) -> set[str | None]:
    """Devices of ours with a recent incident that nobody has called fine, or with traffic labelled as an attack."""
    rows = database.sql.execute(
        f"""
        SELECT src_ip, mac FROM alerts WHERE kept_s >= ? AND kind != 'test'
        AND json_extract(record, '$.hivegate.origin') = 'inside'
        AND 'alert ' || {INCIDENT} NOT IN (SELECT subject FROM labels WHERE kind = 'benign')
        UNION SELECT device, NULL FROM labels WHERE kind != 'benign' AND usable_s >= ?
        """,
        (running_s - SUSPECT_S,) * 2,
    )
    names = {name for row in rows for name in row if name}
    # Suricata, lists and captures know a device by its address, and its history is filed under its MAC.
    return names | {
        mac for address, mac in database.sql.execute("SELECT address, mac FROM addresses") if address in names
    }
