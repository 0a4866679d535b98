"""Packets to alerts. Live capture and replay differ only in the source that they pass to `watch`."""

from collections.abc import Callable, Iterable, Iterator

from hivegate.capture.files import CaptureFiles
from hivegate.capture.frames import Chunk
from hivegate.collector import Collector
from hivegate.identity import gateway_name
from hivegate.incidents.alerts import Alert
from hivegate.incidents.flow_detector import FlowDetector
from hivegate.incidents.name_detector import NameDetector
from hivegate.incidents.register import Register
from hivegate.incidents.timeline import Detector, alerts_of
from hivegate.intake import Intake
from hivegate.meter.features import COLUMNS
from hivegate.meter.rows import Reading
from hivegate.models import ModelFolder, choose_bundles
from hivegate.sight import Sight
from hivegate_models.bundle import Bundle
from hivegate_models.scoring import FlowScorer, NameScorer


class Sensor:
    """Watches one stream of packets. A replay gives the same alerts on every run; a live sensor keys its tables."""

    def __init__(
        self, *, live: bool = False, model: ModelFolder = None, runtime: str = "onnx", gateway: str | None = None
    ) -> None:
        seed = None if live else 0
        self.gateway = gateway_name(gateway)
        self._register = Register(self.gateway, replayed=not live)
        flow, names = choose_bundles(model).values()
        self.intake = Intake(seed=seed)
        self.models, self.pinned = [flow.id, names.id], model is not None
        self._runtime, self._seed = runtime, seed
        self._flows = FlowDetector(self._register, FlowScorer(flow, runtime), flow, seed)
        self._names = NameDetector(self._register, NameScorer(names, runtime))
        self._detectors: list[Detector] = [self._flows, self._names]
        self.habits = self._flows.habits
        self.sight, self.site = Sight(live=live), self._register.site
        self.site.name_of_peer = self.intake.meter.name_of

    def use(self, bundle: Bundle) -> None:
        """Swap a model, from any thread and between two readings. Changes nothing if it raises ModelError."""
        if bundle.network == "flow":
            bundle.require_columns(COLUMNS)
            self._flows.use(FlowScorer(bundle, self._runtime), bundle)
        else:
            self._names.use(NameScorer(bundle, self._runtime))
        self.models = [bundle.id if model.startswith(bundle.network) else model for model in self.models]

    def collect(self) -> Collector:
        """Begin to take samples for labelling."""
        collector = Collector(self.intake.meter, self._seed)
        self._flows.on_scored = collector.take
        return collector

    def watch(
        self, source: CaptureFiles | Iterable[Chunk], pulse: Callable[[], None] = lambda: None
    ) -> Iterator[Alert]:
        """Every change of an incident. `pulse` is called whenever the whole pipeline has moved."""

        def readings() -> Iterator[Reading]:
            for reading in self.intake.read(source):
                self.sight.take(reading)
                yield reading
                pulse()

        return alerts_of(readings(), self._detectors, self._register)

    @property
    def open_incidents(self) -> int:
        return self._register.open_count

    @property
    def counts(self) -> dict[str, int]:
        counts = self.intake.counts | {
            "incidents shed": self._register.shed,
            "incidents allowed": self._register.allowed,
        }
        for detector in self._detectors:
            counts |= detector.counts
        return counts
