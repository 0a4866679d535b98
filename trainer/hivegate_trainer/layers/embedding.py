"""A learned vector for each token."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hivegate_trainer.export.graph import Graph, Lookup, Value
from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.quantisation import SIGNED_LEVELS, Floats


class Embedding(Layer):
    """Tokens [rows, steps] to vectors [rows, steps, width]. A tanh gives them the range of an LSTM's state."""

    def __init__(self, table: Floats) -> None:
        super().__init__(table=table)

    @classmethod
    def random(cls, vocabulary: int, width: int, rng: np.random.Generator) -> Self:
        return cls(rng.normal(0, 0.6, (vocabulary, width)).astype(np.float32))

    def forward(self, inputs: NDArray[Any], mode: Mode) -> Floats:
        self._tokens, self._vectors = inputs, np.tanh(self.parameters["table"])
        vectors: Floats = self._vectors.take(inputs, axis=0)
        return vectors

    def backward(self, gradient: Floats) -> Floats:
        tokens = self._tokens.T.ravel().astype(np.intp)
        sums = [np.bincount(tokens, column.ravel(), len(self._vectors)) for column in gradient.T]
        self.gradients = {"table": np.stack(sums, axis=1, dtype=gradient.dtype) * (1 - self._vectors**2)}
        return np.zeros(self._tokens.shape, gradient.dtype)

    def describe(self, graph: Graph, source: Value, sample: NDArray[Any]) -> Value:
        table = np.rint(np.tanh(self.parameters["table"]) * SIGNED_LEVELS).astype(np.int8)
        return graph.add(Lookup(source, table), Value(table.shape[1], "signed", 1 / SIGNED_LEVELS))
