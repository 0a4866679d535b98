"""Scores from a bundle. A row's scores never depend on the other rows of its batch."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hivegate_models.bundle import Arrays, Bundle, damaged
from hivegate_models.columns import Encoder
from hivegate_models.errors import ModelError
from hivegate_models.runtimes import load_model

# Runtimes and processors round an activation differently now and then, which moves a score near a boundary.
_SAMPLE_TOLERANCE = 0.15
_MEAN_SAMPLE_TOLERANCE = 0.01
_FLOW_BATCH_ROWS = 1024


class FlowScorer:
    """The flow network of a bundle. Use a scorer from one thread at a time."""

    def __init__(self, bundle: Bundle, runtime: str = "onnx") -> None:
        _require_network(bundle, "flow")
        self.bundle = bundle
        self._encode = Encoder(bundle.columns)
        self._model = load_model(bundle, runtime)
        _check_samples(bundle, runtime, lambda samples: self._model(samples["inputs"]))

    def score(self, raw_rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """The probability of each of the bundle's classes, for rows of raw values in the bundle's columns."""
        scores = np.empty((len(raw_rows), len(self.bundle.classes)), np.float32)
        for start in range(0, len(raw_rows), _FLOW_BATCH_ROWS):
            batch = slice(start, start + _FLOW_BATCH_ROWS)
            scores[batch] = self._model(self._encode(raw_rows[batch]))
        return scores


def _require_network(bundle: Bundle, network: str) -> None:
    if bundle.network != network:
        raise ModelError(f"the model in {bundle.path} is a {bundle.network} network; give a {network} network")


def _check_samples(bundle: Bundle, runtime: str, score: Callable[[Arrays], NDArray[np.float32]]) -> None:
    samples = bundle.arrays("samples")
    try:
        expected, scores = samples["scores"], score(samples)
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
