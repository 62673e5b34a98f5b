"""Rows that carry their own checksums, gathered from mapped memory without holding the GIL."""

from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.simd import LANES, prefetch

_AHEAD = 6  # rows


@kernel
def seal(rows: Array) -> Array:
    """(n, words) uint32, each row followed by its checksum."""
    sealed = np.empty((len(rows), rows.shape[1] + 1), np.uint32)
    for row in range(len(rows)):
        sealed[row, -1] = _copy(rows[row], sealed[row])
    return sealed


@kernel
def gather(addresses: Array, out: Array) -> int:
    """Copy the sealed row at each address into `out`. Returns the first that fails its checksum, or -1."""
    words = out.shape[1]
    for row in range(len(addresses)):
        if row + _AHEAD < len(addresses):  # rows are far apart, so the processor would not foresee them
            later = carray(_pointer(addresses[row + _AHEAD]), words + 1)
            for at in range(0, min(words, 256), LANES):
                prefetch(later, at)
        sealed = carray(_pointer(addresses[row]), words + 1)
        if _copy(sealed[:words], out[row]) != sealed[words]:
            return row
    return -1


@kernel
def _copy(source: Array, target: Array) -> np.uint32:
    """The checksum of what was copied. Each step is one to one, so any change to one word shows, as do all zeros."""
    total = np.uint32(1)
    for at in range(len(source)):
        word = target[at] = source[at]
        total = np.uint32(total + np.uint32(word ^ word >> 15) * np.uint32((2 * at + 1) * 0x9E3779B1))
    return total


@intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.uint32)(types.intp), build
