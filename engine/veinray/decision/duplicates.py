"""What scores say about a gallery's own samples: which are one hand, and which do not belong in their record."""

from collections.abc import Callable

import numpy as np

from veinray.kernels.arrays import Array

ON_ENTRY_FPIR = 0.0001  # the share of honest enrolments that may be refused for matching someone else
UNLIKE_FMR = 0.001  # a sample is unlike its record if a stranger scores as well against it this often
_PIVOTS = 16  # subjects: a hand that is a fifth of the gallery is among so many in 97 fits of 100
_NEARBY = 64  # subjects that a pivot is tried against before all the rest are


def repeated_subjects(count: int, same: Callable[[int, Array], Array]) -> Array:
    """Which of so many subjects, in random order, repeat an earlier one's hand, as far as that would distort a fit.

    `same(subject, others)` says which of the others match it.
    """
    repeated = np.zeros(count, bool)
    for pivot in range(min(_PIVOTS, count)):
        others = pivot + 1 + np.flatnonzero(~repeated[pivot + 1 :])
        if repeated[pivot] or not len(others) or not same(pivot, others[:_NEARBY]).any():
            continue
        # If it matches everybody, the cause may be a pattern on the sensor, which the fit is there to learn.
        if (matches := same(pivot, others)).all() and not pivot:
            break
        repeated[others[matches]] = True
    return repeated


def outsiders(alike: Array) -> Array:
    """The samples of a record, oldest first, that are not in its largest group. `alike` says which pairs match."""
    groups = np.arange(len(alike))
    for a, b in np.argwhere(alike):
        groups[groups == max(groups[a], groups[b])] = min(groups[a], groups[b])
    return np.flatnonzero(groups != np.bincount(groups).argmax())
