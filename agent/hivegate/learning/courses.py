"""For each network: how it is tuned, what it gets wrong of the lessons, and whether it has lost what it knew."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hivegate.learning.lessons import Lessons
from hivegate_models import known_domains
from hivegate_models.bundle import Arrays, Bundle, shipped
from hivegate_models.domains import split
from hivegate_models.scoring import FlowScorer, NameScorer
from hivegate_models.tokens import BENIGN, CLASSES, DGA, DNS_TUNNEL, texts
from hivegate_trainer import tuning
from hivegate_trainer.federation.bundles import is_fleets, model_in, save_fleet_bundle
from hivegate_trainer.federation.reference import flow_verdicts
from hivegate_trainer.flow import save_flow_bundle
from hivegate_trainer.names import save_name_bundle

LOOSE_KINDS = ("c2", "exfiltration")
_SIZES = ("own_largest_payload", "peer_largest_payload")
_MARKS = ("tcp", "udp", "to_service_port", "to_login_port", "to_web_or_mqtt_port", "to_dns_port", "to_group")
_GROWING = (
    "own_packets",
    "peer_packets",
    "own_payload",
    "peer_payload",
    "duration",
    "idle",
    "turns",
    "own_rate",
    "peer_rate",
)
_PROPORTIONS = (*(name for name in _GROWING if name != "idle"), "own_payload_range", "channel_flows_300s")
_GROWING_VIEWS = ("pair_flows", "pair_packets", "channel_flows", "target_flows", "target_packets")
_INCIDENTAL = (
    "peer_spoke_first",
    "named_by_dns",
    "target_mute",
    "channel_mute",
    "channel_gap",
    "late_reply",
    "idle",
    "source_failed",
    "pair_failed",
    "service_failed",
    "target_failed",
)
_BATCH_ROWS = 8192
_MORE_FALSE_SHARE = 0.005
_SLIPPED_TO = 0.9
_SAME_BYTES = 5
_SURE_OF_NAME = 0.92
"""From this score a failing domain counts in full towards an incident."""


class Course(ABC):
    def __init__(self, base: Bundle, runtime: str, seed: int = 0, steering: tuning.Steering | None = None) -> None:
        self._base, self._runtime, self._seed, self._steering = base, runtime, seed, steering

    @abstractmethod
    def misjudged(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        """The rows that the network gets wrong."""

    def mistakes(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        """The rows that the bundle as a whole gets wrong."""
        return self.misjudged(bundle, lessons)

    @abstractmethod
    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle: ...

    @abstractmethod
    def losses(self, candidate: Bundle) -> str | None:
        """What the candidate has lost on the reference set, beside the base model."""

    def rehearse_slips(self, candidate: Bundle) -> None:
        """Make the next candidate differ from this one, which failed."""
        self._seed += is_fleets(self._base)

    def trusted(self, lessons: Lessons) -> Lessons:
        """Without the quiet history that a fleet's model flags: an attack may have gone unnoticed there."""
        if not is_fleets(self._base):
            return lessons
        return lessons.where(lessons.explicit | (lessons.kinds != "benign") | ~self.mistakes(self._base, lessons))

    def worth_learning(self, lessons: Lessons, wrong: NDArray[np.bool_]) -> bool:
        """A fleet's model is not tuned for a few missed rows, or every gateway would train after every round."""
        return bool((lessons.unlearned(wrong) if is_fleets(self._base) else wrong).any())


class FlowCourse(Course):
    def __init__(self, base: Bundle, runtime: str, seed: int = 0, steering: tuning.Steering | None = None) -> None:
        super().__init__(base, runtime, seed, steering)
        self._loose = [base.classes.index(kind) for kind in LOOSE_KINDS]
        names = [column.name for column in base.columns]
        self._traits = tuning.Traits(
            sizes=[names.index(name) for name in _SIZES],
            marks=[names.index(name) for name in _MARKS],
            growing=[at for at, name in enumerate(names) if name in _GROWING or name.startswith(_GROWING_VIEWS)],
            proportions=[names.index(name) for name in _PROPORTIONS],
            incidental=[names.index(name) for name in _INCIDENTAL],
            surroundings=[at for at, name in enumerate(names) if name.startswith("source_")],
        )
        self._rehearsal, self._reference = (self._set(name) for name in ("rehearsal", "reference"))
        self._found_before = self._found(base)
        self._slipping = np.zeros(len(self._reference["attacks"]), bool)

    def _set(self, name: str) -> Arrays:
        """An imported model may have none of its own."""
        return (self._base if f"{name}.safetensors" in self._base.files else Bundle.load(shipped("flow"))).arrays(name)

    def _scores(self, bundle: Bundle, inputs: NDArray[np.uint8]) -> NDArray[np.float32]:
        scorer, steps = (
            FlowScorer(bundle, self._runtime),
            np.log1p([column.ceiling for column in self._base.columns]) / 255,
        )
        batches = (inputs[at : at + _BATCH_ROWS] for at in range(0, max(len(inputs), 1), _BATCH_ROWS))
        return np.concatenate([scorer.score(np.expm1(batch * steps).astype(np.float32)) for batch in batches])

    def _rows(self, lessons: Lessons) -> tuning.Rows:
        kinds, places = np.unique(lessons.kinds, return_inverse=True)
        classes = np.array([self._base.classes.index(kind) for kind in kinds], np.intp)[places]
        return tuning.Rows(lessons.samples.in_columns(self._base.columns).inputs, classes, lessons.weights)

    def _rehearsed(self) -> NDArray[np.uint8]:
        rehearsal, slipping = self._rehearsal["inputs"], self._reference["inputs"][self._slipping]
        if len(slipping):
            rehearsal = np.vstack([rehearsal, np.resize(slipping, (len(rehearsal) // 10, slipping.shape[1]))])
        return rehearsal

    def misjudged(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        rows = self._rows(lessons)
        wrong: NDArray[np.bool_] = flow_verdicts(self._scores(bundle, rows.inputs)) != rows.labels
        return wrong

    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle:
        base, rows, rehearsal = self._base, self._rows(lessons), self._rehearsed()
        network = tuning.tune_flow_network(
            base,
            rows,
            rehearsal,
            self._traits,
            loose=self._loose,
            caution=caution,
            seed=self._seed,
            steering=self._steering,
        )
        calibration = np.vstack([rehearsal[::6], rows.inputs[:: len(rows.inputs) // 2000 + 1]]).astype(np.float32)
        return save_flow_bundle(
            out,
            network,
            columns=base.columns,
            classes=base.classes,
            thresholds=base.thresholds,
            calibration=calibration / np.float32(255),
            figures={},
        )

    def _found(self, bundle: Bundle) -> NDArray[Any]:
        """The share of each reference attack's rows that is flagged; first that of the benign rows."""
        attacks = self._reference["attacks"]
        flagged = flow_verdicts(self._scores(bundle, self._reference["inputs"])) > 0
        return np.bincount(attacks, flagged) / np.maximum(np.bincount(attacks), 1)

    def rehearse_slips(self, candidate: Bundle) -> None:
        super().rehearse_slips(candidate)
        attacks = self._reference["attacks"]
        self._slipping |= (self._found(candidate) < _SLIPPED_TO * self._found_before)[attacks] & (attacks > 0)

    def losses(self, candidate: Bundle) -> str | None:
        before, after = self._found_before, self._found(candidate)
        if lost := np.count_nonzero((before[1:] >= 0.5) & (after[1:] < before[1:] / 2)):
            return f"it would miss {lost} of the {np.count_nonzero(before[1:] >= 0.5)} reference attacks"
        if after[0] > before[0] + _MORE_FALSE_SHARE:
            return f"it would flag {after[0]:.1%} of harmless reference traffic, up from {before[0]:.1%}"
        return None


class GraftCourse(FlowCourse):
    """For a fleet's flow model. It holds other gateways' lessons, which tuning all weights would erode."""

    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle:
        wrong, benign = self.mistakes(self._base, lessons), lessons.kinds == "benign"
        taught = unlearned if (unlearned := lessons.unlearned(wrong)).any() else wrong | ~benign
        if not taught.any():
            return self._base
        rows = self._rows(lessons.where(taught))
        others = lessons.where(~taught & (benign if rows.labels.any() else ~benign))
        unlike = self._rows(others).inputs
        graft = tuning.train_graft(
            rows,
            unlike[others.explicit | ~self._alike(unlike, rows.inputs)],
            self._rehearsed(),
            self._traits,
            classes=len(self._base.classes),
            loose=self._loose,
            caution=caution,
            seed=self._seed,
        )
        return save_fleet_bundle(out, model_in(self._base), self._base.thresholds, graft)

    def _alike(self, quiet: NDArray[np.uint8], taught: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Quiet rows with a lesson's sizes and marks may be the same attack, unnoticed on another device."""
        marking = [*self._traits.sizes, *self._traits.marks]
        kinds, places = np.unique(quiet[:, marking].astype(np.int16), axis=0, return_inverse=True)
        alike = np.zeros(len(kinds), bool)
        for kind in np.unique(taught[:: len(taught) // 2000 + 1, marking], axis=0):
            alike |= (np.abs(kinds - kind) <= _SAME_BYTES).all(axis=1)
        return alike[places]


class NameCourse(Course):
    _MOST_CHANGED_SHARE = 0.05

    def __init__(self, base: Bundle, runtime: str, seed: int = 0, steering: tuning.Steering | None = None) -> None:
        super().__init__(base, runtime, seed, steering)
        self._reference = tuning.generated_texts(4000, seed=1)

    def _text_verdicts(self, bundle: Bundle, encoded: list[bytes]) -> NDArray[np.intp]:
        verdicts: NDArray[np.intp] = NameScorer(bundle, self._runtime).score_texts(encoded).argmax(axis=1)
        return verdicts

    def _taught(self, lessons: Lessons) -> tuple[list[bytes], NDArray[np.intp]]:
        """A failed name teaches by its domain, and one from a busy zone by its labels."""
        classes = np.array([CLASSES.index(kind) for kind in lessons.kinds], np.intp)
        by_domain = np.where(classes == BENIGN, lessons.samples.about["notable"], classes != DNS_TUNNEL)
        return [texts(name)[not domain] for name, domain in zip(lessons.samples.names, by_domain, strict=True)], classes

    def misjudged(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        encoded, classes = self._taught(lessons)
        scores = NameScorer(bundle, self._runtime).score_texts(encoded)
        wrong: NDArray[np.bool_] = scores.argmax(axis=1) != classes
        if is_fleets(self._base):  # A few rows do not make it learn, so a family that it is unsure of must count.
            wrong |= (classes == DGA) & (scores[:, DGA] < _SURE_OF_NAME)
        wrong &= np.array(list(map(bool, encoded)), bool)
        return wrong

    def mistakes(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        # A domain that is not known to be real counts towards an incident whenever it fails, whatever its score.
        known, fine = known_domains.KnownDomains(bundle), self._fine_domains(lessons)
        wrong = self.misjudged(bundle, lessons)
        wrong |= np.array([bool(domain) and domain not in known for domain in fine], bool)
        return wrong

    def _fine_domains(self, lessons: Lessons) -> list[bytes]:
        names = zip(lessons.samples.names, lessons.fine_names, strict=True)
        return [split(name)[1] if is_fine else b"" for name, is_fine in names]

    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle:
        encoded, classes = self._taught(lessons)
        network = tuning.tune_name_network(
            self._base, encoded, classes, caution=caution, seed=self._seed, steering=self._steering
        )
        known = known_domains.KnownDomains(self._base).with_more(filter(None, self._fine_domains(lessons)))
        return save_name_bundle(
            out, network, thresholds=self._base.thresholds, samples=self._reference[:200], known=known, figures={}
        )

    def losses(self, candidate: Bundle) -> str | None:
        before, after = (self._text_verdicts(each, self._reference) for each in (self._base, candidate))
        for number in (BENIGN, DGA, DNS_TUNNEL):
            if (changed := np.mean(after[before == number] != number)) > self._MOST_CHANGED_SHARE:
                return f"it would change its verdict on {changed:.0%} of the {CLASSES[number]} reference names"
        return None


def course_for(base: Bundle, runtime: str, seed: int = 0) -> Course:
    kind = NameCourse if base.network == "names" else GraftCourse if is_fleets(base) else FlowCourse
    return kind(base, runtime, seed)
