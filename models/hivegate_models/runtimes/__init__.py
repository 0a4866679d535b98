"""Inference runtimes. Each is one module with `load(model: bytes) -> Model`, imported only when it is chosen."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hivegate_models.bundle import Bundle, damaged
from hivegate_models.errors import ModelError

RUNTIMES = ("onnx", "tflite")

Model = Callable[[NDArray[Any]], NDArray[np.float32]]
"""A loaded network: one input array to one output array, on the calling thread, with the GIL released."""


def load_model(bundle: Bundle, runtime: str) -> Model:
    """Load the bundle's network into a runtime, or raise ModelError."""
    if runtime not in RUNTIMES:
        raise ModelError(f"there is no runtime called {runtime!r}; choose {' or '.join(RUNTIMES)}")
    module = import_module(f"{__name__}.{runtime}")
    file = f"model.{runtime}"
    if file not in bundle.files:
        raise ModelError(
            f"the model in {bundle.path} has no {file}; use the onnx runtime, or build it again with "
            f"hivegate[{runtime}] installed"
        )
    try:
        model: Model = module.load(bundle.files[file])
    except Exception as error:  # The boundary to a runtime: onnxruntime's errors have no narrower common base.
        raise damaged(bundle.path, f"{file} does not load: {error}") from error
    return model
