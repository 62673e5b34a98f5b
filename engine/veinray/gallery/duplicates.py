"""Finding one person under two IDs."""

from collections.abc import Callable

import numpy as np

from veinray.drafts.context import Context
from veinray.drafts.self_search import SelfSearch
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.kernels.arrays import Array
from veinray.results import Candidate, Duplicate

Member = tuple[str, str]  # of a pair: a subject, and its sample in hexadecimal
Arrangement = Callable[[Member, Candidate], tuple[Member, Member] | None]  # a match as a and b, or None to omit it


def dedupe(context: Context, searcher: Searcher, false_pairs: float) -> list[Duplicate]:
    def by_id(own: Member, other: Candidate) -> tuple[Member, Member]:
        theirs = other.subject, other.sample
        return min(own, theirs), max(own, theirs)

    def run(version: OpenVersion) -> list[Duplicate]:
        search = SelfSearch(context.store.folder, version.snapshot, version.cascade.shards)
        return find_pairs(context, search, np.arange(version.snapshot.rows), false_pairs, by_id)

    return searcher.run(run, lambda snapshot: [])


def find_pairs(
    context: Context, search: SelfSearch, rows: Array, false_pairs: float, arranged: Arrangement
) -> list[Duplicate]:
    """Search with these rows, and give each pair of subjects once, best first."""
    snapshot = search.snapshot
    labels = context.store.labels.all(snapshot.segments)
    threshold = search.gallery_threshold(min(false_pairs / len(labels), 0.5))
    best: dict[tuple[str, str], tuple[float, str, str]] = {}
    with context.runtime.progress("Comparing", len(rows)) as advance:
        for part, probes in search.probes(rows):
            for row, others in zip(part.tolist(), search.others(part, probes, threshold), strict=True):
                for other in others:
                    if sides := arranged((labels["subject"][row].as_py(), labels["sample"][row].as_py().hex()), other):
                        (a, sample_a), (b, sample_b) = sides
                        best[a, b] = max((other.score, sample_a, sample_b), best.get((a, b), (-np.inf, "", "")))
            advance(len(part))
    samples = {bytes.fromhex(sample) for _, *pair in best.values() for sample in pair}
    found = context.store.labels.find(snapshot.segments, sample=samples).to_pylist()
    paths = {row["sample"].hex(): row["path"] for row in found}
    pairs = [Duplicate(a, b, score, x, y, paths[x], paths[y]) for (a, b), (score, x, y) in best.items()]
    return sorted(pairs, key=lambda pair: (-pair.score, pair.subject_a, pair.subject_b))
