"""From a capture to its region, and from regions to templates."""

from collections.abc import Sequence

import numpy as np

from veinray.extractor1 import acquire as extractor1
from veinray.kernels.arrays import Array, Grey
from veinray.regions.acquire import find_region
from veinray.regions.cropped import cropped_region
from veinray.regions.measures import measure
from veinray.regions.quality import assess
from veinray.regions.recognition import require_a_picture, require_a_ready_region
from veinray.regions.region import Region
from veinray.settings import Modality, Settings
from veinray.stages.catalogue import stages_of, template_type
from veinray.stages.finer_ridges import Texture
from veinray.templates.artefacts import without_artefacts, without_line_gains
from veinray.templates.cylinder import unwrapped
from veinray.templates.network import Network


def region_of(capture: Grey, settings: Settings) -> Region:
    """Or an ImageError that says why there is none."""
    require_a_picture(capture)
    capture = without_line_gains(capture)
    if settings.extractor == 1:
        return extractor1.find_region(capture, settings)
    side = 2 * Texture.scale.cells if settings.fine else settings.descriptor.side
    if settings.cropped:
        return cropped_region(capture, side, lay_across=settings.modality == Modality.FINGER)
    return find_region(capture, settings.modality, side)


def acquire(capture: Grey, settings: Settings) -> tuple[Region, float]:
    """The region as the stages take it, and its quality, or an ImageError that says what is wrong with the capture."""
    region = region_of(capture, settings)
    measures = measure(region)
    if settings.cropped:
        require_a_ready_region(capture, region, measures)
    quality, region = assess(measures), without_artefacts(region, settings.modality == Modality.FINGER)
    return unwrapped(region) if settings.unwrapped else region, quality


def extract(regions: Sequence[Region], settings: Settings, network: Network) -> Array:
    """One template for each region, as an array of `template_type(settings)`."""
    templates = np.zeros(len(regions), template_type(settings))
    for stage in stages_of(settings) if regions else ():
        stage.extract(regions, network, templates)
    return templates


def views_of(templates: Array, settings: Settings) -> Array:
    """Stored templates as (n, views), like those of probes. With no image, a finger's second view is approximate."""
    views = np.repeat(templates[:, None], settings.views, 1)
    for stage in stages_of(settings) if settings.views == 2 else ():
        stage.half_turn(views[:, 1])
    return views
