"""Turns a trained network into a bundle."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hivegate_models.bundle import Arrays, Bundle
from hivegate_models.manifest import Manifest
from hivegate_trainer.export import onnx
from hivegate_trainer.export.graph import Value
from hivegate_trainer.network import Network

_SAMPLES_PER_CLASS = 16


def save_bundle(
    path: Path | str,
    manifest: Manifest,
    network: Network,
    source: Value,
    calibration: NDArray[Any],
    more: Mapping[str, Arrays] | None = None,
) -> Bundle:
    """Quantise the network for inputs like `calibration`, some of which become the bundle's samples.

    `model.tflite` is written only where the `tflite` extra is installed.
    """
    graph = network.describe(source, calibration)
    models = {"onnx": onnx.write(graph)}
    if find_spec("ai_edge_litert"):
        from hivegate_trainer.export import tflite

        models["tflite"] = tflite.write(graph)
    scores = network.predict(calibration)
    chosen = _clear_cases(scores)
    samples = {"inputs": calibration[chosen], "scores": scores[chosen]}
    return Bundle.save(path, manifest, models, {"weights": network.parameters, "samples": samples, **(more or {})})


def _clear_cases(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """Rows from the surer half of each predicted class: far from a boundary, rounding hardly moves their scores."""
    verdicts = scores.argmax(axis=1)
    chosen = []
    for verdict in np.unique(verdicts):
        rows = np.flatnonzero(verdicts == verdict)
        surer = rows[np.argsort(scores[rows, verdict], kind="stable")][len(rows) // 2 :]
        chosen.append(surer[:: math.ceil(len(surer) / _SAMPLES_PER_CLASS)])
    return np.concatenate(chosen)
