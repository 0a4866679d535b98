"""Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate.

Inside, arrays are [steps, rows, features]. In training the products take `halved` factors; otherwise they are exact.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hivegate_trainer.export.graph import Concatenate, Dequantise, Function, Graph, Quantise, Scan, Value
from hivegate_trainer.kernels import HALF, ONE, aligned, kernel
from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.layers.embedding import Indexed
from hivegate_trainer.products import halved, product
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
_FLUSH = np.float32(2.0**-40)
# The terms of `_tanh`, fitted for the least greatest error up to _FLAT.
_FLAT = np.float32(8.5)
_ABOVE = tuple(map(np.float32, (0.134125706, 0.00353322845, 2.12382084e-05, 1.42520638e-08)))
_BELOW = tuple(map(np.float32, (0.467458943, 0.0260196987, 0.000334757147, 8.1379661e-07)))


class Lstm(Layer):
    """Sequences, [rows, steps, inputs] or `Indexed`, to the last hidden state [rows, units].

    `weights` is [units + inputs, 4 * units], the hidden state's rows first. It exports for inputs from an Embedding.
    """

    def __init__(self, weights: Floats, bias: Floats) -> None:
        super().__init__(weights=weights, bias=bias)
        self.units = len(bias) // 4
        self._rooms: dict[str, Floats] = {}

    @classmethod
    def random(cls, inputs: int, units: int, rng: np.random.Generator) -> Self:
        weights = np.concatenate([rng.normal(0, width**-0.5, (width, 4 * units)) for width in (units, inputs)])
        bias = np.repeat([0, 2, 0, 0], units)  # The forget gate starts open.
        return cls(weights.astype(np.float32), bias.astype(np.float32))

    def forward(self, inputs: NDArray[Any] | Indexed, mode: Mode) -> Floats:
        self._plain = not isinstance(inputs, Indexed)
        self._inputs = vectors, indices = inputs if isinstance(inputs, Indexed) else Indexed.of(inputs)
        (steps, rows), units, weights = indices.shape, self.units, self.parameters["weights"]
        self._weights = on_grid(weights) if mode.quantised else weights
        self._factor = factor = halved if mode.rng else _whole
        self._gates = self._room("gates", (steps, rows, 4 * units))
        self._hidden, self._cells = hidden, cells = self._room("states", (2, steps + 1, rows, units))
        hidden[0] = cells[0] = 0
        # What an input adds to the gates is computed once for each distinct vector.
        added = product(vectors, self._weights[units:])
        added += self.parameters["bias"]
        recurrent, totals = factor(self._weights[:units], 0), self._room("step", (rows, 4 * units))
        totals[:] = 0
        for step, gates in enumerate(self._gates):
            if step:
                product(factor(hidden[step], 1), recurrent, totals)
            _open_gates(totals, added, indices[step], gates)
            _advance(gates, cells[step], cells[step + 1], hidden[step + 1])
        return np.array(hidden[-1])

    def backward(self, gradient: Floats) -> Floats:
        (vectors, indices), units, factor = self._inputs, self.units, self._factor
        steps, rows = indices.shape
        d_hidden, d_cell = self._room("d_states", (2, rows, units))
        d_totals, d_added = self._room("step", (rows, 4 * units)), self._room("d_added", (len(vectors), 4 * units))
        d_weights = aligned(self._weights.shape, self._weights.dtype)
        d_hidden[:] = gradient
        d_cell[:] = d_added[:] = d_weights[:] = 0
        recurrent = factor(np.ascontiguousarray(self._weights[:units].T), 0)
        for step in reversed(range(steps)):
            _retreat(self._gates[step], self._cells[step], self._cells[step + 1], d_hidden, d_cell, d_totals)
            _add_by_index(d_totals, indices[step], d_added)
            if step:
                product(factor(self._hidden[step], 0).T, factor(d_totals, 0), d_weights[:units], add=True)
                product(factor(d_totals, 1), recurrent, d_hidden)
        product(vectors.T, d_added, d_weights[units:])
        self.gradients = {"weights": d_weights, "bias": d_added.sum(axis=0)}
        d_vectors = product(d_added, self._weights[units:].T)
        return d_vectors.reshape(rows, steps, -1) if self._plain else d_vectors

    def _room(self, name: str, shape: tuple[int, ...]) -> Floats:
        """An array that the next batch uses again, while it is still in the processor's cache."""
        size, room = math.prod(shape), self._rooms.get(name)
        if room is None or len(room) < size or room.dtype != self._weights.dtype:
            room = self._rooms[name] = aligned((size,), self._weights.dtype)
        return room[:size].reshape(shape)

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


def _whole(matrix: Floats, axis: int) -> Floats:
    return matrix


@kernel
def _tanh(x: Any) -> Any:
    """A ratio of polynomials, within 3e-7 in 32 bits. Unlike the library's function, it runs on whole vectors."""
    x = _FLAT if x > _FLAT else -_FLAT if x < -_FLAT else x
    z, (a, b, c, d), (p, q, r, s) = x * x, _ABOVE, _BELOW
    return x * (ONE + z * (a + z * (b + z * (c + z * d)))) / (ONE + z * (p + z * (q + z * (r + z * s))))


@kernel
def _open_gates(totals: Floats, added: Floats, indices: NDArray[np.intp], gates: Floats) -> None:
    """sigmoid(x) = (1 + tanh(x / 2)) / 2."""
    sigmoids = 3 * gates.shape[1] // 4
    for row in range(len(gates)):
        total, more, line = totals[row], added[indices[row]], gates[row]
        for at in range(sigmoids):
            line[at] = HALF + HALF * _tanh(HALF * (total[at] + more[at]))
        total, more, line = total[sigmoids:], more[sigmoids:], line[sigmoids:]
        for at in range(len(line)):
            line[at] = _tanh(total[at] + more[at])


@kernel
def _advance(gates: Floats, cells: Floats, next_cells: Floats, next_hidden: Floats) -> None:
    units = cells.shape[1]
    for row in range(len(gates)):
        line = gates[row]
        admit, keep, emit, candidate = line, line[units:], line[2 * units :], line[3 * units :]
        for at in range(units):
            cell = keep[at] * cells[row, at] + admit[at] * candidate[at]
            next_cells[row, at] = cell
            next_hidden[row, at] = emit[at] * _tanh(cell)


@kernel
def _retreat(gates: Floats, cells: Floats, next_cells: Floats, d_next: Floats, d_cell: Floats, d_gates: Floats) -> None:
    """From the gradients of the next hidden state and cell, those of a step's products and, in place, of its cell."""
    units = cells.shape[1]
    for row in range(len(gates)):
        line, d_line = gates[row], d_gates[row]
        admit, keep, emit, candidate = line, line[units:], line[2 * units :], line[3 * units :]
        d_admit, d_keep, d_emit, d_candidate = d_line, d_line[units:], d_line[2 * units :], d_line[3 * units :]
        for at in range(units):
            squashed, d_squashed = _tanh(next_cells[row, at]), (d_next[row, at] + _FLUSH - _FLUSH) * emit[at]
            d_emit[at] = d_squashed * squashed * (ONE - emit[at])
            d_cell[row, at] += d_squashed * (ONE - squashed * squashed)
        for at in range(units):
            admitted, proposed = d_cell[row, at] * admit[at], candidate[at]
            d_admit[at] = admitted * proposed * (ONE - admit[at])
            d_candidate[at] = admitted * (ONE - proposed * proposed)
        for at in range(units):
            kept = d_cell[row, at] * keep[at] + _FLUSH - _FLUSH
            d_keep[at] = kept * cells[row, at] * (ONE - keep[at])
            d_cell[row, at] = kept


@kernel
def _add_by_index(rows: Floats, indices: NDArray[np.intp], sums: Floats) -> None:
    for row in range(len(rows)):
        total = sums[indices[row]]
        for at in range(len(total)):
            total[at] += rows[row, at]
