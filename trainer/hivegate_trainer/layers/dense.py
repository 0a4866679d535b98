"""The fully connected layer."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hivegate_trainer.export.graph import Graph, Quantise, Value
from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.quantisation import UNSIGNED_LEVELS, Floats, affine, on_grid

_SMALLEST_RANGE = 1e-2


class Dense(Layer):
    """inputs @ weights + bias, then ReLU if asked. As a network's first layer it exports for inputs from 0 to 1."""

    def __init__(self, weights: Floats, bias: Floats, *, relu: bool) -> None:
        super().__init__(weights=weights, bias=bias)
        self.relu = relu

    @classmethod
    def random(cls, inputs: int, outputs: int, rng: np.random.Generator, *, relu: bool) -> Self:
        """He initialisation."""
        weights = rng.normal(0, np.sqrt((2 if relu else 1) / inputs), (inputs, outputs))
        return cls(weights.astype(np.float32), np.zeros(outputs, np.float32), relu=relu)

    def forward(self, inputs: NDArray[Any], mode: Mode) -> Floats:
        weights = self.parameters["weights"]
        self._inputs, self._weights = inputs, on_grid(weights) if mode.quantised else weights
        outputs: Floats = inputs @ self._weights
        outputs += self.parameters["bias"]
        if self.relu:
            outputs *= outputs > 0  # Faster than np.maximum with a scalar.
        self._outputs = outputs
        return outputs

    def backward(self, gradient: Floats) -> Floats:
        if self.relu:
            gradient *= self._outputs > 0
        self.gradients = {
            "weights": self._inputs.T @ gradient,
            "bias": np.ones(len(gradient), gradient.dtype) @ gradient,
        }
        return gradient @ self._weights.T

    def describe(self, graph: Graph, source: Value, sample: NDArray[Any]) -> Value:
        if source.kind == "float":
            source = graph.add(Quantise(source), Value(source.width, "unsigned", 1 / UNSIGNED_LEVELS))
        weights, bias = self.parameters["weights"], self.parameters["bias"]
        result = Value(len(bias))
        if self.relu:  # Saturation at zero is the ReLU. Logits stay float, so that close classes do not tie.
            peak = max(float(self.forward(sample, Mode()).max()), _SMALLEST_RANGE)
            result = Value(len(bias), "unsigned", peak / UNSIGNED_LEVELS)
        return graph.add(affine(source, weights, bias, result), result)

    def round_weights(self) -> None:
        self.parameters["weights"][:] = on_grid(self.parameters["weights"])
