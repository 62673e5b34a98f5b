"""Each stage of one search, as pictures."""

from dataclasses import dataclass

import numpy as np

from veinray.drafts.context import Context
from veinray.errors import ImageError
from veinray.extractor1.acquire import find_region
from veinray.gallery.identification import answer
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.index.cache import owner_keys
from veinray.inputs.capture import Capture
from veinray.kernels.arrays import Array
from veinray.pictures import drawing
from veinray.regions.region import SIDE, square
from veinray.results import Candidate, Identification
from veinray.search.shard import Shard
from veinray.stages.alignment import align
from veinray.templates.extractor import network_input
from veinray.templates.scf import contrast_weights
from veinray.templates.slic import slic
from veinray.templates.spf import equalise
from veinray.workers.tasks import probe_batch, read_capture

_OVERLAYS = 3


@dataclass(frozen=True)
class Explanation:
    """Pictures are RGB arrays."""

    identification: Identification
    stages: dict[str, Array]  # by title, as far as the image got
    overlays: list[Array]  # the probe's veins (green) over those of the first few candidates (magenta)

    def png(self) -> bytes:
        """All of it on one sheet."""
        found = self.identification
        titles = [f"Alignment {rank}: score {c.score:.1f}" for rank, c in enumerate(found.candidates, 1)]
        verdict = found.error or f"{found.decision}, threshold {found.threshold}, quality {found.quality}"
        return drawing.png(drawing.sheet(self.stages | dict(zip(titles, self.overlays, strict=False)), verdict))


def explain(context: Context, searcher: Searcher, capture: Capture, top: int, fpir: float) -> Explanation:
    state = context.store.snapshot().state
    context.require_same_extractor(state)
    settings = state.settings
    (probe,) = probe_batch(context.runtime.worker(settings), [capture])
    (found,) = answer(searcher, state, [[probe]], top, fpir)

    stages = {}
    try:
        pixels = read_capture(capture)
        stages["Capture"] = drawing.outlined(pixels, None)
        region = find_region(pixels, settings)
    except ImageError:
        return Explanation(found, stages, [])
    stages |= {
        "Capture": drawing.outlined(pixels, region.outline),
        "Region": drawing.masked(region.pixels, region.skin),
    }
    if (templates := probe.views) is None:
        return Explanation(found, stages, [])
    image, even = (
        network_input(region, settings.descriptor),
        equalise(square(region.pixels, SIDE), settings.superpixels),
    )
    stages["SCF weights"] = drawing.weighted(image, contrast_weights(image[None])[0])
    stages["Superpixels"] = drawing.bordered(
        even, slic(even, settings.superpixels.grid, settings.superpixels.compactness)
    )
    if not settings.ridges:
        return Explanation(found, stages, [])
    stages["Ridge map"] = drawing.rgb(drawing.veins(templates[0]["ridges"]))

    def overlays(view: OpenVersion) -> list[Array]:
        entries = view.encoder.encode(templates)
        return [_overlay(view, entries, candidate) for candidate in found.candidates[:_OVERLAYS]]

    return Explanation(found, stages, searcher.run(overlays, lambda snapshot: []))


def _overlay(view: OpenVersion, entries: Array, candidate: Candidate) -> Array:
    """The candidate's best sample, under the view of the probe that matched it."""
    cascade = view.cascade
    lists = [cascade.rank(scored) for scored in cascade.against(entries, owner_keys([candidate.subject]))]
    if not len(lists[0]):  # erased since the search
        return drawing.rgb(drawing.veins(entries[0]["ridges"]))
    turn = int(np.argmax([cascade.calibration.fuse(scored["parts"])[0] for scored in lists]))
    theirs = np.concatenate(cascade.shards.each(Shard.ridges, lists[turn]))
    _, (transform,) = align(entries[turn]["ridges"], theirs, view.snapshot.state.settings.modality)
    return drawing.overlay(entries[turn]["ridges"], theirs[0], transform)
