"""Making every template again from its recorded path, and swapping all of them in with one commit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from veinray.cluster.bulk import enrol_all
from veinray.drafts.compaction import compact, drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.errors import InputError
from veinray.gallery.enrolment import rejection
from veinray.inputs.capture import Capture
from veinray.io import files
from veinray.results import Enrolment, Rejection
from veinray.settings import EXTRACTOR_VERSION, Settings
from veinray.store.segments import Segment
from veinray.workers.tasks import EnrolOrder, HashSet


def reextract(context: Context, profile: str | None, drop_missing: bool) -> Enrolment:
    store = context.store
    with store.editing("exclusive") as base:

        def rows() -> Iterator[dict[str, Any]]:
            return (row for labels in store.labels.each(base.segments) for row in labels.to_pylist())

        old, lease = base.state.settings, store.leases.held["exclusive"]
        settings = Settings.of(old.modality, old.cropped, profile or old.profile)
        _refuse_losses([rejection(c, c.problem) for c in map(_recorded, rows()) if c.problem], drop_missing)

        report, expected = Enrolment(), rows()
        segments: list[Segment] = []
        order = EnrolOrder(store.folder.url, HashSet(b""), HashSet(b""), base.state.key)
        for result in enrol_all(context.runtime, settings, map(_recorded, rows()), base.rows, order, lease):
            changed = []
            for outcome in result.outcomes:
                if differs := outcome.sample != next(expected)["sample"]:
                    cause = outcome.capture.problem or "the file now holds another image"
                    report.rejections.append(rejection(outcome.capture, cause))
                report.enrolled += not differs
                changed += [differs] if outcome.extracted else []
            segments += drop_rows(store.folder, [result.segment], np.flatnonzero(changed)) if result.segment else ()
        _refuse_losses(report.rejections, drop_missing)

        draft = replace(base, segments=compact(store.folder, segments, thorough=True)).with_state(
            settings=settings, weights=context.runtime.weights(settings).digest, extractor=EXTRACTOR_VERSION, model=None
        )
        latest = store.commit(base, prepare(context, draft), "reextract", report.enrolled, base.rows)
        return replace(report, gallery_version=latest.version)


def _recorded(row: dict[str, Any]) -> Capture:
    path = row["path"]
    problem = "it was not enrolled from a file" if path is None else None if files.exists(path) else "no such file"
    name = path or f"a sample of {row['subject']}"
    return Capture(path or b"", row["subject"], row["instance"], row["session"], name=name, problem=problem)


def _refuse_losses(losses: list[Rejection], allowed: bool) -> None:
    if losses and not allowed:
        lines = "".join(f"\n  {lost.path}: {lost.cause}" for lost in losses)
        raise InputError(f"nothing was changed, since these samples would be lost; --drop-missing accepts that:{lines}")
