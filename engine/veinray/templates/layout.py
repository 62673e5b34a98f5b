"""A template's fields. A batch of templates is a NumPy array of this type, and Parquet has a column for each."""

import numpy as np

from veinray.settings import Settings
from veinray.templates.ridges import CELLS, DIRECTIONS
from veinray.templates.spf import DISTRIBUTION_GRID


def template_type(settings: Settings) -> np.dtype:
    superpixels = settings.superpixels.grid**2
    return np.dtype(
        [
            ("descriptor", "u1" if settings.descriptor.whitened else "<f2", (7168,)),
            ("histograms", "u1", (superpixels, settings.superpixels.bins)),
            ("centres", "u1", (superpixels, 2)),
            ("distribution", "<f4", (DISTRIBUTION_GRID**2,)),
            ("ridges", "u1", (CELLS, CELLS, DIRECTIONS) if settings.ridges else (0,)),
        ]
    )
