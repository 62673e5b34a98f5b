"""The coarse ridge map, whose alignment finds the pose of one sample on another."""

from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.pictures import drawing
from veinray.regions.region import Region
from veinray.settings import Modality
from veinray.stages.alignment import PoseRange, align, blur
from veinray.stages.mean_map import fit_mean_map
from veinray.stages.stage import Model, Prior, Stage, Step
from veinray.templates.network import Network
from veinray.templates.ridges import COARSE, DIRECTIONS, ridge_map

_SHAPE = (COARSE.cells, COARSE.cells, DIRECTIONS)
_SURROUND = 2.5  # cells: a ridge counts by how far it stands out from those around it
_FINGER_ASPECT = 2.2  # a finger's length over its width, before it was squeezed into a square
_ROLL = 9  # cells: 35 degrees round an unwrapped finger
_TILT = 0.08  # the shear, and the squeeze, of a hand that is not square to the camera
_IMPOSTORS = {Modality.DORSAL: (0.25, 0.045), Modality.PALM: (0.19, 0.034), Modality.FINGER: (0.22, 0.045)}


class Ridges(Stage):
    name = "ridges"
    title = "Ridge map"
    step = Step.ALIGN
    columns: ClassVar = {"ridges": "uint8, 32 by 32 by 4 directions, 0 off the skin (default); empty (paper)."}

    @property
    def used(self) -> bool:
        return self.settings.ridges

    @property
    def template_type(self) -> np.dtype:
        return np.dtype([("ridges", "u1", _SHAPE)])

    @property
    def entry_type(self) -> np.dtype:
        return np.dtype(("i1", _SHAPE))

    @property
    def prior(self) -> Prior:
        return Prior(*_IMPOSTORS[self.settings.modality], (1, 1))

    @property
    def pose_range(self) -> PoseRange:
        if self.settings.modality == Modality.FINGER:
            return PoseRange(_FINGER_ASPECT, down=_ROLL) if self.settings.unwrapped else PoseRange(_FINGER_ASPECT)
        return PoseRange(tilt=_TILT if self.settings.fine else 0)

    def extract(self, regions: Sequence[Region], network: Network, templates: Array) -> None:
        templates["ridges"] = [ridge_map(region.pixels, region.skin) for region in regions]

    def picture(self, region: Region, template: Array) -> Array:
        return drawing.rgb(drawing.veins(template["ridges"]))

    def half_turn(self, templates: Array) -> None:
        templates["ridges"] = templates["ridges"][:, ::-1, ::-1].copy()

    def fit(self, templates: Array, subjects: Array, classes: Array) -> Model:
        return {"mean_ridges": fit_mean_map(templates["ridges"], subjects, lambda ridges: (ridges, ridges[..., 0] > 0))}

    def encode(self, templates: Array) -> Array:
        entries = np.empty(len(templates), self.entry_type)
        for entry, ridges in zip(entries, templates["ridges"], strict=True):
            skin = (ridges > 0).astype(np.float32)
            unusual = (ridges - self.model["mean_ridges"]) * skin
            if self.settings.modality == Modality.FINGER:  # joints cross the whole finger, and everybody has them
                unusual -= unusual.mean(0)
            unusual -= cv2.GaussianBlur(unusual, (13, 13), _SURROUND)
            entry[:] = np.rint(unusual * skin / 2).clip(-127, 127)
        return entries

    def compare(self, probe: Array, entries: Array, found: Array) -> Array:
        scores, found["pose"], found["chance"] = align(probe, entries, self.pose_range)
        found["blur"] = np.minimum(blur(np.array(probe[None])), blur(np.ascontiguousarray(entries)))
        return scores
