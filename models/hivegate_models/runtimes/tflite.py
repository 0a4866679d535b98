"""LiteRT on one thread. Needs the `tflite` extra."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hivegate_models.errors import ModelError
from hivegate_models.runtimes import Model

try:
    from ai_edge_litert.interpreter import Interpreter
except ImportError as error:
    raise ModelError(f"the tflite runtime is not available ({error}); run: pip install 'hivegate[tflite]'") from error


def load(model: bytes) -> Model:
    with _standard_error_muted():
        interpreter = Interpreter(model_content=model, num_threads=1)
        interpreter.allocate_tensors()
    (source,) = (tensor["index"] for tensor in interpreter.get_input_details())
    (result,) = (tensor["index"] for tensor in interpreter.get_output_details())
    shape: tuple[int, ...] = ()

    def run(inputs: NDArray[Any]) -> NDArray[np.float32]:
        nonlocal shape
        if inputs.shape != shape:
            interpreter.resize_tensor_input(source, inputs.shape)
            interpreter.allocate_tensors()
            shape = inputs.shape
        interpreter.set_tensor(source, inputs)
        interpreter.invoke()
        outputs: NDArray[np.float32] = interpreter.get_tensor(result)
        return outputs

    return run


@contextmanager
def _standard_error_muted() -> Iterator[None]:
    """LiteRT announces XNNPACK on descriptor 2, and its Python API has no log level. Errors still raise."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
