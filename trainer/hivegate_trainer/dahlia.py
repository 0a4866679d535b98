"""DAHLIA (Naveed and Wu, 2021): the hidden layers of a network, from how often the label changes along each column.

It follows the authors' notebooks where those and their poster differ: counts are raw, the logarithm is natural, and
the number of outputs plays no part.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLUMNS_AT_ONCE = 16  # A cache line of each row.


def layer_sizes(encoded: NDArray[np.float32], labels: NDArray[np.integer[Any]]) -> tuple[int, ...]:
    """Hidden widths, widest first. Raises ValueError for rows that say nothing about a shape."""
    if not len(labels) or labels.min() == labels.max():
        raise ValueError("layer sizes need rows of two or more classes; add harmless and attack rows")
    if not (counts := run_counts(encoded, labels)):
        raise ValueError("layer sizes need a column that varies, and all are constant")
    return widths(len(labels), counts)


def widths(rows: int, counts: Iterable[float]) -> tuple[int, ...]:
    """A layer for each distinct sensitivity. If the rows are so few that every width is 0, there is one unit."""
    sensitivities = sorted({max(1, math.ceil(math.log(count))) for count in counts})
    return tuple(filter(None, (int(math.sqrt(rows / 2) / each) for each in sensitivities))) or (1,)


def reordered(layers: Sequence[int]) -> tuple[int, ...]:
    """The order in which the products of neighbouring widths have the least sum."""
    ascending = sorted(layers)
    if len(ascending) < 2:
        return tuple(ascending)
    return (ascending[-1], ascending[0], *reversed(reordered(ascending[1:-1])))


def run_counts(encoded: NDArray[np.float32], labels: NDArray[np.integer[Any]]) -> list[float]:
    """For each column that varies, the runs of equal labels among the rows sorted by it, without the first row."""
    classes, labels = int(labels.max()) + 1, labels.astype(np.int64)
    counts = []
    for start in range(0, encoded.shape[1], _COLUMNS_AT_ONCE):
        block = encoded[:, start : start + _COLUMNS_AT_ONCE] + np.float32(0)  # The sum also turns -0 into 0.
        columns = np.ascontiguousarray(block.T, np.float32)
        counts += [_runs(column, labels, classes) for column in columns if column.min() < column.max()]
    return counts


def _runs(column: NDArray[np.float32], labels: NDArray[np.int64], classes: int) -> float:
    """Tied rows have no order, so this is the mean over all their orders, and shuffling a table changes nothing.

    A cell is the rows that share value and label; a tie is the rows that share the value.
    """
    bits = column.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32 | labels  # They sort as the floats do.
    keys.sort()
    starts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
    cells, sizes = keys[starts], np.diff(starts, append=len(keys)).astype(np.float64)
    ties = np.concatenate(([0], np.cumsum(np.diff(cells >> 32) != 0)))
    shares = sizes / np.bincount(ties, sizes)[ties]
    same_within = (sizes - 1) * shares  # Neighbours inside a tie that both have the cell's label.

    places = ties * classes + (cells & 0xFFFFFFFF)
    same_across = np.zeros(len(cells))  # The chance that a tie ends with the cell's label, and the next begins with it.
    for ahead in range(1, min(2 * classes, len(cells))):
        followed = np.flatnonzero(places[ahead:] - places[:-ahead] == classes)
        same_across[followed] = shares[followed] * shares[followed + ahead]

    first = slice(int(np.searchsorted(ties, 1)))
    first_rows = sizes[first].sum()
    same_first = same_within[first].sum() / (first_rows - 1) if first_rows > 1 else same_across[0]
    return max(float(len(keys) - 1 - same_within.sum() - same_across.sum() + same_first), 1.0)
