"""Finding samples that do not belong with the rest of their record."""

import numpy as np

from veinray.decision.duplicates import ON_ENTRY_FPIR, UNLIKE_FMR, outsiders
from veinray.drafts.context import Context
from veinray.drafts.self_search import SelfSearch
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.kernels.arrays import Array
from veinray.kernels.threads import cores, ordered_map
from veinray.results import Stray

_MOST_COMPARED = 32  # of a record's samples, the oldest, that each of its samples is compared with


def find_strays(context: Context, searcher: Searcher) -> list[Stray]:
    def run(version: OpenVersion) -> list[Stray]:
        labels = context.store.labels.all(version.snapshot.segments)
        search = SelfSearch(context.store.folder, version.snapshot, version.cascade.shards)
        numbered = labels.append_column("row", [np.arange(len(labels))])
        oldest_first = numbered.sort_by([("extracted_at", "ascending"), ("sample", "ascending")])
        grouped = oldest_first.group_by(["subject", "instance"], use_threads=False).aggregate([("row", "list")])
        records = [np.array(rows) for rows in grouped["row_list"].to_pylist() if len(rows) > 1]
        own_scores = _outside_scores(context, search, records)

        strays = []
        for rows, probes in search.probes(np.array(list(own_scores))):
            matches = search.others(rows, probes, search.gallery_threshold(ON_ENTRY_FPIR))
            for row, label, others in zip(rows.tolist(), labels.take(rows).to_pylist(), matches, strict=True):
                named = label["subject"], label["instance"], label["sample"].hex(), label["path"]
                strays.append(Stray(*named, round(own_scores[row], 3), others[0].subject if others else None))
        return sorted(strays, key=lambda stray: (stray.matches is None, stray.subject, stray.sample))

    return searcher.run(run, lambda snapshot: [])


def _outside_scores(context: Context, search: SelfSearch, records: list[Array]) -> dict[int, float]:
    """The rows that are outside their record's largest group, each with its best score against that group."""
    compared = {row: rows[:_MOST_COMPARED] for rows in records for row in rows.tolist()}
    scores: dict[int, Array] = {}

    def score(row_and_probe: tuple[int, Array]) -> tuple[int, Array]:
        row, probe = row_and_probe
        return row, search.scores(probe, compared[row])

    with context.runtime.progress("Comparing", len(compared)) as advance:
        for rows, probes in search.probes(np.array(list(compared))):
            scores.update(ordered_map(score, zip(rows.tolist(), probes, strict=True), cores()))
            advance(len(rows))
    outside: dict[int, float] = {}
    for rows in records:
        table = np.stack([scores[row] for row in rows.tolist()])
        places = outsiders(table >= search.record_threshold(UNLIKE_FMR, table.shape[1] - 1))
        group = np.setdiff1d(np.arange(table.shape[1]), places)
        outside |= {int(rows[place]): float(table[place, group].max()) for place in places}
    return outside
