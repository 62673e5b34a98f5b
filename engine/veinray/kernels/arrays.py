"""Names for the array types that pass between stages, and the decorator for compiled loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Grey = NDArray[np.uint8]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba, once for each installation. The result releases the GIL."""
    return numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function)


def unit_rows(rows: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays so."""
    return rows / np.maximum(np.sqrt(np.einsum("...i,...i", rows, rows))[..., None], 1e-12)
