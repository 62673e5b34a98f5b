"""SPF's superpixel features, compared by the weighted spatial pyramid kernel."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from veinray.kernels.arrays import Array
from veinray.pictures import drawing
from veinray.regions.region import Region
from veinray.settings import Modality
from veinray.stages.codebook import assign_words, fit_codebook
from veinray.stages.stage import Model, Prior, Stage, Step
from veinray.stages.wspm import wspm
from veinray.templates.lbp import half_turned_bins
from veinray.templates.network import Network
from veinray.templates.slic import slic
from veinray.templates.spf import DISTRIBUTION_GRID, equalise, superpixel_features

# Superpixels say little on the back of a hand, whose outline they mostly see.
_PRIORS = {
    Modality.DORSAL: Prior(0.3, 0.06, (0.05, 0.05), pruning=0.1),
    Modality.PALM: Prior(0.22, 0.03, (0.15, 0.15), pruning=0.4),
    Modality.FINGER: Prior(0.25, 0.04, (0.1, 0.1), pruning=0.3),
}
# In the paper WSPM decides alone, and it varies so much among sensors that a tiny gallery must ask for a high score.
_PAPER = Prior(0.5, 0.06, (1, 1))


class Superpixels(Stage):
    name = "superpixels"
    title = "Superpixels"
    step = Step.SHORTLIST
    columns: ClassVar = {
        "histograms": "uint8 LBP counts: 256 superpixels by 59 bins (default) or 16 (paper).",
        "centres": "uint8, 256 superpixels by (y, x), in 256ths of the region's side.",
        "distribution": "float32, 4 by 4: the superpixel distribution feature.",
    }
    appearance = True
    personal = False

    @property
    def template_type(self) -> np.dtype:
        count, bins = self.settings.superpixels.grid**2, self.settings.superpixels.bins
        return np.dtype(
            [
                ("histograms", "u1", (count, bins)),
                ("centres", "u1", (count, 2)),
                ("distribution", "<f4", (DISTRIBUTION_GRID**2,)),
            ]
        )

    @property
    def entry_type(self) -> np.dtype:
        count, distribution = self.settings.superpixels.grid**2, self.template_type["distribution"]
        return np.dtype([("words", "u1", (count,)), ("cells", "u1", (count,)), ("distribution", distribution)])

    @property
    def prior(self) -> Prior:
        return _PRIORS[self.settings.modality] if self.settings.ridges else _PAPER

    def extract(self, regions: Sequence[Region], network: Network, templates: Array) -> None:
        for template, region in zip(templates, regions, strict=True):
            features = superpixel_features(region.standard, self.settings.superpixels)
            template["histograms"], template["centres"], template["distribution"] = features

    def picture(self, region: Region, template: Array) -> Array:
        settings = self.settings.superpixels
        even = equalise(region.standard, settings)
        return drawing.bordered(even, slic(even, settings.grid, settings.compactness, settings.rounds))

    def half_turn(self, templates: Array) -> None:
        templates["histograms"] = templates["histograms"][..., half_turned_bins(self.settings.superpixels.radius)]
        templates["centres"] = 255 - templates["centres"]
        templates["distribution"] = templates["distribution"][:, ::-1].copy()

    def fit(self, templates: Array, subjects: Array, classes: Array) -> Model:
        return {"codebook": fit_codebook(templates["histograms"], self.settings.superpixels)}

    def encode(self, templates: Array) -> Array:
        pyramids, centres = np.empty(len(templates), self.entry_type), templates["centres"]
        pyramids["words"] = assign_words(
            templates["histograms"], self.model["codebook"], self.settings.superpixels.rooted
        )
        pyramids["cells"] = centres[..., 0] & 0xF0 | centres[..., 1] >> 4
        pyramids["distribution"] = templates["distribution"]
        return pyramids

    def compare(self, probe: Array, entries: Array, found: Array) -> Array:
        return wspm(probe, entries, self.settings.superpixels)
