"""Names for the array types that pass between stages, and the decorator for compiled loops."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Grey = NDArray[np.uint8]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba, once for each installation. The result releases the GIL."""
    jit = partial(numba.njit, function, nogil=True, fastmath=True, error_model="numpy")
    with suppress(RuntimeError):  # raised if neither the installation, the home nor NUMBA_CACHE_DIR can be written
        return jit(cache=True)
    configured = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = _temporary_cache(configured)
        return jit(cache=True)
    except (OSError, RuntimeError):
        return jit()
    finally:
        numba.config.CACHE_DIR = configured


@cache
def _temporary_cache(compiled: str) -> str:
    """This user's own folder. It starts as a copy of the `compiled` one, since Numba reads only where it can write."""
    folder = Path(tempfile.gettempdir(), f"veinray-kernels-{os.getuid()}")
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scratch, suppress(OSError):  # another process may be first
            partial_copy = Path(scratch, "copy")
            partial_copy.mkdir(0o700)
            for file in Path(compiled).glob("*/*.nb?") if compiled else []:
                (partial_copy / file.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(file, partial_copy / file.parent.name / file.name)
            partial_copy.rename(folder)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:  # Numba runs what it finds there
        raise PermissionError(f"{folder} is not private")
    return str(folder)


def unit_rows(rows: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays so."""
    return rows / np.maximum(np.sqrt(np.einsum("...i,...i", rows, rows))[..., None], 1e-12)


def quantile(values: Array, share: float) -> float:
    """With no interpolation, which makes it several times quicker than NumPy's on a few thousand values."""
    place = int(share * len(values))
    return float(np.partition(values, place)[place])
