"""The FAISS index that finds the nearest descriptors.

Whitened vectors form no clusters, so an inverted index would lose mates. Every template is scanned: exactly in a
small gallery or on a GPU, and otherwise through 2-bit codes, whose best are then rescored.
"""

import threading
from collections.abc import Callable, Sequence

import faiss
import numpy as np

from veinray.errors import ClusterError
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import VECTOR_DEVIATION
from veinray.stages.whitening import DIMENSIONS

EXACT_UP_TO = 20_000  # templates
_OVERSAMPLING = 2  # codes are coarse, so more are taken than are kept
_GPU_MOST = 2048  # neighbours that FAISS can return from a GPU
_BLOCK = 32  # fast scan interleaves the codes of this many rows

# The best 4-level quantiser of a Gaussian (Max, 1960). Two coordinates make one 4-bit code, and nothing is trained.
_EDGES = np.array([-0.9816, 0, 0.9816]) * VECTOR_DEVIATION
_LEVELS = np.array([-1.510, -0.4528, 0.4528, 1.510], np.float32) * VECTOR_DEVIATION


def _quantiser() -> faiss.IndexPQ:
    index = faiss.IndexPQ(DIMENSIONS, DIMENSIONS // 2, 4, faiss.METRIC_INNER_PRODUCT)
    pairs = np.stack([np.tile(_LEVELS, 4), np.repeat(_LEVELS, 4)], 1)
    faiss.copy_array_to_vector(np.tile(pairs.ravel(), DIMENSIONS // 2), index.pq.centroids)
    index.is_trained = True
    return index


def pack_codes(vectors: Array) -> bytes:
    """Whitened vectors' codes as fast scan wants them, in whole blocks, so that segments' can be joined."""
    if vectors.dtype != np.int8:
        return b""
    levels = _EDGES.searchsorted(np.arange(256, dtype=np.uint8).view(np.int8), "right").astype(np.uint8)[
        vectors.view(np.uint8)
    ]
    plain = _quantiser()
    plain.add_sa_codes(levels[:, ::4] | levels[:, 1::4] << 2 | levels[:, 2::4] << 4 | levels[:, 3::4] << 6)
    packed = faiss.IndexPQFastScan(plain, _BLOCK)
    return faiss.AlignedTable_to_array(packed.codes).tobytes()


class ScanIndex:
    def __init__(self, codes: Sequence[Array], counts: Sequence[int]) -> None:
        padded = [count + -count % _BLOCK for count in counts]
        self._plain = _quantiser()
        self._index = faiss.IndexPQFastScan(self._plain, _BLOCK)
        self._index.codes.resize(sum(map(len, codes)))
        np.concatenate(codes, out=faiss.rev_swig_ptr(self._index.codes.get(), self._index.codes.size()))
        self._index.ntotal = self._index.ntotal2 = sum(padded)
        # Padding has no row. Nor has FAISS's -1 for "no more results", which reads the last place.
        real = np.concatenate([np.arange(room) < count for room, count in zip(padded, counts, strict=True)] + [[False]])
        self._rows = np.where(real, np.cumsum(real, dtype=np.int32) - 1, -1)

    def nearest(self, vectors: Array, count: int) -> list[Array]:
        found = _search(self._index, vectors.astype(np.float32), count * _OVERSAMPLING)
        return [rows[rows >= 0] for rows in self._rows[found]]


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
            return list(_search(self._index, _scaled(vectors), count))
        with self._lock:  # GPU indexes are not thread-safe
            if min(count, self._index.ntotal) <= _GPU_MOST:
                return list(_search(self._index, _scaled(vectors), count))
            self._on_cpu = self._on_cpu or FlatIndex(*self._arguments, gpu=False)
        return self._on_cpu.nearest(vectors, count)


def _search(index: faiss.Index, vectors: Array, count: int) -> Array:
    """In this thread alone: the cascade has a thread for each core already."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return index.search(vectors, min(count, index.ntotal))[1]
    finally:
        faiss.omp_set_num_threads(threads)


def _scaled(vectors: Array) -> Array:
    """Small enough that products cannot overflow float16."""
    return vectors * np.float32(1 / 512) if vectors.dtype == np.int8 else vectors.astype(np.float32)
