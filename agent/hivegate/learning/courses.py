"""For each network: how it is tuned, what it gets wrong of the lessons, and whether it has lost what it knew."""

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
_FLAGGED = 0.8
_BATCH_ROWS = 8192
_MORE_FALSE_SHARE = 0.005
_SLIPPED_TO = 0.9


class FlowCourse:
    def __init__(self, base: Bundle, runtime: str) -> None:
        self._base, self._runtime = base, runtime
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

    def _classes(self, lessons: Lessons) -> NDArray[np.intp]:
        kinds, places = np.unique(lessons.kinds, return_inverse=True)
        return np.array([self._base.classes.index(kind) for kind in kinds], np.intp)[places]

    def mistakes(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        scores = self._scores(bundle, lessons.samples.in_columns(self._base.columns).inputs)
        verdicts = np.where(1 - scores[:, 0] >= _FLAGGED, scores[:, 1:].argmax(axis=1) + 1, 0)
        wrong: NDArray[np.bool_] = verdicts != self._classes(lessons)
        return wrong

    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle:
        base, inputs = self._base, lessons.samples.in_columns(self._base.columns).inputs
        names = [column.name for column in base.columns]
        traits = tuning.Traits(
            sizes=[names.index(name) for name in _SIZES],
            marks=[names.index(name) for name in _MARKS],
            growing=[at for at, name in enumerate(names) if name in _GROWING or name.startswith(_GROWING_VIEWS)],
            incidental=[names.index(name) for name in _INCIDENTAL],
            surroundings=[at for at, name in enumerate(names) if name.startswith("source_")],
        )
        rehearsal, slipping = self._rehearsal["inputs"], self._reference["inputs"][self._slipping]
        if len(slipping):
            rehearsal = np.vstack([rehearsal, np.resize(slipping, (len(rehearsal) // 10, slipping.shape[1]))])
        network = tuning.tune_flow_network(
            base,
            tuning.Rows(inputs, self._classes(lessons), lessons.weights),
            rehearsal,
            traits,
            loose=[base.classes.index(kind) for kind in LOOSE_KINDS],
            caution=caution,
            seed=0,
        )
        calibration = np.vstack([rehearsal[::6], inputs[:: len(inputs) // 2000 + 1]]) / np.float32(255)
        return save_flow_bundle(
            out,
            network,
            columns=base.columns,
            classes=base.classes,
            thresholds=base.thresholds,
            calibration=calibration,
            figures={},
        )

    def _found(self, bundle: Bundle) -> NDArray[Any]:
        """The share of each reference attack's rows that is flagged; first that of the benign rows."""
        attacks = self._reference["attacks"]
        flagged = 1 - self._scores(bundle, self._reference["inputs"])[:, 0] >= _FLAGGED
        return np.bincount(attacks, flagged) / np.maximum(np.bincount(attacks), 1)

    def losses(self, candidate: Bundle) -> str | None:
        """What the candidate has lost on the reference set, beside the base model. The next one rehearses that."""
        before, after, attacks = self._found_before, self._found(candidate), self._reference["attacks"]
        self._slipping |= (after < _SLIPPED_TO * before)[attacks] & (attacks > 0)
        if lost := np.count_nonzero((before[1:] >= 0.5) & (after[1:] < before[1:] / 2)):
            return f"it would miss {lost} of the {np.count_nonzero(before[1:] >= 0.5)} reference attacks"
        if after[0] > before[0] + _MORE_FALSE_SHARE:
            return f"it would flag {after[0]:.1%} of harmless reference traffic, up from {before[0]:.1%}"
        return None


class NameCourse:
    _MOST_CHANGED_SHARE = 0.05

    def __init__(self, base: Bundle, runtime: str) -> None:
        self._base, self._runtime = base, runtime
        self._reference = tuning.generated_texts(4000, seed=1)
        self._before = self._text_verdicts(base, self._reference)

    def _text_verdicts(self, bundle: Bundle, encoded: list[bytes]) -> NDArray[np.intp]:
        verdicts: NDArray[np.intp] = NameScorer(bundle, self._runtime).score_texts(encoded).argmax(axis=1)
        return verdicts

    def _taught(self, lessons: Lessons) -> tuple[list[bytes], NDArray[np.intp]]:
        """A failed name teaches by its domain, and one from a busy zone by its labels."""
        classes = np.array([CLASSES.index(kind) for kind in lessons.kinds], np.intp)
        by_domain = np.where(classes == BENIGN, lessons.samples.about["notable"], classes != DNS_TUNNEL)
        return [texts(name)[not domain] for name, domain in zip(lessons.samples.names, by_domain, strict=True)], classes

    def mistakes(self, bundle: Bundle, lessons: Lessons) -> NDArray[np.bool_]:
        encoded, classes = self._taught(lessons)
        wrong: NDArray[np.bool_] = (self._text_verdicts(bundle, encoded) != classes) & np.array(
            list(map(bool, encoded)), bool
        )
        # A domain that is not known to be real counts towards an incident whenever it fails, whatever its score.
        known, fine = known_domains.KnownDomains(bundle), self._fine_domains(lessons)
        wrong |= np.array([bool(domain) and domain not in known for domain in fine], bool)
        return wrong

    def _fine_domains(self, lessons: Lessons) -> list[bytes]:
        names = zip(lessons.samples.names, lessons.fine_names, strict=True)
        return [split(name)[1] if is_fine else b"" for name, is_fine in names]

    def tune(self, lessons: Lessons, caution: float, out: Path) -> Bundle:
        encoded, classes = self._taught(lessons)
        network = tuning.tune_name_network(self._base, encoded, classes, caution=caution, seed=0)
        known = known_domains.KnownDomains(self._base).with_more(filter(None, self._fine_domains(lessons)))
        return save_name_bundle(
            out, network, thresholds=self._base.thresholds, samples=self._reference[:200], known=known, figures={}
        )

    def losses(self, candidate: Bundle) -> str | None:
        after = self._text_verdicts(candidate, self._reference)
        for number in (BENIGN, DGA, DNS_TUNNEL):
            if (changed := np.mean(after[self._before == number] != number)) > self._MOST_CHANGED_SHARE:
                return f"it would change its verdict on {changed:.0%} of the {CLASSES[number]} reference names"
        return None


COURSES: dict[str, type[FlowCourse] | type[NameCourse]] = {"flow": FlowCourse, "names": NameCourse}
