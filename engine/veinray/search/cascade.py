"""The search: shortlist by descriptor, prune by descriptor and superpixels, align the survivors' ridges, fuse.

Candidates from all shards are merged after each stage, so any sharding gives the answer that one shard gives.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from veinray.decision.calibration import Calibration
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.results import Candidate, Parts
from veinray.search.shard import SCORED, Shard, best_by_owner, nearest
from veinray.search.shards import Arguments, Method, Shards
from veinray.settings import Settings

_FULLY_SCORED = 10  # subjects at the least, so that a shorter list is the start of a longer one
_ALIGNED_EACH = 2  # samples of one subject at first, so that one with many cannot crowd the others out
_PAPER_SHORTLIST = 50


@dataclass(frozen=True)
class Cascade:
    shards: Shards
    settings: Settings
    calibration: Calibration
    subjects: int
    templates: int

    def search(self, probes: Array, top: int, exhaustive: bool = False, left_out: Array | None = None) -> list[Array]:
        """For each probe's entry, the best template of each of the `top` best subjects, best first."""

        def run(places: list[int]) -> list[Array]:
            return self._search(probes[places], top, exhaustive, None if left_out is None else left_out[places])

        size = min(32, -(-len(probes) // cores())) or 1
        return list(
            chain.from_iterable(ordered_map(run, chunks(range(len(probes)), size), cores() if len(probes) > 1 else 0))
        )

    def against(self, probes: Array, owner: Array) -> list[Array]:
        """For each probe, all templates of one subject, given as an array of its one key."""
        return self._merged(Shard.complete, probes, [owner] * len(probes), [np.empty(0, SCORED)] * len(probes))

    def rank(self, scored: Array) -> Array:
        return best_by_owner(scored, self.calibration.fuse(scored["parts"]))

    def candidates(self, lists: list[Array], samples_each: float | None = None) -> list[list[Candidate]]:
        """Lists of templates with their labels. False-match rates are for a subject with that many samples."""
        scored = np.concatenate([np.empty(0, SCORED), *lists])
        labels = sorted(chain.from_iterable(self.shards.each(Shard.describe, scored)))
        scores, parts = self.calibration.fuse(scored["parts"]).tolist(), scored["parts"].astype(float).round(4).tolist()
        samples = samples_each or self.templates / self.subjects
        named = (
            Candidate(
                subject,
                round(score, 3),
                float(f"{self.calibration.false_match_rate(score, samples):.2g}"),
                instance,
                sample,
                Parts(descriptor, superpixels, ridges if self.settings.ridges else None),
            )
            for (_, subject, instance, sample), score, (descriptor, superpixels, ridges) in zip(
                labels, scores, parts, strict=True
            )
        )
        return [[next(named) for _ in range(len(templates))] for templates in lists]

    def lengths(self, top: int) -> tuple[int, int]:
        """How many templates are shortlisted, and how many of those aligned. A mate sinks slowly as a gallery grows."""
        growth = max(self.templates / 10_000, 1)
        shortlist = min(round(256 * growth**0.25), 1000) if self.settings.ridges else _PAPER_SHORTLIST
        enough = top * -(-self.templates // self.subjects)
        return max(shortlist, 2 * enough), max(min(round(80 * growth**0.1), 160), _ALIGNED_EACH * top)

    def _search(self, probes: Array, top: int, exhaustive: bool, left_out: Array | None) -> list[Array]:
        full = max(top, _FULLY_SCORED)
        if exhaustive:
            return [
                self.rank(found)[:top]
                for found in self._merged(Shard.everything, probes, self.calibration, top, left_out)
            ]
        length, aligned = self.lengths(full)
        survivors = []
        for found in self._merged(Shard.shortlist, probes, length, left_out):
            shortlist = nearest(found, length)
            promise = (shortlist["parts"][:, :2] * self.calibration.pruning).sum(1)
            survivors.append(best_by_owner(shortlist, promise, _ALIGNED_EACH)[:aligned])
        done = self._merged(Shard.align, probes, survivors)
        # A listed subject's score is that of its best sample, including samples that the earlier stages dropped.
        rest = self._merged(Shard.complete, probes, [self.rank(scored)["owner"][:full] for scored in done], done)
        return [self.rank(np.concatenate(both))[:top] for both in zip(done, rest, strict=True)]

    def _merged(
        self, method: Method[Arguments, list[Array]], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Array]:
        return [np.concatenate(parts) for parts in zip(*self.shards.each(method, *args, **kwargs), strict=True)]
