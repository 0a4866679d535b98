"""`hivegate run`."""

import logging
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hivegate.capture.live import LiveCapture
from hivegate.commands.reporting import connected, deliver, give_account
from hivegate.incidents.alerts import timestamp
from hivegate.incidents.wording import plural
from hivegate.sensor import Sensor

if TYPE_CHECKING:
    from hivegate.outlets.mqtt import MqttOutlet

STATUS_PERIOD_S = 10
_log = logging.getLogger(__name__)


def run(
    interfaces: Sequence[str],
    *,
    as_json: bool,
    broker: str | None,
    model: Path | None,
    runtime: str,
    gateway: str | None,
) -> None:
    capture = LiveCapture(interfaces)
    sensor = Sensor(live=True, model=model, runtime=runtime, gateway=gateway)
    with connected(broker, sensor.gateway, live=True) as mqtt:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: capture.stop())
        capture.start()
        _log.info("Watching %s as gateway %s", ", ".join(interfaces), sensor.gateway)
        finished = threading.Event()
        reporter = threading.Thread(target=_report, args=(sensor, capture, mqtt, finished), daemon=True)
        reporter.start()
        try:
            alerts = deliver(sensor.watch(capture), as_json, mqtt)
        finally:
            finished.set()
            reporter.join()
    capture.raise_fault()
    give_account(_counts(sensor, capture), sensor.intake.problems, plural(alerts, "alert"))


def _counts(sensor: Sensor, capture: LiveCapture) -> dict[str, int]:
    return sensor.counts | {"kernel drops": capture.dropped}


def _report(sensor: Sensor, capture: LiveCapture, mqtt: "MqttOutlet | None", finished: threading.Event) -> None:
    """Publish the status soon after the start, then regularly and at the end; and log what the kernel drops."""
    dropped, wait_s, last = 0, 1, False
    while not last:
        last, wait_s = finished.wait(wait_s), STATUS_PERIOD_S
        if capture.dropped > dropped:
            _log.warning(
                "The kernel dropped %s: the sensor could not keep up", plural(capture.dropped - dropped, "packet")
            )
            dropped = capture.dropped
        if mqtt:
            counts = _counts(sensor, capture) | {"messages dropped": mqtt.dropped}
            mqtt.send_status(
                {
                    "timestamp": timestamp(time.time_ns() // 1000),
                    "gateway": sensor.gateway,
                    "interfaces": capture.interfaces,
                    "models": sensor.models,
                    **{name.lower().replace("-", "").replace(" ", "_"): count for name, count in counts.items()},
                    "problems": sensor.intake.problems,
                }
            )
