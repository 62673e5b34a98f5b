"""The FAISS index of a large gallery: it scans 2-bit codes of the descriptors, whose best are then rescored.

Whitened vectors form no clusters, so an inverted index would lose mates. Every template is scanned.
"""

from collections.abc import Sequence

import faiss
import numpy as np

from veinray.kernels.arrays import Array
from veinray.kernels.threads import cores, together
from veinray.stages.descriptor import VECTOR_DEVIATION
from veinray.stages.whitening import DIMENSIONS

_OVERSAMPLING = 2  # codes are coarse, so more are taken than are kept
_LEAST_PART = 200_000  # templates: two milliseconds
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
    """The scan is bound by memory, which one core cannot keep busy. So it is in parts, each with a thread."""

    def __init__(self, codes: Sequence[Array], counts: Sequence[int]) -> None:
        self._count, firsts = sum(counts), np.cumsum([0, *counts]).tolist()
        parts = max(min(cores(), self._count // _LEAST_PART, len(codes)), 1)
        groups = np.array_split(np.arange(len(codes)), parts)
        self._parts = [_part([(codes[at], firsts[at], counts[at]) for at in group]) for group in groups]

    def nearest(self, vectors: Array, count: int, allowed: Array | None = None) -> list[Array]:
        """`allowed` is from `bitmap`, and the scan then passes over all other rows."""
        only = None if allowed is None else faiss.SearchParametersIVF(sel=faiss.IDSelectorBitmap(allowed))
        vectors, count = vectors.astype(np.float32), count * _OVERSAMPLING
        found = together(lambda part: search_in_this_thread(part, vectors, count, only), self._parts)
        products, rows = map(np.hstack, zip(*found, strict=True))
        if products.shape[1] > count:
            rows = np.take_along_axis(rows, np.argpartition(-products, count)[:, :count], 1)
        return [own[own >= 0] for own in rows]

    def bitmap(self, rows: Array) -> Array:
        allowed = np.zeros(self._count, bool)
        allowed[rows] = True
        return np.packbits(allowed, bitorder="little")


def _part(segments: Sequence[tuple[Array, int, int]]) -> faiss.Index:
    """From segments' codes, first rows and counts. An inverted index of one list, since only that kind can select."""
    centre = faiss.IndexFlatIP(DIMENSIONS)
    centre.add(np.zeros((1, DIMENSIONS), np.float32))
    index = faiss.IndexIVFPQFastScan(centre, DIMENSIONS, 1, DIMENSIONS // 2, 4, faiss.METRIC_INNER_PRODUCT, _BLOCK)
    plain = _quantiser()
    index.by_residual, index.pq, index.is_trained = False, plain.pq, True
    rows = np.concatenate([np.r_[first : first + count, [-1] * (-count % _BLOCK)] for _, first, count in segments])
    lists, index.ntotal = index.invlists, len(rows)
    lists.resize(0, len(rows))
    faiss.rev_swig_ptr(lists.get_ids(0), len(rows))[:] = rows  # padding has -1, as FAISS's "no more results" does
    room = faiss.rev_swig_ptr(lists.get_codes(0), len(rows) * index.code_size)
    np.concatenate([codes for codes, _, _ in segments], out=room)
    return index


def search_in_this_thread(
    index: faiss.Index, vectors: Array, count: int, parameters: faiss.SearchParameters | None = None
) -> tuple[Array, Array]:
    """Products and rows. The cascade has a thread for each core already."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return index.search(vectors, min(count, index.ntotal), params=parameters)
    finally:
        faiss.omp_set_num_threads(threads)
