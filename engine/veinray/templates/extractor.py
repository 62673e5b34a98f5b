"""From regions to templates."""

from collections.abc import Sequence

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, unit_rows
from veinray.regions.region import SIDE, Region, square
from veinray.settings import DescriptorSettings, Settings
from veinray.templates.layout import template_type
from veinray.templates.network import Network
from veinray.templates.ridges import ridge_map
from veinray.templates.scf import spp_scf
from veinray.templates.spf import superpixel_features


def extract(regions: Sequence[Region], settings: Settings, network: Network) -> Array:
    """One template for each region, as an array of `template_type(settings)`."""
    templates = np.zeros(len(regions), template_type(settings))
    if not regions:
        return templates
    images = np.stack([network_input(region, settings.descriptor) for region in regions])
    templates["descriptor"] = _pack(spp_scf(images, network(images)), settings.descriptor)
    for template, region in zip(templates, regions, strict=True):
        pixels = square(region.pixels, SIDE)
        features = superpixel_features(pixels, settings.superpixels)
        template["histograms"], template["centres"], template["distribution"] = features
        if settings.ridges:
            template["ridges"] = ridge_map(pixels, region.skin)
    return templates


def network_input(region: Region, settings: DescriptorSettings) -> Grey:
    image = square(region.pixels, settings.side)
    return cv2.createCLAHE(4, (4, 4)).apply(image) if settings.clahe else image


def _pack(descriptors: Array, settings: DescriptorSettings) -> Array:
    """Only a descriptor's direction counts. Its square root is even enough for 8 bits."""
    if not settings.whitened:
        return unit_rows(descriptors)
    return np.rint(255 * np.sqrt(descriptors / np.maximum(descriptors.max(1, keepdims=True), 1e-12)))
