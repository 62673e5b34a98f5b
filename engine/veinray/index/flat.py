"""The FAISS index that finds the nearest descriptors exactly: in a small gallery, or on a GPU."""

import threading
from collections.abc import Callable

import faiss
import numpy as np

from veinray.errors import ClusterError
from veinray.index.scan import search_in_this_thread
from veinray.kernels.arrays import Array

EXACT_UP_TO = 20_000  # templates
_GPU_MOST = 2048  # neighbours that FAISS can return from a GPU


class FlatIndex:
    """Exact, in 16 bits, which hold both profiles' vectors without loss."""

    def __init__(self, fetch: Callable[[Array], Array], count: int, dimensions: int, gpu: bool) -> None:
        self._arguments = fetch, count, dimensions
        self._lock = threading.Lock() if gpu else None
        self._on_cpu: FlatIndex | None = None
        if not gpu:
            self._index = faiss.IndexScalarQuantizer(
                dimensions, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
            )
        elif faiss.get_num_gpus():
            self._resources, config = faiss.StandardGpuResources(), faiss.GpuIndexFlatConfig()
            config.useFloat16 = True
            self._index = faiss.GpuIndexFlatIP(self._resources, dimensions, config)
        else:
            raise ClusterError("FAISS sees no GPU where one was assigned. See `veinray doctor`, or pass --device cpu.")
        for start in range(0, count, 8192):
            self._index.add(_scaled(fetch(np.arange(start, min(start + 8192, count)))))

    def nearest(self, vectors: Array, count: int) -> list[Array]:
        if self._lock is None:
            return list(search_in_this_thread(self._index, _scaled(vectors), count)[1])
        with self._lock:  # GPU indexes are not thread-safe
            if min(count, self._index.ntotal) <= _GPU_MOST:
                return list(search_in_this_thread(self._index, _scaled(vectors), count)[1])
            self._on_cpu = self._on_cpu or FlatIndex(*self._arguments, gpu=False)
        return self._on_cpu.nearest(vectors, count)


def _scaled(vectors: Array) -> Array:
    """Small enough that products cannot overflow float16."""
    return vectors * np.float32(1 / 512) if vectors.dtype == np.int8 else vectors.astype(np.float32)
