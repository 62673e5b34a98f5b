"""A stage is one way of comparing two samples. It owns its part of a template, of a cache entry and of a score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar

import numpy as np

from veinray.kernels.arrays import Array
from veinray.regions.region import Region
from veinray.settings import Settings
from veinray.templates.network import Network

Model = dict[str, Array]  # what is fitted on a gallery. The names are shared by all stages, and stored.

# What stages find out about a pair of samples, besides their scores.
FOUND = [
    ("pose", "f4", (2, 3)),  # from the entry's x and y to the probe's, in sides of the region from its centre
    ("chance", "f4"),  # how well their ridges correlate at wrong poses: high if both are striped or smeared alike
    ("blur", "f4"),  # of the sharper of the two, as `alignment.blur` measures it
]


class Step(Enum):
    """When in a search a stage runs. Each step sees fewer templates than the one before."""

    SHORTLIST = auto()  # hundreds
    ALIGN = auto()  # about a hundred
    REFINE = auto()  # the best few subjects


ALL_STEPS = tuple(Step)


@dataclass(frozen=True)
class Prior:
    """What is assumed of a stage's scores until a gallery is large enough to measure them."""

    mean: float  # of impostors
    deviation: float
    weights: tuple[float, float]  # in the fused score, once standardised: for a soft sensor, and for a sharp one
    pruning: float = 0  # likewise, when choosing what to align


@dataclass(frozen=True)
class Stage(ABC):
    """Templates, entries and probes are arrays with named fields. A stage reads and writes only its own."""

    name: ClassVar[str]  # of its field in entries, probes and scores
    title: ClassVar[str]  # of its picture
    step: ClassVar[Step]
    columns: ClassVar[dict[str, str]]  # its fields in a template, each with its description in the format
    since: ClassVar[int] = 1  # the first extractor whose galleries have those columns
    appearance: ClassVar[bool] = False  # it scores two strangers high if their images are poor alike
    personal: ClassVar[bool] = True  # its model remembers the subjects that it was fitted on

    settings: Settings
    model: Model = field(default_factory=dict)  # needed by `encode` and `probe` only

    @property
    def used(self) -> bool:
        return True

    @property
    @abstractmethod
    def template_type(self) -> np.dtype:
        """With a field for each of `columns`."""

    @property
    @abstractmethod
    def entry_type(self) -> np.dtype:
        """What a cache holds for each template. Its size is a multiple of 4 bytes."""

    @property
    def probe_type(self) -> np.dtype:
        return self.entry_type

    @property
    @abstractmethod
    def prior(self) -> Prior: ...

    @abstractmethod
    def extract(self, regions: Sequence[Region], network: Network, templates: Array) -> None:
        """Fill in its fields of a template for each region."""

    @abstractmethod
    def picture(self, region: Region, template: Array) -> Array:
        """What it makes of a region, in RGB, for `explain`."""

    @abstractmethod
    def half_turn(self, templates: Array) -> None:
        """Change its fields to about what the region would give if it were turned half round."""

    @abstractmethod
    def fit(self, templates: Array, subjects: Array, classes: Array) -> Model:
        """`subjects` and `classes` number each template's subject, and its instance too."""

    @abstractmethod
    def encode(self, templates: Array) -> Array:
        """An entry for each template."""

    def probe(self, templates: Array) -> Array:
        """Each template in the form that is compared with entries."""
        return self.encode(templates)

    @abstractmethod
    def compare(self, probe: Array, entries: Array, found: Array) -> Array:
        """A similarity for each entry, which depends on no other entry. It may read and write each one's `FOUND`."""
