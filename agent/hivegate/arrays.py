"""Named arrays as the state database holds them: an npz file, deflated as a whole.

ISA-L deflates twenty times as fast as NumPy does. Before schema 3, the npz file was stored as it is.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_NPZ_MAGIC = b"PK"


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    return isal_zlib.compress(file.getbuffer())


def unpack(data: bytes) -> Mapping[str, NDArray[Any]]:
    arrays: Mapping[str, NDArray[Any]] = np.load(
        io.BytesIO(data if data.startswith(_NPZ_MAGIC) else isal_zlib.decompress(data))
    )
    return arrays
