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
from hivegate.incidents.table_detector import TableDetector
from hivegate.incidents.timeline import Detector, alerts_of
from hivegate.incidents.verdicts import Verdicts
from hivegate.intake import Intake
from hivegate.meter.features import COLUMNS
from hivegate.meter.netflow import APPLICATION
from hivegate.meter.rows import Reading
from hivegate.meter.supplies import FeatureSupply, NetflowSupply, Supply
from hivegate.models import ModelFolder, choose_bundles
from hivegate.sight import Sight
from hivegate_models.bundle import Bundle
from hivegate_models.errors import ModelError
from hivegate_models.scoring import FlowScorer, NameScorer


class Sensor:
    """Watches one stream of packets. A replay gives the same alerts on every run; a live sensor keys its tables.

    A table model takes the place of the flow network and of the devices' habits.
    """

    def __init__(
        self, *, live: bool = False, model: ModelFolder = None, runtime: str = "onnx", gateway: str | None = None
    ) -> None:
        seed = None if live else 0
        self.gateway = gateway_name(gateway)
        self._register = Register(self.gateway, replayed=not live)
        bundles = choose_bundles(model)
        flow, names = bundles["flow"], bundles["names"]
        self.intake = Intake(seed=seed)
        self.models, self.pinned = [bundles.get("table", flow).id, names.id], model is not None
        self._runtime, self._seed = runtime, seed
        self._flows = FlowDetector(self._register, FlowScorer(flow, runtime), flow, seed)
        self._names = NameDetector(self._register, NameScorer(names, runtime))
        self._detectors: list[Detector] = [self._flows, self._names]
        self.habits = self._flows.habits
        self.sight, self.site = Sight(live=live), self._register.site
        self.site.name_of_peer = self.intake.meter.name_of
        self._needs_applications: NetflowSupply | None = None  # Set if the table model takes them.
        if "table" in bundles:
            self._judge_by(Verdicts(bundles["table"], runtime))
        if live and self._needs_applications:
            raise ModelError(f"the model needs {APPLICATION}, which only a replay supplies; train one without it")

    def _judge_by(self, verdicts: Verdicts) -> None:
        supplies: tuple[Supply, ...] = NetflowSupply(), FeatureSupply()
        supply = max(supplies, key=lambda supply: len(set(supply.columns).intersection(verdicts.columns)))
        verdicts.require(supply.columns, "the meter")
        if isinstance(supply, NetflowSupply):
            self.intake.meter.export()
            self._needs_applications = supply if APPLICATION in verdicts.columns else None
        self._detectors = [TableDetector(self._register, verdicts, supply), self._names]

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
        if self._needs_applications and isinstance(source, CaptureFiles):
            from hivegate.meter.applications import Applications

            self._needs_applications.applications = Applications(source, f"a model that takes {APPLICATION}")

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
        return self.intake.counts | self._incident_counts

    @property
    def problems(self) -> dict[str, int]:
        return self.intake.problems

    @property
    def _incident_counts(self) -> dict[str, int]:
        counts = {"incidents shed": self._register.shed, "incidents allowed": self._register.allowed}
        for detector in self._detectors:
            counts |= detector.counts
        return counts
