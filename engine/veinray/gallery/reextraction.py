"""Making every template again from its image, and swapping all of them in with one commit."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from veinray.cluster.bulk import enrolling
from veinray.drafts.compaction import compact, drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.drafts.spreading import OnWorkers
from veinray.errors import ImageError, InputError
from veinray.gallery.enrolment import rejection
from veinray.inputs.capture import Capture, Image
from veinray.inputs.images import content_hash
from veinray.inputs.sources import Captures
from veinray.io import files
from veinray.kernels.threads import cores, ordered_map
from veinray.results import Enrolment, Rejection
from veinray.settings import Settings
from veinray.store.segments import Segment
from veinray.workers.enrolling import EnrolOrder
from veinray.workers.tasks import read_capture


def reextract(context: Context, profile: str | None, drop_missing: bool, images: Captures | None) -> Enrolment:
    store = context.store
    store.snapshot()
    elsewhere = _by_pixels(context, images) if images else {}
    with store.editing("exclusive") as base:

        def rows() -> Iterator[dict[str, Any]]:
            return (row for labels in store.labels.each(base.segments) for row in labels.to_pylist())

        def captures() -> Iterator[Capture]:
            return (_capture(row, elsewhere.get(row["sample"])) for row in rows())

        old, lease = base.state.settings, store.leases.held["exclusive"]
        settings = Settings.of(old.modality, old.cropped, profile or old.profile)
        if not drop_missing:  # at once, and not after hours of extraction
            _refuse([rejection(c, c.problem, "missing") for c in captures() if c.problem], {}, [])

        report, expected, rejected, kept = Enrolment(), rows(), {}, Counter[str | None]()
        segments: list[Segment] = []
        order, in_memory = EnrolOrder(store.folder.url), bool(images and images.in_memory)
        with enrolling(context.runtime, settings, captures(), base.rows, order, lease, in_memory) as (pool, results):
            for result in results:
                outcomes, changed = result.outcomes, []
                for at, (found, problem) in enumerate(zip(outcomes.samples, outcomes.problems, strict=True)):
                    if differs := found != (sample := next(expected)["sample"]):
                        cause = problem[0] if problem and not found else "the file now holds another image"
                        report.rejections.append(outcomes.rejection(at, cause, "missing"))
                    elif problem:
                        rejected[sample] = outcomes.rejection(at, *problem)
                    else:
                        kept[outcomes.subjects[at]] += 1
                    changed += [differs] if outcomes.extracted[at] else []
                segments += drop_rows(store.folder, [result.segment], np.flatnonzero(changed)) if result.segment else ()
            emptied = sorted({str(lost.subject) for lost in rejected.values() if lost.subject not in kept})
            _refuse([] if drop_missing else report.rejections, rejected, emptied)

            context, weights = replace(context, pool=pool), context.runtime.weights(settings).digest
            draft = replace(base, segments=tuple(segments)).with_state(settings=settings, weights=weights, model=None)
            merged = compact(store.folder, segments, True, OnWorkers(context, draft, "Merging segments"))
            draft = prepare(context, replace(draft, segments=merged))
        latest = store.commit(base, draft, "reextract", kept.total(), base.rows)
        return replace(report, enrolled=kept.total(), gallery_version=latest.version)


def _by_pixels(context: Context, images: Captures) -> dict[bytes, Image]:
    """Each image by the hash that a sample of it would have. What cannot be read can be nobody's sample."""

    def identify(capture: Capture) -> dict[bytes, Image]:
        with suppress(ImageError):
            return {content_hash(read_capture(capture)): capture.image}
        return {}

    found: dict[bytes, Image] = {}
    with context.runtime.progress("Reading", images.count) as advance:
        for one in ordered_map(identify, images, cores()):
            found |= one
            advance(1)
    return found


def _capture(row: dict[str, Any], image: Image | None) -> Capture:
    path, problem = row["path"], None
    if image is None:
        image = path or b""
        problem = "it was not enrolled from a file" if path is None else None if files.exists(path) else "no such file"
    name = path or f"a sample of {row['subject']}"
    return Capture(image, row["subject"], row["instance"], row["session"], name=name, problem=problem)


def _refuse(missing: list[Rejection], rejected: dict[bytes, Rejection], emptied: list[str]) -> None:
    """Raise if any sample would be lost. `emptied` are the subjects that the `rejected` would leave with none."""
    lines = []
    if missing:
        lines += ["These images are missing. --images finds them elsewhere, and --drop-missing drops their samples:"]
        lines += (f"  {lost.path}: {lost.cause}" for lost in missing)
    if rejected:
        lines += ["This extractor rejects these images. Enrol better ones, then remove them with `erase --sample`:"]
        lines += (f"  {lost.path} (sample {sample.hex()}): {lost.cause}" for sample, lost in rejected.items())
    if emptied:
        lines += ["Without them, these subjects would have no sample:", *(f"  {subject}" for subject in emptied)]
    if lines:
        raise InputError("\n".join(["nothing was changed, since samples would be lost.", *lines]))
