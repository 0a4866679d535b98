"""Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate.

Inside, arrays are [steps, features, rows], so that each gate of each step is one contiguous block.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hivegate_trainer.export.graph import Concatenate, Dequantise, Function, Graph, Quantise, Scan, Value
from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.quantisation import SIGNED_LEVELS, Floats, affine, on_grid

# The input, forget and output gates and the candidate, in the order of the weights' columns. A signed byte at the
# given step spans the range in which the function is not yet flat.
_GATES: tuple[tuple[Function, float], ...] = (
    ("sigmoid", 1 / 20),
    ("sigmoid", 1 / 20),
    ("sigmoid", 1 / 20),
    ("tanh", 1 / 40),
)
# Gradients that fade over the steps are cut off well above the subnormal numbers, which are slow.
_FLUSH = 2.0**-40


class Lstm(Layer):
    """Sequences [rows, steps, inputs] to the last hidden state [rows, units].

    `weights` is [units + inputs, 4 * units], the hidden state's rows first. It exports for inputs from an Embedding.
    """

    def __init__(self, weights: Floats, bias: Floats) -> None:
        super().__init__(weights=weights, bias=bias)
        self.units = len(bias) // 4

    @classmethod
    def random(cls, inputs: int, units: int, rng: np.random.Generator) -> Self:
        weights = np.concatenate([rng.normal(0, width**-0.5, (width, 4 * units)) for width in (units, inputs)])
        bias = np.repeat([0, 2, 0, 0], units)  # The forget gate starts open.
        return cls(weights.astype(np.float32), bias.astype(np.float32))

    def forward(self, inputs: NDArray[Any], mode: Mode) -> Floats:
        (rows, steps, _), units = inputs.shape, self.units
        weights = self.parameters["weights"]
        self._weights = on_grid(weights) if mode.quantised else weights
        # The bias is the weight of a constant input, and sigmoid(x) = (1 + tanh(x / 2)) / 2, so one product and one
        # tanh serve all four gates.
        folded = np.vstack([self._weights, self.parameters["bias"]])
        folded[:, : 3 * units] *= 0.5
        self._joined = joined = np.empty((steps + 1, len(folded), rows), weights.dtype)
        self._gates = np.empty((steps, 4, units, rows), weights.dtype)
        self._cells = cells = np.empty((steps + 1, units, rows), weights.dtype)
        self._squashed = np.empty((steps, units, rows), weights.dtype)
        joined[0, :units] = cells[0] = 0
        joined[:-1, units:-1] = inputs.transpose(1, 2, 0)
        joined[:, -1] = 1
        for step, (gates, squashed) in enumerate(zip(self._gates, self._squashed, strict=True)):
            np.matmul(folded.T, joined[step], out=gates.reshape(4 * units, rows))
            np.tanh(gates, out=gates)
            gates[:3] *= 0.5
            gates[:3] += 0.5
            admit, keep, emit, candidate = gates
            np.multiply(keep, cells[step], out=cells[step + 1])
            cells[step + 1] += admit * candidate
            np.tanh(cells[step + 1], out=squashed)
            np.multiply(emit, squashed, out=joined[step + 1, :units])
        return joined[-1, :units].T

    def backward(self, gradient: Floats) -> Floats:
        steps, _, units, rows = self._gates.shape
        d_hidden = np.ascontiguousarray(gradient.T)
        d_cell = np.zeros_like(d_hidden)
        d_gates = np.empty_like(self._gates[0])
        d_admit, d_keep, d_emit, d_candidate = d_gates
        d_flat = d_gates.reshape(4 * units, rows)
        d_folded = np.zeros((self._joined.shape[1], 4 * units), gradient.dtype)
        d_inputs = np.empty((len(self._weights) - units, steps, rows), gradient.dtype)
        for step in reversed(range(steps)):
            gates, squashed, hidden = self._gates[step], self._squashed[step], self._joined[step + 1, :units]
            admit, keep, emit, candidate = gates
            d_cell += d_hidden * (emit - hidden * squashed)
            np.subtract(1, gates[:3], out=d_gates[:3])
            d_emit *= hidden
            d_emit *= d_hidden
            admitted = d_cell * admit
            d_admit *= admitted * candidate
            np.multiply(admitted, 1 - candidate * candidate, out=d_candidate)
            d_cell *= keep
            d_keep *= d_cell * self._cells[step]
            d_folded += self._joined[step] @ d_flat.T
            d_joined = self._weights @ d_flat
            d_hidden, d_inputs[:, step] = d_joined[:units], d_joined[units:]
            for fading in (d_hidden, d_cell):
                fading += _FLUSH
                fading -= _FLUSH
        self.gradients = {"weights": d_folded[:-1], "bias": d_folded[-1]}
        return d_inputs.T

    def describe(self, graph: Graph, source: Value, sample: NDArray[Any]) -> Value:
        """Products in bytes at fixed scales; gates and cell in float."""
        units, step = self.units, 1 / SIGNED_LEVELS
        body = Graph(Value(source.width, "signed", step))
        hidden, cell = Value(units, "signed", step), Value(units)
        joined = body.add(Concatenate((hidden, body.source)), Value(units + source.width, "signed", step))
        gates = []
        for (function, gate_step), weights, bias in zip(
            _GATES, np.hsplit(self.parameters["weights"], 4), np.split(self.parameters["bias"], 4), strict=True
        ):
            total = Value(units, "signed", gate_step)
            body.add(affine(joined, weights, bias, total), total)
            gates.append(body.apply(function, body.add(Dequantise(total), Value(units))))
        admit, keep, emit, candidate = gates
        next_cell = body.apply("add", body.apply("multiply", keep, cell), body.apply("multiply", admit, candidate))
        output = body.apply("multiply", emit, body.apply("tanh", next_cell))
        next_hidden = body.add(Quantise(output), Value(units, "signed", step))
        return graph.add(Scan(source, body, ((hidden, next_hidden), (cell, next_cell))), Value(units, "signed", step))

    def round_weights(self) -> None:
        self.parameters["weights"][:] = on_grid(self.parameters["weights"])
