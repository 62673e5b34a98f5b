"""Checking a draft's new samples against its other records, and against their own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from veinray.decision.calibration import DEFAULT_FMR
from veinray.decision.duplicates import ON_ENTRY_FPIR, UNLIKE_FMR
from veinray.drafts.context import Context
from veinray.drafts.fitting import with_whole_caches
from veinray.drafts.self_search import SelfSearch
from veinray.errors import ImageError
from veinray.index.cache import owner_keys
from veinray.kernels.arrays import Array
from veinray.store.snapshot import Snapshot


@dataclass(frozen=True)
class Newcomer:
    sample: bytes
    instance: str | None
    record: Sequence[bytes]  # the subject's samples that it must be like: those from before this enrolment began
    whole_gallery: bool  # refuse it if it matches another subject at all
    group: int | None = None  # neighbours that share this are admitted together or not at all


@dataclass
class Findings:
    refused: dict[bytes, ImageError] = field(default_factory=dict)
    unlike: set[bytes] = field(default_factory=set)  # admitted, since they may show another hand or finger


class _Match(NamedTuple):
    score: float
    subject: str
    row: int


def vet(context: Context, draft: Snapshot, newcomers: Sequence[Newcomer]) -> Findings:
    """`newcomers` are all the new samples, in order. Of two that match each other, the later is the duplicate."""
    samples = {sample for newcomer in newcomers for sample in (newcomer.sample, *newcomer.record)}
    labels = context.store.labels.find(draft.segments, sample=samples)
    return with_whole_caches(context, draft, lambda: _vet(SelfSearch(context.store.folder, draft), labels, newcomers))


def _vet(search: SelfSearch, labels: pa.Table, newcomers: Sequence[Newcomer]) -> Findings:
    rows = dict(zip(labels["sample"].to_pylist(), labels["row"].to_pylist(), strict=True))
    instances = dict(zip(labels["sample"].to_pylist(), labels["instance"].to_pylist(), strict=True))
    by_row = {rows[newcomer.sample]: newcomer for newcomer in newcomers}
    findings = Findings()
    matched: dict[int, list[_Match]] = {}

    def like(probe: Array, samples: Sequence[bytes], rate: float) -> bool:
        scores = search.scores(probe, np.array([rows[sample] for sample in samples]))
        return bool(scores.max() >= search.record_threshold(rate, len(samples)))

    for own, probes in search.probes(np.array([row for row, new in by_row.items() if new.record or new.whole_gallery])):
        doubtful = []
        for at, (row, probe) in enumerate(zip(own.tolist(), probes, strict=True)):
            new = by_row[row]
            named = [sample for sample in new.record if new.instance and instances[sample] == new.instance]
            if named and not like(probe, named, UNLIKE_FMR):
                cause = f"it does not match the subject's enrolled '{new.instance}'; --allow-unlike admits it"
                findings.refused[new.sample] = ImageError(cause, "unlike")
            elif (unsure := new.record and not like(probe, new.record, DEFAULT_FMR)) or new.whole_gallery:
                doubtful.append(at)
                if unsure and not new.instance and not like(probe, new.record, UNLIKE_FMR):
                    findings.unlike.add(new.sample)
        if doubtful:
            matched |= _matched_rows(search, own[doubtful], probes[doubtful])

    waiting = set(by_row)  # the new rows that are not admitted, or not yet
    for _, members in groupby(by_row.items(), lambda item: item[1].sample if item[1].group is None else item[1].group):
        group = dict(members)
        for row, new in group.items():
            if earlier := [match for match in matched.get(row, ()) if match.row not in waiting]:
                findings.refused.setdefault(new.sample, _matches_another(new, max(earlier)))
        if not any(new.sample in findings.refused for new in group.values()):
            waiting.difference_update(group)
    findings.unlike -= set(findings.refused)
    return findings


def _matched_rows(search: SelfSearch, rows: Array, probes: Array) -> dict[int, list[_Match]]:
    """For each row, every sample of another subject that it matches."""
    threshold, matched = search.gallery_threshold(ON_ENTRY_FPIR), {}
    for row, probe, others in zip(rows.tolist(), probes, search.others(rows, probes, threshold), strict=True):
        matched[row] = [
            _Match(score, other.subject, their_row)
            for other in others
            for theirs in [search.shard.rows_of(owner_keys([other.subject]))]
            for score, their_row in zip(search.scores(probe, theirs).tolist(), theirs.tolist(), strict=True)
            if score >= threshold
        ]
    return matched


def _matches_another(new: Newcomer, match: _Match) -> ImageError:
    cause = f"it matches subject '{match.subject}', with score {match.score:.1f}"
    if new.whole_gallery:
        return ImageError(cause, "duplicate", match.subject)
    return ImageError(f"{cause}, and not its own subject; --allow-unlike admits it", "unlike", match.subject)
