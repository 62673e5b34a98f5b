"""What is fitted on a gallery, and how it turns templates into cache entries and into probes."""

from collections.abc import Callable
from itertools import product

import numpy as np
import safetensors.numpy

from veinray.kernels.arrays import Array
from veinray.kernels.threads import together
from veinray.settings import Settings
from veinray.stages.catalogue import entry_type, probe_type, stages_of
from veinray.stages.stage import Model, Stage

_CHUNK = 96  # templates converted at once, so that they stay in the processor's cache


class Encoder:
    def __init__(self, settings: Settings, model: Model | None = None) -> None:
        self.settings, self.model = settings, model or {}
        self.stages = stages_of(settings, self.model)

    def fitted(self, templates: Array, subjects: Array, classes: Array) -> "Encoder":
        """Fitted on these. The parts of an earlier fit that are too coarse to remember a subject are kept."""
        model = dict(self.model)
        for stage in self.stages:
            if stage.personal or not self.model:
                model |= stage.fit(templates, subjects, classes)
        return Encoder(self.settings, model)

    def encode(self, templates: Array) -> Array:
        return self._convert(templates, entry_type(self.settings), lambda stage, chunk: stage.encode(chunk))

    def probes(self, views: Array) -> Array:
        """From (n, views) templates to (n, views) probes."""
        probes = self._convert(views.reshape(-1), probe_type(self.settings), lambda stage, chunk: stage.probe(chunk))
        return probes.reshape(views.shape)

    def _convert(self, templates: Array, kind: np.dtype, convert: Callable[[Stage, Array], Array]) -> Array:
        converted = np.empty(len(templates), kind)

        def fill(stage: Stage, start: int = 0) -> None:
            converted[stage.name][start : start + _CHUNK] = convert(stage, templates[start : start + _CHUNK])

        if len(templates) == self.settings.views:  # somebody is waiting for one search
            together(fill, self.stages)
        else:
            for start, stage in product(range(0, len(templates), _CHUNK), self.stages):
                fill(stage, start)
        return converted

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.model)

    @staticmethod
    def from_bytes(data: bytes, settings: Settings) -> "Encoder":
        return Encoder(settings, safetensors.numpy.load(data))
