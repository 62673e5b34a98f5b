"""What becomes of each capture in one commit of an enrolment: it is refused, or new, or already in the gallery."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from veinray.drafts.vetting import Findings, Newcomer
from veinray.errors import ImageError
from veinray.gallery.desk import withheld
from veinray.results import Enrolment, Planned
from veinray.store.segments import fixed_width
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store
from veinray.workers.enrolling import HashSet, Outcomes


@dataclass(frozen=True)
class Related:
    """The gallery's rows that share a sample, subject or path with some outcomes."""

    labels: pa.Table
    owners: dict[bytes, str]  # by sample
    subjects: set[str]
    paths: set[str]

    @staticmethod
    def to(outcomes: Outcomes, store: Store, snapshot: Snapshot) -> "Related":
        labels = store.labels.find(
            snapshot.segments,
            sample=outcomes.samples,
            subject=set(compress(outcomes.subjects, outcomes.extracted)),
            path=set(compress(outcomes.paths, outcomes.extracted)) - {None},
        )
        samples, subjects, paths = (labels[name].to_numpy().tolist() for name in ("sample", "subject", "path"))
        return Related(labels, dict(zip(samples, subjects, strict=True)), set(subjects), set(filter(None, paths)))

    def records(self, known: HashSet) -> dict[str, list[bytes]]:
        """By subject, those of the samples that are `known`."""
        samples, records = fixed_width(self.labels["sample"], "V16"), defaultdict(list)
        for sample in samples[known.among(samples)].tolist():
            records[self.owners[sample]].append(sample)
        return dict(records)


class Verdicts:
    """Captures are named by their places. They are judged in order, so of two copies of an image the first is new."""

    def __init__(self, outcomes: Outcomes, related: Related, findings: Findings, sizes: list[int] | None) -> None:
        """With `sizes`, the outcomes come in groups of those sizes, each of which is enrolled whole or not at all."""
        self._outcomes, self._related, self._findings = outcomes, related, findings
        self._groups: list[Any] = np.repeat(range(len(sizes)), sizes).tolist() if sizes else [None] * len(outcomes)
        self.new = [False] * len(outcomes)
        self.refusals: list[ImageError | None] = [problem and ImageError(*problem) for problem in outcomes.problems]
        owners = dict(related.owners)
        for start, end in pairwise([0, *accumulate([len(outcomes)] if sizes is None else sizes)]):
            self._judge(range(start, end), owners)
            if sizes is not None and any(self.refusals[start:end]):
                self._withhold(range(start, end), owners)

    @property
    def added(self) -> list[bytes]:
        return list(compress(self._outcomes.samples, self.new))

    @property
    def new_subjects(self) -> int:
        return len(set(compress(self._outcomes.subjects, self.new)) - self._related.subjects)

    @property
    def unwanted_rows(self) -> Any:
        """Of the workers' segments, which have one for each extracted capture."""
        return np.flatnonzero(~np.fromiter(compress(self.new, self._outcomes.extracted), bool))

    def newcomers(
        self, records: dict[str, list[bytes]], whole_gallery: bool, before: "Verdicts | None" = None
    ) -> list[Newcomer]:
        """The samples that are new, and were not `before`. There are none if none of them needs a check."""
        outcomes, places = self._outcomes, compress(range(len(self.new)), self.new)
        new = [at for at in places if not (before and before.new[at])] if records or whole_gallery else []
        if not (whole_gallery or any(outcomes.subjects[at] in records for at in new)):
            return []
        return [
            Newcomer(outcomes.samples[at], outcomes.instances[at], record, whole_gallery, self._groups[at])
            for at in new
            for record in [records.get(outcomes.subjects[at], [])]
        ]

    def accepted(self) -> pa.Array:
        """The subjects that get the source's attributes: those with an image that is new or already there."""
        failed = set(compress(self._groups, self.refusals)) - {None}
        rows = zip(self._outcomes.subjects, self.refusals, self._groups, strict=True)
        return pa.array({subject for subject, refusal, group in rows if not refusal and group not in failed}, "string")

    def count_in(self, report: Enrolment, span: range, planned: bool) -> None:
        outcomes, within = self._outcomes, slice(span.start, span.stop)
        new, refused = list(compress(span, self.new[within])), list(compress(span, self.refusals[within]))
        report.enrolled += len(new)
        report.already_there += len(span) - len(new) - len(refused)
        for at, refusal in zip(refused, filter(None, self.refusals[within]), strict=True):
            rejected = outcomes.rejection(at, str(refusal), refusal.code)
            report.rejections.append(replace(rejected, existing_subject=refusal.existing_subject))
        report.changed += (outcomes.names[at] for at in new if outcomes.paths[at] in self._related.paths)
        report.unlike += (outcomes.names[at] for at in new if outcomes.samples[at] in self._findings.unlike)
        for at in new if planned else ():
            labels = outcomes.subjects[at], outcomes.instances[at], outcomes.sessions[at]
            report.planned.append(Planned(outcomes.names[at], *labels))

    def audited(self, span: range, key: str | None) -> Iterator[tuple[str | None, str | None, str]]:
        """The key, the subject and the decision for the audit trail, which names only subjects that the gallery has."""
        within = slice(span.start, span.stop)
        for subject, new, refusal in zip(
            self._outcomes.subjects[within], self.new[within], self.refusals[within], strict=True
        ):
            if not refusal:
                yield key, subject, "enrolled" if new else "already_there"
            elif refusal.existing_subject:
                yield key, refusal.existing_subject, "duplicate"
            else:
                yield (
                    key,
                    subject if isinstance(subject, str) and subject in self._related.subjects else None,
                    "rejected",
                )

    def _judge(self, span: range, owners: dict[bytes, str]) -> None:
        samples, subjects, refused = self._outcomes.samples, self._outcomes.subjects, self._findings.refused
        for at in span:
            if self.refusals[at]:
                continue
            if (sample := samples[at]) in refused:
                self.refusals[at] = refused[sample]
            elif (owner := owners.get(sample)) is None:
                owners[sample], self.new[at] = subjects[at], True
            elif owner != subjects[at]:
                cause = f"the same image is enrolled under subject '{owner}'"
                self.refusals[at] = ImageError(cause, "same_image", owner)

    def _withhold(self, span: range, owners: dict[bytes, str]) -> None:
        samples = self._outcomes.samples
        held = {samples[at] for at in span if self.new[at]}
        for sample in held:
            del owners[sample]
        for at in span:
            if not self.refusals[at] and samples[at] in held:
                self.refusals[at], self.new[at] = withheld(), False
