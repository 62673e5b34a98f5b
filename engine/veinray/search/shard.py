"""One part of a gallery, and each step of the cascade over it. `probes` are (n, views), with a list for each."""

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.decision.calibration import Calibration
from veinray.index.cache import Entries, SegmentCache
from veinray.index.shortlist import EXACT_UP_TO, Nearest, Shortlister
from veinray.kernels.arrays import Array
from veinray.kernels.threads import cores, together
from veinray.search.comparison import SCORED, among, best_by_owner, joined, nearest, pairings, picked, run_stages
from veinray.settings import Settings
from veinray.stages.catalogue import entry_type, stages_of
from veinray.stages.descriptor import Descriptor
from veinray.stages.stage import ALL_STEPS, Stage, Step

_CHUNK = 2048
_SUBSET_ROWS_KEPT = 200_000  # of remembered subsets. A small one has an index of its own, at 0.8 KB a row.
_WORTH_A_THREAD = {Step.SHORTLIST: 1000, Step.ALIGN: 25, Step.REFINE: 4}  # comparisons: half a millisecond
_UP_TO_ALIGNMENT = (Step.SHORTLIST, Step.ALIGN)


class Subset(Hashable, Protocol):
    """Some of a gallery's subjects. It is sent to every shard with every search, so it is a rule and not a list."""

    def owners(self) -> Array:
        """Their keys. A shard asks once, and remembers the answer."""


class Shard:
    def __init__(
        self, caches: Sequence[SegmentCache], settings: Settings, number: int = 0, device: str = "cpu"
    ) -> None:
        self.entries = Entries(caches, entry_type(settings))
        self.owners = np.concatenate([cache.owners for cache in caches])
        self._stages, self._number = stages_of(settings), number
        self._shortlister = Shortlister(self.entries, device)
        self._subsets: dict[Subset, tuple[Array, Nearest]] = {}

    @cached_property
    def _by_owner(self) -> tuple[Array, Array]:
        order = np.argsort(self.owners)
        return self.owners[order], order

    def rows_of(self, owners: Array) -> Array:
        keys, order = self._by_owner
        spans = zip(keys.searchsorted(owners), keys.searchsorted(owners, "right"), strict=True)
        return np.sort(np.concatenate([order[:0], *(order[start:end] for start, end in spans)]))

    def count(self, owner: Array) -> int:
        return len(self.rows_of(owner))

    def size(self, subset: Subset) -> int:
        return len(self._within(subset)[0])

    def shortlist(
        self, probes: Array, length: int, left_out: Array | None, subset: Subset | None = None
    ) -> list[Array]:
        """The `length` pairs of view and template with the nearest descriptors. `left_out` is an owner a probe."""
        own = 0 if left_out is None else max(self.count(left_out[at : at + 1]) for at in range(len(probes)))
        vectors = probes[Descriptor.name]
        each = -(-length // probes.shape[1])
        index = self._shortlister.among_all if subset is None else self._within(subset)[1]
        found = iter(index(vectors.reshape(-1, vectors.shape[-1]), each + own))
        lists, (descriptor, *others) = [], (stage for stage in self._stages if stage.step == Step.SHORTLIST)
        for at, probe in enumerate(probes):
            views = []
            for view in range(len(probe)):
                rows = np.sort(next(found))
                views.append(self._pairings(rows if left_out is None else rows[self.owners[rows] != left_out[at]], 1))
                views[-1]["view"] = view
            scored = self._shared([descriptor], probe, joined(views), len(probes) == 1)
            lists.append(self._shared(others, probe, nearest(scored, length, len(probe)), len(probes) == 1))
        return lists

    def advance(self, probes: Array, lists: list[Array], step: Step) -> list[Array]:
        """Those of the listed comparisons that are here, taken through one more step."""
        stages, alone = [stage for stage in self._stages if stage.step == step], len(probes) == 1
        return [self._shared(stages, probe, self._own(own), alone) for probe, own in zip(probes, lists, strict=True)]

    def complete(self, probes: Array, owners: list[Array], done: list[Array]) -> list[Array]:
        """Every comparison with these owners' templates, other than those done, up to the alignment."""
        lists = []
        for probe, keys, scored in zip(probes, owners, map(self._own, done), strict=True):
            wanted = self._pairings(self.rows_of(keys), len(probe))
            new = ~among(*(pairs["row"] * len(probe) + pairs["view"] for pairs in (wanted, scored)))
            lists.append(self._run(_UP_TO_ALIGNMENT, probe, picked(wanted, new)))
        return lists

    def everything(
        self, probes: Array, calibration: Calibration, keep: int, left_out: Array | None, subset: Subset | None
    ) -> list[Array]:
        """The best comparison of each of the `keep` best owners, up to the alignment, with no shortlist."""
        lists, searched = [], np.arange(len(self.entries)) if subset is None else self._within(subset)[0]
        for at, probe in enumerate(probes):
            best = np.empty(0, SCORED)
            rows = searched if left_out is None else searched[self.owners[searched] != left_out[at]]
            for start in range(0, len(rows), _CHUNK):
                scored = joined([best, self.compare(probe, rows[start : start + _CHUNK], _UP_TO_ALIGNMENT)])
                best = best_by_owner(scored, calibration.fuse(scored["parts"]))[:keep]
            lists.append(best)
        return lists

    def describe(self, scored: Array) -> list[tuple[int, str, str | None, str]]:
        """For each listed template that is here: its place in the list, its subject, its instance and its sample."""
        places = np.flatnonzero(scored["shard"] == self._number)
        described = []
        for place, home, row in zip(places.tolist(), *self.entries.locate(scored["row"][places]), strict=True):
            subject, instance, sample = (
                column[int(row)].as_py() for column in self.entries.caches[home].labels.columns
            )
            described.append((place, subject, instance, sample.hex()))
        return described

    def fetch(self, stage: str, scored: Array) -> Array:
        """A stage's entries for the listed templates that are here."""
        return self.entries.fetch(stage, self._own(scored)["row"])

    def compare(self, probe: Array, rows: Array, steps: Collection[Step] = ALL_STEPS) -> Array:
        """Each view of one probe against each of these rows."""
        return self._run(steps, probe, self._pairings(rows, len(probe)))

    def _within(self, subset: Subset) -> tuple[Array, Nearest]:
        if not (found := self._subsets.get(subset)):
            rows = np.flatnonzero(pc.is_in(self.owners, pa.array(subset.owners())))
            found = rows, self._shortlister.among(rows)
            newest = [(subset, found), *self._subsets.items()]
            sizes = np.cumsum([min(len(rows) + 100, EXACT_UP_TO) for _, (rows, _) in newest])
            self._subsets = dict(newest[: sizes.searchsorted(_SUBSET_ROWS_KEPT, "right")])
        return found

    def _pairings(self, rows: Array, views: int) -> Array:
        scored = pairings(rows, views)
        scored["shard"], scored["owner"] = self._number, self.owners[scored["row"]]
        return scored

    def _run(self, steps: Collection[Step], probe: Array, scored: Array) -> Array:
        return run_stages(self._stages, steps, probe, scored, self.entries.fetch)

    def _shared(self, stages: Sequence[Stage], probe: Array, scored: Array, alone: bool) -> Array:
        """Run some stages of one step. A probe that is `alone` has the other cores too."""
        threads = min(cores(), len(scored) // _WORTH_A_THREAD[stages[0].step]) if alone and stages else 1
        run = partial(run_stages, stages, ALL_STEPS, probe, fetch=self.entries.fetch)
        return joined(together(run, np.array_split(scored, threads))) if threads > 1 else run(scored)

    def _own(self, scored: Array) -> Array:
        return picked(scored, scored["shard"] == self._number)
