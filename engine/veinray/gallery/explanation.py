"""Each stage of one search, as pictures."""

from dataclasses import dataclass

import numpy as np

from veinray.drafts.context import Context
from veinray.errors import ImageError
from veinray.gallery.answers import Search
from veinray.gallery.hints import TRIED, likely_cause
from veinray.gallery.identification import answer
from veinray.gallery.recording import record_search
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.gallery.subsets import Where, conditions_of
from veinray.index.cache import owner_keys
from veinray.inputs.capture import Capture
from veinray.kernels.arrays import Array
from veinray.pictures import drawing
from veinray.results import Candidate, Identification
from veinray.search.shard import Shard
from veinray.settings import Settings
from veinray.stages.catalogue import stages_of
from veinray.stages.extraction import region_of
from veinray.stages.ridges import Ridges
from veinray.templates.cylinder import unwrapped
from veinray.workers.tasks import Probe, probe_batch, read_capture

_OVERLAYS = 3


@dataclass(frozen=True)
class Explanation:
    """Pictures are RGB arrays."""

    identification: Identification
    stages: dict[str, Array]  # by title, as far as the image got
    overlays: list[Array]  # the probe's veins (green) over those of the first few candidates (magenta)
    hint: str | None = None  # the likely cause, if the images would match but for a mistake such as mirroring

    def png(self) -> bytes:
        """All of it on one sheet."""
        found = self.identification
        titles = [f"Alignment {rank}: score {c.score:.1f}" for rank, c in enumerate(found.candidates, 1)]
        verdict = found.error or f"{found.decision}, threshold {found.threshold}, quality {found.quality}"
        return drawing.png(drawing.sheet(self.stages | dict(zip(titles, self.overlays, strict=False)), verdict))


def explain(
    context: Context, searcher: Searcher, captures: list[Capture], top: int, fpir: float, where: Where
) -> Explanation:
    state = context.store.snapshot().state
    conditions = conditions_of(where, state)
    context.require_same_extractor(state)
    search = Search(probe_batch(context.runtime.worker(state.settings), captures))
    (found,) = answer(searcher, state, [search], top, fpir, where=conditions)
    record_search(context.store, "explain", found)
    stages = {
        f"{title}, image {number}" if len(captures) > 1 else title: picture
        for number, (capture, probe) in enumerate(zip(captures, search.images, strict=True), 1)
        for title, picture in stage_pictures(capture, probe, state.settings).items()
    }

    def overlays(version: OpenVersion) -> list[Array]:
        probes = version.encoder.probes(search.templates)
        return [_overlay(version, probes, candidate) for candidate in found.candidates[:_OVERLAYS]]

    drawn = searcher.run(overlays, lambda snapshot: []) if found.candidates and state.settings.ridges else []
    hint = likely_cause(context, searcher, captures[:TRIED]) if found.decision in ("no_match", "error") else None
    return Explanation(found, stages, drawn, hint)


def stage_pictures(capture: Capture, probe: Probe, settings: Settings) -> dict[str, Array]:
    """As far as the image gets."""
    pictures = {}
    try:
        pixels = read_capture(capture)
        pictures["Capture"] = drawing.outlined(pixels, None)
        region = region_of(pixels, settings)
    except ImageError:
        return pictures
    pictures = {
        "Capture": drawing.outlined(pixels, region.outline),
        "Region": drawing.masked(region.pixels, region.skin),
    }
    if settings.unwrapped:
        region = unwrapped(region)
        pictures["Unwrapped"] = drawing.masked(region.pixels, region.skin)
    if probe.views is not None:
        for stage in stages_of(settings):
            pictures[stage.title] = stage.picture(region, probe.views[0])
    return pictures


def _overlay(version: OpenVersion, probes: Array, candidate: Candidate) -> Array:
    """The candidate's best sample, under the image and view that matched it best."""
    cascade = version.cascade
    lists = cascade.against(probes, [owner_keys([candidate.subject])] * len(probes))
    if not len(lists[0]):  # erased since the search
        return drawing.rgb(drawing.veins(probes[0, 0][Ridges.name]))
    image = int(cascade.calibration.fuse(np.concatenate(lists)["parts"]).argmax())
    (theirs,) = np.concatenate(cascade.shards.each(Shard.fetch, Ridges.name, lists[image]))
    (best,) = lists[image]
    return drawing.overlay(probes[image, best["view"]][Ridges.name], theirs, best["parts"]["pose"])
