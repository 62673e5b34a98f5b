"""A temporary gallery made from templates in memory, and searched with the product's own code."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from veinray.cluster.bulk import probe_all
from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.errors import InputError
from veinray.gallery.answers import Answer, Search, weigh
from veinray.gallery.identification import answer
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.index.cache import owner_keys
from veinray.inputs.capture import Capture
from veinray.io.scratch import remove_leftovers, scratch_folder
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.results import Candidate, Identification
from veinray.search.cascade import FINALISTS
from veinray.settings import Settings
from veinray.stages.catalogue import PARTS
from veinray.store.segments import MAX_ROWS, label_table, make_table, write_segment
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store
from veinray.workers.tasks import Probe, label_row

Extracted = tuple[Capture, Probe]  # an image with its labels, and what was extracted from it
Decider = Callable[[list[list[Candidate]], float], Answer]


def extract_probes(runtime: Runtime, settings: Settings, captures: Sequence[Capture]) -> list[Probe]:
    return list(probe_all(runtime, settings, captures, len(captures), "Extracting"))


@dataclass(frozen=True)
class Comparisons:
    """One probe against whole subjects, by each one's best sample."""

    subjects: list[str]
    scores: Array
    parts: Array  # a PARTS record for each subject
    mate: Candidate | None  # None if the probe was rejected, or its subject is not enrolled


class ScratchGallery:
    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        self.snapshot, self._searcher = snapshot, Searcher(context)
        self.version, self._shard = OpenVersion.local(context.store.folder, snapshot)
        subjects = context.store.labels.all(snapshot.segments)["subject"].unique().to_pylist()
        self.subjects = dict(sorted(zip(owner_keys(subjects).tolist(), subjects, strict=True)))

    def identify(
        self, probes: Sequence[Probe], top: int, fpir: float, exhaustive: bool = False
    ) -> list[Identification]:
        batches = chunks((Search([probe]) for probe in probes), 64)
        return [
            found
            for batch in batches
            for found in answer(self._searcher, self.snapshot.state, batch, top, fpir, exhaustive)
        ]

    def compare(
        self, probes: Sequence[Probe], mates: Sequence[str], impostors: int | None = None
    ) -> Iterator[Comparisons]:
        """Each probe against its mate and everyone else, or a seeded random sample of so many others."""
        cascade, keys = self.version.cascade, np.array(list(self.subjects), np.uint64)

        def run(place: int) -> Comparisons:
            if (views := probes[place].views) is None:
                return Comparisons([], np.empty(0), np.empty(0, PARTS), None)
            probe, mate = self.version.encoder.probes(views[None]), owner_keys([mates[place]])
            others = keys[keys != mate[0]]
            if impostors is not None and impostors < len(others):
                others = np.random.default_rng(place).choice(others, impostors, replace=False)
            (best,) = cascade.against(probe, [np.union1d(others, mate)])
            (own,) = cascade.candidates([best[best["owner"] == mate[0]]])
            names = [self.subjects[owner] for owner in best["owner"].tolist()]
            return Comparisons(names, cascade.calibration.fuse(best["parts"]), best["parts"], own[0] if own else None)

        return ordered_map(run, range(len(probes)), cores())

    def is_shortlisted(self, probe: Probe, subject: str) -> bool:
        """Whether the first step of a search with this probe keeps a sample of the subject."""
        if probe.views is None:
            return False
        length = self.version.cascade.lengths(FINALISTS).shortlisted
        (listed,) = self._shard.shortlist(self.version.encoder.probes(probe.views[None]), length, None)
        return owner_keys([subject])[0] in listed["owner"]

    def decider(self, images: Sequence[Probe], size: tuple[int, int] | None = None) -> Decider:
        """Decides a search with these images as `identify` does, from each usable image's candidates and an FPIR.

        `size` is a number of samples and of subjects to decide for, in place of the gallery's own.
        """
        search, cascade = Search(list(images)), self.version.cascade
        if not len(templates := search.templates):
            return lambda lists, fpir: Answer.without_candidates(search)
        probes = self.version.encoder.probes(templates)
        samples, subjects = size or (cascade.templates, cascade.subjects)
        return lambda lists, fpir: weigh(self.version, templates, probes, lists, fpir, samples, subjects)


def sample_table(samples: Sequence[Extracted]) -> pa.Table:
    """The rows that enrolling these would write. Rejected ones have none."""
    usable = [(capture, probe, probe.views[0]) for capture, probe in samples if probe.views is not None]
    labels = label_table([label_row(capture, probe.sample, probe.quality) for capture, probe, _ in usable])
    return make_table(labels, np.array([template for *_, template in usable]))


@contextmanager
def scratch_gallery(settings: Settings, samples: Sequence[Extracted]) -> Iterator[ScratchGallery]:
    """A gallery of the usable samples, in a private temporary folder that is removed afterwards."""
    rows = [(capture, probe) for capture, probe in samples if probe.views is not None]
    if not rows:
        raise InputError(
            f"none of the gallery's images could be used; the first: {samples[0][1].name}: {samples[0][1].problem}"
        )
    remove_leftovers()
    store = Store(scratch_folder())
    try:
        context, base = Context(store, Runtime(Compute(workers=0))), Snapshot(-1, (), State(settings, ""))
        store.folder.create()
        segments = tuple(write_segment(store.folder, sample_table(chunk)) for chunk in chunks(rows, MAX_ROWS))
        yield ScratchGallery(context, store.commit(base, prepare(context, replace(base, segments=segments)), "enroll"))
    finally:
        shutil.rmtree(store.folder.url)
