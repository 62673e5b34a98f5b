"""The FAISS index that finds the nearest descriptors in a small gallery, exactly."""

from collections.abc import Callable

import faiss
import numpy as np

from veinray.index.scan import search_in_this_thread
from veinray.kernels.arrays import Array


class FlatIndex:
    """Exact, in 16 bits, which hold both profiles' vectors without loss."""

    def __init__(self, fetch: Callable[[Array], Array], count: int, dimensions: int) -> None:
        self._index = faiss.IndexScalarQuantizer(dimensions, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        for start in range(0, count, 8192):
            self._index.add(scaled(fetch(np.arange(start, min(start + 8192, count)))))

    def nearest(self, vectors: Array, count: int) -> list[Array]:
        return list(search_in_this_thread(self._index, scaled(vectors), count)[1])


def scaled(vectors: Array) -> Array:
    """As float32, small enough that products cannot overflow float16."""
    return vectors * np.float32(1 / 512) if vectors.dtype == np.int8 else vectors.astype(np.float32)
