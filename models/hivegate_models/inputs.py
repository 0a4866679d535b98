"""The inputs of a table model: how each is made from a raw column, with whatever was fitted in training."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Scale = Literal["raw", "linear", "log"]
# Some tree libraries square or add their inputs, so raw values stay well inside float32.
LARGEST_VALUE = 1e30
_BLOCK_ROWS = 4096


class Columns(Protocol):
    """Raw rows, column by column: a dict of arrays or a structured array. Text columns hold `str`."""

    def __getitem__(self, name: str, /) -> NDArray[Any]: ...


class Input(NamedTuple):
    """With a `category`, 1 where the column equals it and 0 elsewhere. Without, the column's number."""

    column: str
    scale: Scale = "raw"
    """`linear` maps `low`..`high` to 0..1 and clips; `log` does the same on the scale of `signed_log`."""
    low: float = 0.0
    high: float = 1.0
    missing: float = 0.0
    """Stands in for NaN and infinity. Like `low` and `high`, it is in the column's own unit."""
    category: str | float | None = None


def columns_of(inputs: Sequence[Input]) -> list[str]:
    """The raw columns that the inputs are made from, each once."""
    return list(dict.fromkeys(each.column for each in inputs))


def signed_log(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.copysign(np.log1p(np.abs(values)), values)


def encode_table(table: Columns, inputs: Sequence[Input]) -> NDArray[np.float32]:
    """A finite matrix with a column for each input."""
    columns = {name: table[name] for name in columns_of(inputs)}
    encoded = np.empty((len(columns[inputs[0].column]), len(inputs)), np.float32)
    for start in range(0, len(encoded), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        encoded[rows] = np.array([_encode(columns[each.column][rows], each) for each in inputs], np.float32).T
    return encoded


def _encode(raw: NDArray[Any], how: Input) -> NDArray[Any]:
    if how.category is not None:
        return np.asarray(raw == how.category)
    values: NDArray[np.float64] = np.where(np.isfinite(raw), raw, np.float64(how.missing))
    if how.scale == "raw":
        return values.clip(-LARGEST_VALUE, LARGEST_VALUE)
    values, bounds = values.clip(how.low, how.high), np.array([how.low, how.high], np.float64)
    if how.scale == "log":
        values, bounds = signed_log(values), signed_log(bounds)
    return np.asarray((values - bounds[0]) / (bounds[1] - bounds[0] or 1))
