"""Scores and verdicts for names, as `hivegate names` and the API give them."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from hivegate.errors import InputError
from hivegate.models import ModelFolder, choose_bundles
from hivegate.name_lists import normalise
from hivegate_models.scoring import NameScorer
from hivegate_models.tokens import BENIGN, CLASSES


class NameScore(TypedDict):
    name: str
    score: float
    """From 0 to 1; higher is worse."""
    verdict: str


class NameJudge:
    def __init__(self, model: ModelFolder, runtime: str) -> None:
        bundles = choose_bundles(model)
        self._scorer = NameScorer(bundles.get("table") or bundles["names"], runtime)  # It refuses a table model.

    def judge(self, names: Sequence[str]) -> list[NameScore]:
        """The names have been through `name_lists.normalise`."""
        scores = self._scorer.score([name.encode() for name in names])
        worst, verdicts = scores[:, BENIGN + 1 :].max(axis=1).tolist(), self._scorer.verdicts(scores).tolist()
        return [
            {"name": name, "score": score, "verdict": CLASSES[verdict]}
            for name, score, verdict in zip(names, worst, verdicts, strict=True)
        ]


def score_names(names: Iterable[str], *, model: ModelFolder = None, runtime: str = "onnx") -> list[NameScore]:
    """The score and verdict of each name or URL, in order. Raises InputError for one that is neither."""
    normalised = []
    for name in [names] if isinstance(names, str) else names:
        if not (plain := normalise(name)):
            raise InputError(f"{name[:80]!r} is not a domain name; leave it out")
        normalised.append(plain)
    return NameJudge(model, runtime).judge(normalised)
