"""The course of the name network."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hivegate.learning.courses.base import Course
from hivegate.learning.lessons import Lessons
from hivegate_models import known_domains
from hivegate_models.bundle import Bundle
from hivegate_models.domains import split
from hivegate_models.scoring import NameScorer
from hivegate_models.tokens import BENIGN, CLASSES, DGA, DNS_TUNNEL, texts
from hivegate_trainer import tuning
from hivegate_trainer.federation.bundles import is_fleets
from hivegate_trainer.names import save_name_bundle

_SURE_OF_NAME = 0.92
"""From this score a failing domain counts in full towards an incident."""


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
