"""The k-means codebook that maps each superpixel to a class, its word."""

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.kernels.simd import LANES, load, splat, store
from veinray.settings import SuperpixelSettings

NO_WORD = 255  # of a superpixel that SLIC left empty
_POINTS_PER_WORD = 256


def fit_codebook(histograms: Grey, settings: SuperpixelSettings) -> Array:
    """(n, superpixels, bins) counts to (words, bins) centres."""
    import faiss  # here, so that reranking can be imported without it

    counts = histograms.reshape(-1, settings.bins)
    counts = counts[np.random.default_rng(0).integers(len(counts), size=_POINTS_PER_WORD * settings.words)]
    counts = counts[counts.any(1)].astype(np.float32)
    points = counts / counts.sum(1, keepdims=True)
    means = faiss.Kmeans(settings.bins, settings.words, niter=12, seed=0, min_points_per_centroid=1)
    means.train(np.sqrt(points) if settings.rooted else points)
    return means.centroids


def assign_words(histograms: Grey, codebook: Array, rooted: bool) -> Grey:
    """The nearest centre to each normalised histogram, by Euclidean distance. There are 64 centres at most."""
    columns = np.zeros((codebook.shape[1], 4 * LANES), np.float32)
    columns[:, : len(codebook)] = codebook.T
    counts = np.ascontiguousarray(histograms).reshape(-1, histograms.shape[-1])
    levels = np.arange(256, dtype=np.float32) ** np.float32(0.5 if rooted else 1)
    return _nearest(counts, levels, columns, (codebook**2).sum(1) / 2, rooted).reshape(histograms.shape[:-1])


@kernel
def _nearest(counts: Grey, levels: Array, columns: Array, half_norms: Array, rooted: bool) -> Grey:
    words = np.full(len(counts), NO_WORD, np.uint8)
    products = np.empty(4 * LANES, np.float32)
    for row in range(len(counts)):
        a = b = c = d = splat(0)
        size = 0
        for place in range(counts.shape[1]):
            size += counts[row, place]
            value, at = splat(levels[counts[row, place]]), place * 4 * LANES
            a, b = a + value * load(columns, at), b + value * load(columns, at + LANES)
            c, d = c + value * load(columns, at + 2 * LANES), d + value * load(columns, at + 3 * LANES)
        for part, sums in enumerate((a, b, c, d)):
            store(products, part * LANES, sums)
        if size:
            norm, best = np.float32(np.sqrt(size) if rooted else size), np.float32(-1e30)
            for word in range(len(half_norms)):
                if products[word] - norm * half_norms[word] > best:
                    best, words[row] = products[word] - norm * half_norms[word], word
    return words
