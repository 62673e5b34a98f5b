"""Two finer ridge maps, for the best few candidates: small veins, and the skin's texture where a sensor shows it."""

from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey
from veinray.pictures import drawing
from veinray.regions.region import Region
from veinray.settings import Modality
from veinray.stages.mean_map import fit_mean_map
from veinray.stages.refinement import Tuning, refine
from veinray.stages.stage import Model, Prior, Stage, Step
from veinray.templates.network import Network
from veinray.templates.ridges import DIRECTIONS, OFF_SKIN, STRENGTHS, RidgeScale, pack, ridge_map

_PACKED = "two bits for each of 4 directions, lowest first, or 255 off the skin (default); empty (paper)."


class _FinerRidges(Stage):
    step = Step.REFINE
    since = 2
    scale: ClassVar[RidgeScale]
    surround: ClassVar[float]  # cells: a ridge counts by how far it stands out from those around it
    tuning: ClassVar[Tuning]

    @property
    def used(self) -> bool:
        return self.settings.fine

    @property
    def template_type(self) -> np.dtype:
        return np.dtype([(self.name, self.entry_type)])

    @property
    def entry_type(self) -> np.dtype:
        return np.dtype(("u1", (self.scale.cells,) * 2))

    @property
    def probe_type(self) -> np.dtype:
        return np.dtype(("i1", (*self.entry_type.shape, DIRECTIONS)))

    def extract(self, regions: Sequence[Region], network: Network, templates: Array) -> None:
        templates[self.name] = [pack(ridge_map(region.pixels, region.skin, self.scale)) for region in regions]

    def picture(self, region: Region, template: Array) -> Array:
        return drawing.rgb(drawing.veins(_unpacked(template[self.name])[0]))

    def half_turn(self, templates: Array) -> None:
        templates[self.name] = templates[self.name][:, ::-1, ::-1].copy()

    def fit(self, templates: Array, subjects: Array, classes: Array) -> Model:
        return {f"mean_{self.name}": fit_mean_map(templates[self.name], subjects, _unpacked)}

    def encode(self, templates: Array) -> Array:
        return templates[self.name]

    def probe(self, templates: Array) -> Array:
        """Entries stay packed, so the probe alone has the mean taken out, and is filtered for both."""
        probes = np.empty(len(templates), self.probe_type)
        for probe, packed in zip(probes, templates[self.name], strict=True):
            strengths, skin = _unpacked(packed)
            unusual = cv2.subtract(strengths, self.model[f"mean_{self.name}"], mask=skin.view(np.uint8))
            if self.settings.modality == Modality.FINGER:  # joints cross the whole finger, and everybody has them
                unusual -= unusual.mean(0)
            for _ in range(2):
                unusual -= cv2.GaussianBlur(unusual, (4 * round(self.surround) + 1,) * 2, self.surround)
            probe[:] = cv2.copyTo(cv2.addWeighted(unusual, 100, unusual, 0, 0, dtype=cv2.CV_8S), skin.view(np.uint8))
        return probes

    def compare(self, probe: Array, entries: Array, found: Array) -> Array:
        scores, found["pose"] = refine(probe, entries, found["pose"], self.tuning)
        return scores


class FineRidges(_FinerRidges):
    name = "fine_ridges"
    title = "Fine ridges"
    columns: ClassVar = {name: f"uint8, 48 by 48: {_PACKED}"}
    scale = RidgeScale(cells=48, sigma=1.7, elongation=1.8, softness=0.5)
    surround = 4
    tuning = Tuning(promising=0.12, own_say=0.4, shift_cost=0.06, step_cost=0.1, decay=0.75, chance=0.08, lead=0.14)

    @property
    def prior(self) -> Prior:
        return Prior(0.085, 0.024, (1.5, 1.1))


class Texture(_FinerRidges):
    name = "texture"
    title = "Texture"
    columns: ClassVar = {name: f"uint8, 96 by 96: {_PACKED}"}
    scale = RidgeScale(cells=96, sigma=1.4, elongation=1.6, softness=0.4)
    surround = 2.2
    tuning = Tuning(promising=0.06, own_say=0.4, shift_cost=0.02, step_cost=0.06, decay=0.8, chance=0.05, lead=0.1)

    @property
    def prior(self) -> Prior:
        """On a soft sensor it is mostly noise."""
        return Prior(0.04, 0.011, (0.45, 2.5))


def _unpacked(packed: Grey) -> tuple[Array, Array]:
    return STRENGTHS.take(packed, 0), packed != OFF_SKIN
