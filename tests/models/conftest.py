import shutil

import numpy as np
import pytest

from hivegate_models.bundle import Bundle
from hivegate_models.columns import Column, encode
from hivegate_trainer.flow import save_flow_bundle, train_flow_network

COLUMNS = [Column(f"count_{n}", "packets", 1e4) for n in range(20)]


@pytest.fixture(scope="session")
def labelled_rows():
    """Three clusters that overlap a little."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=20_000)
    logs = rng.uniform(0, 6, (3, len(COLUMNS)))[labels] + rng.normal(0, 1.8, (len(labels), len(COLUMNS)))
    return np.expm1(np.abs(logs)).astype(np.float32), labels


@pytest.fixture(scope="session")
def flow_bundle(labelled_rows, tmp_path_factory):
    rows, labels = labelled_rows
    encoded = encode(rows, COLUMNS)
    return save_flow_bundle(
        tmp_path_factory.mktemp("flow"),
        train_flow_network(encoded, labels, classes=4, epochs=4),
        columns=COLUMNS,
        classes=["benign", "scan", "flood", "c2"],
        thresholds={"scan": 0.9},
        calibration=encoded,
        figures={"rows": len(rows)},
    )


@pytest.fixture
def folder(flow_bundle, tmp_path):
    """A copy of the flow bundle, free to be damaged."""
    return shutil.copytree(flow_bundle.path, tmp_path / "model")


@pytest.fixture
def resave(flow_bundle, tmp_path):
    """Saves a bundle with some parts replaced, and so with digests that match them."""

    def save(manifest=flow_bundle, models=None, samples=None):
        models = models or {runtime: flow_bundle.files[f"model.{runtime}"] for runtime in ("onnx", "tflite")}
        arrays = {"weights": flow_bundle.arrays("weights"), "samples": samples or flow_bundle.arrays("samples")}
        return Bundle.save(tmp_path / "changed", manifest, models, arrays)

    return save
