"""`hivegate replay`."""

from collections.abc import Sequence
from pathlib import Path

from hivegate.capture.files import Capture, CaptureFiles
from hivegate.commands.reporting import connected, deliver, give_account
from hivegate.incidents.wording import plural
from hivegate.outlets.progress import progress
from hivegate.sensor import Sensor


def replay(
    captures: Sequence[Capture],
    *,
    as_json: bool,
    broker: str | None,
    model: Path | None,
    runtime: str,
    gateway: str | None,
) -> None:
    files = CaptureFiles(captures)
    sensor = Sensor(model=model, runtime=runtime, gateway=gateway)
    with (
        connected(broker, sensor.gateway, live=False) as mqtt,
        progress(lambda: f"{sensor.intake.decoder.frames:,} packets"),
    ):
        alerts = deliver(sensor.watch(files), as_json, mqtt)
    files.raise_fault()
    outcome = plural(alerts, "alert") if alerts else "no alerts" if sensor.counts["packets"] else "nothing to judge"
    give_account(sensor.counts, sensor.intake.problems, outcome)
