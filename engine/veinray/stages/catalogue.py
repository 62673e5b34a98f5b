"""The stages, and the array types that are put together from them."""

from functools import cache

import numpy as np

from veinray.settings import Settings
from veinray.stages.descriptor import Descriptor
from veinray.stages.finer_ridges import FineRidges, Texture
from veinray.stages.ridges import Ridges
from veinray.stages.stage import FOUND, Model, Stage
from veinray.stages.superpixels import Superpixels

STAGES: tuple[type[Stage], ...] = (Descriptor, Superpixels, Ridges, FineRidges, Texture)  # in the order that they run

PARTS = np.dtype([*((stage.name, "f4") for stage in STAGES), *FOUND])  # of a score; NaN for a stage that has not run


def stages_of(settings: Settings, model: Model | None = None) -> list[Stage]:
    """Those that a gallery uses."""
    return [stage for kind in STAGES if (stage := kind(settings, model or {})).used]


@cache
def template_type(settings: Settings) -> np.dtype:
    """Parquet has a column for each field. Those of a stage that the profile does without are empty."""
    stages = (kind(settings) for kind in STAGES if kind.since <= settings.extractor)
    return np.dtype(
        [
            (name, stage.template_type[name] if stage.used else ("u1", (0,)))
            for stage in stages
            for name in stage.columns
        ]
    )


@cache
def entry_type(settings: Settings) -> np.dtype:
    return np.dtype([(stage.name, stage.entry_type) for stage in stages_of(settings)])


@cache
def probe_type(settings: Settings) -> np.dtype:
    return np.dtype([(stage.name, stage.probe_type) for stage in stages_of(settings)])
