"""How the inner loops of training are compiled. Their callers check shapes, since the loops check no index.

Numba's cache misses a change in a function from another file, so a kernel calls only what its own file defines.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CACHE_LINE_BYTES = 64

# A Python float would make a whole expression 64 bits wide, and its loop half as fast.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


def kernel(function: _Function) -> _Function:
    """Compiled on its first call for each type of array, and kept on disk where a folder is writable."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"}, forceinline=True)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(_Function, dispatcher)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts on a cache line, so that no vector of it straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, _to_next_line(raw))


@kernel
def _to_next_line(raw: NDArray[np.uint8]) -> int:
    return -np.int64(raw.ctypes.data) % _CACHE_LINE_BYTES  # type: ignore[return-value]
