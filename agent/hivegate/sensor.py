"""Packets to alerts. Live capture and replay differ only in the source that they pass to `watch`."""

import re
import socket
from collections.abc import Iterable, Iterator

from hivegate.capture.files import CaptureFiles
from hivegate.capture.frames import Chunk
from hivegate.errors import InputError
from hivegate.incidents.alerts import Alert
from hivegate.incidents.flow_detector import FlowDetector
from hivegate.incidents.name_detector import NameDetector
from hivegate.incidents.register import Register
from hivegate.incidents.timeline import Detector, alerts_of
from hivegate.intake import Intake
from hivegate.models import ModelFolder, choose_bundles
from hivegate_models.scoring import FlowScorer, NameScorer

_GATEWAY_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def gateway_name(name: str | None) -> str:
    """The given name, or else the host's. It becomes one level of an MQTT topic."""
    if name is None:
        return "-".join(_GATEWAY_NAME.findall(socket.gethostname().partition(".")[0]))[:64] or "gateway"
    if not _GATEWAY_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a gateway; use up to 64 letters, digits, - and _")
    return name


class Sensor:
    """Watches one stream of packets. A replay gives the same alerts on every run; a live sensor keys its tables."""

    def __init__(
        self, *, live: bool = False, model: ModelFolder = None, runtime: str = "onnx", gateway: str | None = None
    ) -> None:
        seed = None if live else 0
        self.gateway = gateway_name(gateway)
        self._register = Register(self.gateway, replayed=not live)
        flow, names = choose_bundles(model).values()
        self.models = [flow.id, names.id]
        self._detectors: list[Detector] = [
            FlowDetector(self._register, FlowScorer(flow, runtime), flow, seed),
            NameDetector(self._register, NameScorer(names, runtime)),
        ]
        self.intake = Intake(seed=seed)

    def watch(self, source: CaptureFiles | Iterable[Chunk]) -> Iterator[Alert]:
        """Every change of an incident. All but those with the status `closed` are alerts to send."""
        return alerts_of(self.intake.read(source), self._detectors, self._register)

    @property
    def counts(self) -> dict[str, int]:
        counts = self.intake.counts | {"incidents shed": self._register.shed}
        for detector in self._detectors:
            counts |= detector.counts
        return counts
