"""What is fitted on a gallery, and how it turns templates into the compact entries that are searched."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import cv2
import numpy as np
import safetensors.numpy

from veinray.kernels.arrays import Array, Grey, unit_rows
from veinray.kernels.matmul import FixedMatrix
from veinray.settings import Modality, Settings
from veinray.stages.codebook import assign_words, fit_codebook
from veinray.stages.whitening import DIMENSIONS, fit_whitening
from veinray.templates.layout import template_type
from veinray.templates.ridges import CELLS

VECTOR_DEVIATION = 32  # of a whitened vector's 8-bit coordinates, which then clip at four deviations
_CHUNK = 96  # templates encoded at once
_RIDGE_SURROUND = 2.5  # cells: a ridge counts by how far it stands out from those around it
_MEAN_MAP_PRIOR = 4  # subjects' worth of an empty map, so that a few subjects' own veins are not subtracted


def entry_type(settings: Settings) -> np.dtype:
    """One field for each stage of the cascade."""
    template = template_type(settings)
    words = template["centres"].shape[:1]
    return np.dtype(
        [
            ("vector", ("i1", (DIMENSIONS,)) if settings.descriptor.whitened else template["descriptor"]),
            ("pyramid", [("words", "u1", words), ("cells", "u1", words), ("distribution", template["distribution"])]),
            ("ridges", "i1", template["ridges"].shape),
        ]
    )


@dataclass(frozen=True)
class Encoder:
    settings: Settings
    codebook: Array
    mean: Array  # this and the next three are empty in a profile that does without them
    projection: Array
    rotation: Array
    mean_ridges: Array

    @staticmethod
    def with_codebook(templates: Array, settings: Settings) -> "Encoder":
        """The one part that is too coarse to remember a subject."""
        nothing = np.zeros(0, np.float32)
        codebook = fit_codebook(templates["histograms"], settings.superpixels)
        return Encoder(settings, codebook, nothing, nothing, nothing, nothing)

    def fitted(self, templates: Array, subjects: Array, classes: Array) -> "Encoder":
        """With the other parts. `subjects` and `classes` number each template's subject, and its instance too."""
        encoder = self
        if self.settings.descriptor.whitened:
            mean, projection, rotation = fit_whitening(templates["descriptor"], classes)
            encoder = replace(encoder, mean=mean, projection=projection, rotation=rotation)
        if self.settings.ridges:
            encoder = replace(encoder, mean_ridges=_mean_map(templates["ridges"], subjects))
        return encoder

    @cached_property
    def _matrices(self) -> tuple[FixedMatrix, FixedMatrix]:
        return FixedMatrix(self.projection), FixedMatrix(self.rotation)

    def encode(self, templates: Array) -> Array:
        entries = np.zeros(len(templates), entry_type(self.settings))
        for start in range(0, len(templates), _CHUNK):
            self._encode(templates[start : start + _CHUNK], entries[start : start + _CHUNK])
        return entries

    def _encode(self, templates: Array, entries: Array) -> None:
        if self.settings.descriptor.whitened:
            whitened = unit_rows(templates["descriptor"].astype(np.float32)) - self.mean
            for matrix in self._matrices:
                whitened = matrix.apply(whitened)
            entries["vector"] = np.rint(unit_rows(whitened) * (VECTOR_DEVIATION * DIMENSIONS**0.5)).clip(-127, 127)
        else:
            entries["vector"] = templates["descriptor"]
        pyramids, centres = entries["pyramid"], templates["centres"]
        pyramids["words"] = assign_words(templates["histograms"], self.codebook, self.settings.superpixels.rooted)
        pyramids["cells"] = centres[..., 0] & 0xF0 | centres[..., 1] >> 4
        pyramids["distribution"] = templates["distribution"]
        if self.settings.ridges:
            for entry, ridges in zip(entries["ridges"], templates["ridges"], strict=True):
                skin = (ridges > 0).astype(np.float32)
                unusual = (ridges - self.mean_ridges) * skin
                if self.settings.modality == Modality.FINGER:  # joints cross the whole finger, and everybody has them
                    unusual -= unusual.mean(0)
                unusual -= cv2.GaussianBlur(unusual, (13, 13), _RIDGE_SURROUND)
                entry[:] = np.rint(unusual * skin / 2).clip(-127, 127)

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({field.name: getattr(self, field.name) for field in fields(self)[1:]})

    @staticmethod
    def from_bytes(data: bytes, settings: Settings) -> "Encoder":
        return Encoder(settings, **safetensors.numpy.load(data))


def _mean_map(ridges: Grey, subjects: Array) -> Array:
    """What everybody has on this sensor: knuckles, joints, the rim. Each subject counts once."""
    _, members, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    weights = (1 / sizes[members]).astype(np.float32)
    total = np.einsum("n,nyxk->yxk", weights, ridges)
    seen = np.einsum("n,nyx->yx", weights, ridges[..., 0] > 0)[..., None]
    level = total.sum() / seen.sum() / total.shape[-1]
    # Few subjects give a noisy mean, so it is smoothed, and the more the fewer they are.
    blur = 0.3 + CELLS / 8 / len(sizes) ** 0.5
    return cv2.GaussianBlur(
        ((total + _MEAN_MAP_PRIOR * level) / (seen + _MEAN_MAP_PRIOR)).astype(np.float32), (0, 0), blur
    )
