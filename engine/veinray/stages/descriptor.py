"""The SPP-SCF descriptor, compared by cosine. It is the stage that FAISS searches."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel, unit_rows
from veinray.kernels.matmul import FixedMatrix
from veinray.pictures import drawing
from veinray.regions.region import Region, square
from veinray.settings import DescriptorSettings, Modality
from veinray.stages.stage import Model, Prior, Stage, Step
from veinray.stages.whitening import DIMENSIONS, fit_whitening
from veinray.templates.network import Network
from veinray.templates.scf import contrast_weights, windows_reversed
from veinray.templates.weights import load_half_turn

VECTOR_DEVIATION = 32  # of a whitened vector's 8-bit coordinates, which then clip at four deviations
# The descriptor confuses one person's fingers, so it counts for less there.
_WEIGHTS = {Modality.DORSAL: 1.1, Modality.PALM: 0.8, Modality.FINGER: 0.45}


class Descriptor(Stage):
    name = "descriptor"
    title = "SCF weights"
    step = Step.SHORTLIST
    columns: ClassVar = {"descriptor": "SPP-SCF, 7168 values: square roots as uint8 (default), or float16 (paper)."}
    appearance = True

    @property
    def template_type(self) -> np.dtype:
        return np.dtype([("descriptor", "u1" if self._whitened else "<f2", (7168,))])

    @property
    def entry_type(self) -> np.dtype:
        return np.dtype(("i1", (DIMENSIONS,))) if self._whitened else self.template_type["descriptor"]

    @property
    def prior(self) -> Prior:
        if not self.settings.ridges:  # the paper's WSPM decides alone
            return Prior(0, 0.1, (0, 0), pruning=1)
        weight = _WEIGHTS[self.settings.modality] * self.settings.reliance.descriptor
        return Prior(0, 0.3, (weight, weight), pruning=1)

    @property
    def _whitened(self) -> bool:
        return self.settings.descriptor.whitened

    def extract(self, regions: Sequence[Region], network: Network, templates: Array) -> None:
        images = np.stack([network_input(region, self.settings.descriptor) for region in regions])
        descriptors = network(images)
        if self._whitened:  # only the direction counts, and its square root is even enough for 8 bits
            peaks = np.maximum(descriptors.max(1, keepdims=True), 1e-12)
            templates["descriptor"] = np.rint(255 * np.sqrt(descriptors / peaks))
        else:
            templates["descriptor"] = unit_rows(descriptors)

    def picture(self, region: Region, template: Array) -> Array:
        image = network_input(region, self.settings.descriptor)
        return drawing.weighted(image, contrast_weights(image[None])[0])

    def half_turn(self, templates: Array) -> None:
        """VGG-16's channels stay as they are, which is rough. The small network has a map for them."""
        turned = windows_reversed(templates["descriptor"])
        if self.settings.descriptor.small:
            mapped = FixedMatrix(load_half_turn()).apply(turned.reshape(-1, 512))
            turned = np.rint(mapped).clip(0, 255).reshape(turned.shape)
        templates["descriptor"] = turned

    def fit(self, templates: Array, subjects: Array, classes: Array) -> Model:
        if not self._whitened:
            return {}
        return dict(
            zip(("mean", "projection", "rotation"), fit_whitening(templates["descriptor"], classes), strict=True)
        )

    def encode(self, templates: Array) -> Array:
        if not self._whitened:
            return templates["descriptor"]
        vectors = unit_rows(templates["descriptor"].astype(np.float32)) - self.model["mean"]
        for matrix in self._matrices:
            vectors = matrix.apply(vectors)
        return np.rint(unit_rows(vectors) * (VECTOR_DEVIATION * DIMENSIONS**0.5)).clip(-127, 127).astype(np.int8)

    def compare(self, probe: Array, entries: Array, found: Array) -> Array:
        if self._whitened:
            return _products(entries, np.array(probe)) / (DIMENSIONS * VECTOR_DEVIATION**2)
        return np.einsum("nd,d->n", entries.astype(np.float32), probe.astype(np.float32))

    @cached_property
    def _matrices(self) -> tuple[FixedMatrix, FixedMatrix]:
        return FixedMatrix(self.model["projection"]), FixedMatrix(self.model["rotation"])


def network_input(region: Region, settings: DescriptorSettings) -> Grey:
    image = square(region.pixels, settings.side)
    return cv2.createCLAHE(4, (4, 4)).apply(image) if settings.clahe else image


@kernel
def _products(vectors: Array, probe: Array) -> Array:
    """In integers, so that each is the same whatever else is listed."""
    products = np.empty(len(vectors), np.int32)
    for row in range(len(vectors)):
        total = np.int32(0)
        for at in range(len(probe)):
            total = np.int32(total + np.int32(vectors[row, at]) * np.int32(probe[at]))
        products[row] = total
    return products
