"""Scores from a bundle. A row's scores never depend on the other rows of its batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hivegate_models.bundle import Bundle, damaged
from hivegate_models.columns import Encoder
from hivegate_models.errors import ModelError
from hivegate_models.runtimes import Model, load_model
from hivegate_models.tokens import BENIGN, CLASSES, DGA, DNS_TUNNEL, by_bucket, texts, token_matrix

# Runtimes and processors round an activation differently now and then, which moves a score near a boundary.
_SAMPLE_TOLERANCE = 0.15
_MEAN_SAMPLE_TOLERANCE = 0.01
_BATCH_ROWS = 1024
_BATCH_NAMES = 8192


class FlowScorer:
    """The flow network of a bundle. Use a scorer from one thread at a time."""

    def __init__(self, bundle: Bundle, runtime: str = "onnx") -> None:
        self.bundle = bundle
        self._encode = Encoder(bundle.columns)
        self._model = _checked_model(bundle, "flow", runtime)
        if bundle.arrays("samples")["inputs"].shape[1:] != (len(bundle.columns),):
            raise damaged(bundle.path, "its samples do not have its columns")

    def score(self, raw_rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """The probability of each of the bundle's classes, for rows of raw values in the bundle's columns."""
        return _in_batches(lambda rows: self._model(self._encode(rows)), raw_rows, len(self.bundle.classes))


class TableScorer:
    """A model that was trained on a table: a network, trees or both. Use a scorer from one thread at a time."""

    def __init__(self, bundle: Bundle, runtime: str = "onnx") -> None:
        self.bundle = bundle
        self._scaling = bundle.scaling
        self._model = _checked_model(bundle, "table", runtime)
        if bundle.arrays("samples")["inputs"].shape[1:] != (len(bundle.inputs),):
            raise damaged(bundle.path, "its samples do not have its inputs")

    def score(self, raw_rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """The probability of each of the bundle's classes, for rows of raw values in `bundle.scaling.columns`."""
        return _in_batches(lambda rows: self._model(self._scaling(rows)), raw_rows, len(self.bundle.classes))

    def score_encoded(self, encoded: NDArray[np.float32]) -> NDArray[np.float32]:
        return _in_batches(self._model, encoded, len(self.bundle.classes))


class NameScorer:
    """The name network of a bundle. Use a scorer from one thread at a time."""

    def __init__(self, bundle: Bundle, runtime: str = "onnx") -> None:
        self.bundle = bundle
        self._model = _checked_model(bundle, "names", runtime)
        if bundle.classes != CLASSES or not bundle.thresholds.keys() >= set(CLASSES[DGA:]):
            raise damaged(bundle.path, f"a name network needs the classes {', '.join(CLASSES)} and their thresholds")
        self._thresholds = np.array([bundle.thresholds[name] for name in CLASSES[DGA:]])

    def score(self, names: Sequence[bytes]) -> NDArray[np.float32]:
        """Columns benign, dga and dns_tunnel, for lower-case names without a final dot.

        `dga` depends on the registered domain alone and `dns_tunnel` on the labels under it, so both can be high.
        `benign` is 1 less the higher of them.
        """
        scores = np.empty((len(names), len(CLASSES)), np.float32)
        for start in range(0, len(names), _BATCH_NAMES):
            batch = slice(start, start + _BATCH_NAMES)
            distinct: dict[bytes, int] = {}
            rows = [distinct.setdefault(text, len(distinct)) for name in names[batch] for text in texts(name)]
            outputs = self.score_texts(list(distinct))
            scores[batch, DGA] = outputs[rows[::2], DGA]
            scores[batch, DNS_TUNNEL] = outputs[rows[1::2], DNS_TUNNEL]
        scores[:, BENIGN] = 1 - np.maximum(scores[:, DGA], scores[:, DNS_TUNNEL])
        return scores

    def score_texts(self, encoded: Sequence[bytes]) -> NDArray[np.float32]:
        """The network's own outputs, for texts of `tokens`."""
        return by_bucket(self._model, token_matrix(encoded))

    def verdicts(self, scores: NDArray[np.float32]) -> NDArray[np.intp]:
        """For each row of scores, an index into `bundle.classes`: the higher score that reaches its threshold."""
        passing = np.where(scores[:, DGA:] >= self._thresholds, scores[:, DGA:], -1)
        return np.where(passing.max(axis=1) < 0, BENIGN, DGA + passing.argmax(axis=1))


def _in_batches(model: Model, rows: NDArray[np.float32], classes: int) -> NDArray[np.float32]:
    scores = np.empty((len(rows), classes), np.float32)
    for start in range(0, len(rows), _BATCH_ROWS):
        scores[start : start + _BATCH_ROWS] = model(rows[start : start + _BATCH_ROWS])
    return scores


def _checked_model(bundle: Bundle, network: str, runtime: str) -> Model:
    if bundle.network != network:
        raise ModelError(f"the model in {bundle.path} is a {bundle.network} network; give a {network} network")
    model = load_model(bundle, runtime)
    samples = bundle.arrays("samples")
    try:
        expected, scores = samples["scores"], model(samples["inputs"])
    except Exception as error:  # The first run of a graph that anyone may have written.
        raise damaged(bundle.path, f"its samples do not run in {runtime}: {error}") from error
    if not len(scores) or not scores.shape == expected.shape == (len(scores), len(bundle.classes)):
        raise damaged(bundle.path, "its samples do not give one score for each class")
    errors = np.abs(scores - expected)
    if not (errors.max() <= _SAMPLE_TOLERANCE and errors.mean() <= _MEAN_SAMPLE_TOLERANCE):
        raise ModelError(
            f"the model in {bundle.path} scores its own samples wrongly in {runtime} (by up to {errors.max():.2f}); "
            "build it again or try another runtime"
        )
    return model
