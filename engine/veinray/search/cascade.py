"""The search: shortlist by descriptor, prune by descriptor and superpixels, align the ridges, and refine the best.

Candidates from all shards are merged after each step, so the sharding changes no score. `probes` are (n, views).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from veinray.decision.calibration import DEFAULT_FPIR, Calibration
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.results import Candidate
from veinray.search.comparison import SCORED, among, best_by_owner, first_by_owner, joined, nearest, picked
from veinray.search.shard import Shard, Subset
from veinray.search.shards import Arguments, Method, Shards
from veinray.settings import Settings
from veinray.stages.stage import Step

FINALISTS = 10  # subjects at the least, so that a shorter list is the start of a longer one
_EXHAUSTIVE_FINALISTS = 200
_SAMPLES_EACH = 2  # of one subject that go on to the next step, so that one with many cannot crowd the others out
_WORTH_A_SECOND = 2.3  # the score after alignment from which a subject's second best sample is refined too
_PAPER_SHORTLIST = 50
# A change of posture can sink a mate's descriptor below a short list, while its superpixels and ridges still match.
_DEEPER_SHARE, _MOST_DEEPER = 0.01, 20_000  # of the templates: about as far down as the weakest real mates were
_DEEPER_AT_ONCE = 8  # probes, whose lists take up to 3 MB each on each shard


@dataclass(frozen=True)
class Lengths:
    shortlisted: int  # comparisons
    aligned: int  # of those
    finalists: int  # subjects that get a full score
    second: "Lengths | None" = None  # of another search, if this one matches nobody


@dataclass(frozen=True)
class Cascade:
    shards: Shards
    settings: Settings
    calibration: Calibration
    subjects: int
    templates: int
    subset: Subset | None = None

    def within(self, subset: Subset, subjects: int) -> "Cascade":
        """For searching these subjects alone, of whom there is at least one, as if they were the whole gallery."""
        return replace(self, subset=subset, subjects=subjects, templates=sum(self.shards.each(Shard.size, subset)))

    def search(self, probes: Array, top: int, exhaustive: bool = False, left_out: Array | None = None) -> list[Array]:
        """For each probe, the best comparison with each of the `top` best subjects, best first."""
        lengths = self.lengths(top)

        def once(places: list[int], lengths: Lengths) -> list[Array]:
            own, others = probes[places], None if left_out is None else left_out[places]
            finalists = max(lengths.finalists, _EXHAUSTIVE_FINALISTS) if exhaustive else lengths.finalists
            if exhaustive:
                aligned = self._merged(Shard.everything, own, self.calibration, finalists, others, self.subset)
            else:
                aligned = self._aligned(own, lengths, others)
            return self._finish(own, [self.rank(scored)["owner"][:finalists] for scored in aligned], aligned)

        def run(places: list[int]) -> list[Array]:
            lists = once(places, lengths)
            if lengths.second and not exhaustive:
                unmatched = [at for at, found in enumerate(lists) if not self._has_a_match(found)]
                for part in chunks(unmatched, _DEEPER_AT_ONCE):
                    again = once([places[at] for at in part], lengths.second)
                    for at, found in zip(part, again, strict=True):
                        lists[at] = self.rank(joined([lists[at], found]))
            return [found[:top] for found in lists]

        return _in_threads(run, len(probes))

    def against(self, probes: Array, owners: list[Array]) -> list[Array]:
        """For each probe, the best comparison with each of its listed subjects that the gallery has, best first."""

        def run(places: list[int]) -> list[Array]:
            return self._finish(probes[places], [owners[at] for at in places], [np.empty(0, SCORED)] * len(places))

        return _in_threads(run, len(probes))

    def rank(self, scored: Array) -> Array:
        return best_by_owner(scored, self.calibration.fuse(scored["parts"]))

    def candidates(self, lists: list[Array], samples_each: float | None = None) -> list[list[Candidate]]:
        """Lists of comparisons with their labels. False-match rates are for a subject with that many samples."""
        scored = joined(lists)
        labels = [label[1:] for label in sorted(chain.from_iterable(self.shards.each(Shard.describe, scored)))]
        named = iter(
            self.calibration.candidates(labels, scored["parts"], samples_each or self.templates / self.subjects)
        )
        return [[next(named) for _ in range(len(comparisons))] for comparisons in lists]

    def lengths(self, top: int) -> Lengths:
        """They grow with the gallery, since a mate sinks slowly among more impostors. In a large one most mates are
        still near the top, so a search as short as a small gallery's comes first."""
        grown = self._lengths(top, max(self.templates / 10_000, 1))
        deeper = self.settings.views * min(round(_DEEPER_SHARE * self.templates), _MOST_DEEPER)
        if not self.settings.ridges or deeper < 2 * grown.shortlisted:
            return grown
        return replace(self._lengths(top, 1), second=replace(grown, shortlisted=deeper))

    def _lengths(self, top: int, growth: float) -> Lengths:
        top, views = max(top, FINALISTS), self.settings.views
        shortlist = min(round(256 * growth**0.25), 1000) if self.settings.ridges else _PAPER_SHORTLIST
        enough = top * -(-self.templates // self.subjects)
        aligned = max(min(round(self.settings.reliance.aligned * growth**0.1), 160), _SAMPLES_EACH * top)
        finalists = max(min(round(FINALISTS * growth**0.05), 20), top)
        return Lengths(views * max(shortlist, 2 * enough), views * aligned, finalists)

    def _has_a_match(self, ranked: Array) -> bool:
        """At the default rate, so that the rate asked for does not change the candidates."""
        threshold = self.calibration.threshold(DEFAULT_FPIR, self.templates * self.settings.views)
        return bool((self.calibration.fuse(ranked["parts"][:1]) >= threshold).any())

    def _aligned(self, probes: Array, lengths: Lengths, left_out: Array | None) -> list[Array]:
        survivors = []
        for found in self._merged(Shard.shortlist, probes, lengths.shortlisted, left_out, self.subset):
            shortlist = nearest(found, lengths.shortlisted, probes.shape[1])
            promise = self.calibration.promise(shortlist["parts"])
            survivors.append(first_by_owner(shortlist, promise, _SAMPLES_EACH * probes.shape[1], lengths.aligned))
        return self._merged(Shard.advance, probes, survivors, Step.ALIGN)

    def _finish(self, probes: Array, owners: list[Array], aligned: list[Array]) -> list[Array]:
        """A subject's score takes in the samples that the earlier steps dropped, so it is the same in any search."""
        best = []
        for keys, *both in zip(owners, aligned, self._merged(Shard.complete, probes, owners, aligned), strict=True):
            scored = joined(both)
            scored = picked(scored, among(scored["owner"], keys))
            scores = self.calibration.fuse(scored["parts"])
            best.append(best_by_owner(scored, scores, np.where(scores >= _WORTH_A_SECOND, _SAMPLES_EACH, 1)))
        if self.settings.fine:
            best = self._merged(Shard.advance, probes, best, Step.REFINE)
        return list(map(self.rank, best))

    def _merged(
        self, method: Method[Arguments, list[Array]], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Array]:
        return [joined(parts) for parts in zip(*self.shards.each(method, *args, **kwargs), strict=True)]


def _in_threads(run: Callable[[list[int]], list[Array]], count: int) -> list[Array]:
    batches = chunks(range(count), min(32, -(-count // cores())) or 1)
    return list(chain.from_iterable(ordered_map(run, batches, cores() if count > 1 else 0)))
