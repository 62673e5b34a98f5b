"""The projection that turns a 7168-d descriptor into the short vector that FAISS searches."""

import numpy as np

from veinray.kernels.arrays import Array, unit_rows

DIMENSIONS = 384
_FLOOR = 0.2  # of the mean eigenvalue, added to each so that noise is not blown up
_WITHIN_FLOOR = 0.5  # likewise for the variation among one instance's samples


def fit_whitening(descriptors: Array, classes: Array) -> tuple[Array, Array, Array]:
    """The mean, the (7168, k) projection and the (k, 384) rotation. A few samples span few dimensions, so k is small.

    The projection is PCA whitening, then whitening of the variation within classes.
    The random rotation spreads the variance evenly, so that one fixed quantiser suits every coordinate.
    """
    centred = unit_rows(descriptors.astype(np.float32))
    mean = centred.mean(0)
    centred -= mean
    random = np.random.default_rng(0)
    axes, variances = _principal_axes(centred, random)
    if not len(variances):  # one image has no variation
        return mean, axes, np.zeros((0, DIMENSIONS), np.float32)
    projection = axes / np.sqrt(variances + _FLOOR * variances.mean())

    projected = centred @ projection
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if sizes.max() > 1:
        centres = np.zeros((len(sizes), projected.shape[1]), np.float32)
        np.add.at(centres, members, projected / sizes[members, None])
        residual = projected - centres[members]
        spread, directions = np.linalg.eigh(residual.T @ residual)
        projection = projection @ (directions / np.sqrt(spread + _WITHIN_FLOOR * spread.mean() + 1e-6))
    rotation = np.linalg.qr(random.standard_normal((DIMENSIONS, projection.shape[1]), np.float32))[0]
    return mean, projection.astype(np.float32, order="C"), rotation.T.copy()


def _principal_axes(centred: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Exact for few rows; for many, within a subspace found by power iteration (Halko et al., 2011)."""
    sketch = centred
    if len(centred) > 2 * DIMENSIONS:
        sketch = random.standard_normal((DIMENSIONS + 64, len(centred)), np.float32) @ centred
        for _ in range(2):
            sketch = _row_space(sketch @ centred.T)[0].T @ centred
    axes, variances = _row_space(sketch)
    count = min(DIMENSIONS, int((variances > 1e-5 * variances[:1]).sum()))  # below that is rounding error
    return axes[:, :count], variances[:count]


def _row_space(rows: Array) -> tuple[Array, Array]:
    """The right singular vectors, as columns, and the squared singular values, largest first."""
    squares, vectors = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    keep = np.flatnonzero(squares > max(1e-7 * squares[-1], 1e-9))[::-1]
    return rows.T @ (vectors[:, keep] / np.sqrt(squares[keep])).astype(np.float32), squares[keep].astype(np.float32)
