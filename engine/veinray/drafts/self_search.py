"""Searching a version of a gallery with its own samples."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from veinray.decision.calibration import Calibration
from veinray.decision.tail import KEPT, with_tail
from veinray.drafts.impostors import SEARCHES, impostor_scores
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks
from veinray.limits import MAX_TOP
from veinray.results import Candidate
from veinray.search.cascade import Cascade
from veinray.search.opening import open_shard, read_encoder
from veinray.search.shards import OneShard, Shards
from veinray.stages.catalogue import template_type
from veinray.stages.extraction import views_of
from veinray.store.folder import Folder
from veinray.store.segments import locate, read_segment, templates_of
from veinray.store.snapshot import Snapshot

_CHUNK = 128  # probes in memory at once


class SelfSearch:
    """The version need not be committed. Rows are numbered straight through its segments."""

    def __init__(self, folder: Folder, snapshot: Snapshot, shards: Shards | None = None) -> None:
        """Whole-gallery searches go to `shards` if they are given."""
        self._folder, self.snapshot, state = folder, snapshot, snapshot.state
        self.shard = open_shard(folder, snapshot, snapshot.segments)
        self.calibration, self.views = snapshot.model.calibration, state.settings.views
        self._cascade = Cascade(
            shards or OneShard(self.shard), state.settings, self.calibration, state.subjects, state.templates
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return read_encoder(self._folder, self.snapshot)

    def probes(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Some of these rows at a time, with their probes, in the order of the segments."""
        settings = self.snapshot.state.settings
        for segment, here, places in locate(self.snapshot.segments, rows):
            table = read_segment(self._folder, segment)
            for chunk in chunks(range(len(here)), _CHUNK):
                templates = templates_of(table.take(places[chunk]), template_type(settings))
                yield rows[here[chunk]], self._encoder.probes(views_of(templates, settings))

    def scores(self, probe: Array, rows: Array) -> Array:
        """The probe's score against each of these rows."""
        return self.calibration.fuse(self.shard.compare(probe, rows)["parts"]).reshape(len(probe), -1).max(0)

    def record_threshold(self, rate: float, samples: int) -> float:
        """The score that a stranger reaches with chance `rate` against so many samples."""
        return self.calibration.threshold(rate, samples * self.views)

    def gallery_threshold(self, rate: float) -> float:
        """Likewise against the whole gallery, for one of its own samples."""
        return self._own_tail.threshold(rate, self.snapshot.rows * self.views)

    def others(self, rows: Array, probes: Array, threshold: float, top: int = KEPT) -> list[Sequence[Candidate]]:
        """For each row, the other subjects that its probe matches, best first."""
        lists = self._cascade.search(probes, top, left_out=self.shard.owners[rows])
        strong = [found[self.calibration.fuse(found["parts"]) >= threshold] for found in lists]
        named: list[Sequence[Candidate]] = list(self._cascade.candidates(strong))
        if top < MAX_TOP and (full := [at for at, found in enumerate(strong) if len(found) == top]):
            for at, longer in zip(
                full, self.others(rows[full], probes[full], threshold, min(4 * top, MAX_TOP)), strict=True
            ):
                named[at] = longer
        return named

    @cached_property
    def _own_tail(self) -> Calibration:
        """Samples that the model was fitted on score lower against each other than probes do, alike or not."""
        state, owners = self.snapshot.state, self.shard.owners
        if 2 * self.snapshot.model.fitted_on < state.templates:
            return self.calibration
        found, rows = [], np.argsort(owners, kind="stable")[:: -(-state.templates // SEARCHES)]
        for own, probes in self.probes(rows):
            found += impostor_scores(self._cascade, probes[:, :1], owners[own])
        return with_tail(self.calibration, found, state.templates, state.subjects, state.settings)
