"""Comparing two images with no gallery. The score is the one that a gallery of the first alone would give."""

from typing import Any

import numpy as np

from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.decision.calibration import DEFAULT_FMR
from veinray.drafts.impostors import calibrate
from veinray.errors import UsageError
from veinray.gallery.explanation import stage_pictures
from veinray.gallery.identification import check_options
from veinray.index.encoder import Encoder
from veinray.inputs.capture import Capture, Image
from veinray.inputs.sources import Captures
from veinray.io import files
from veinray.io.tables import check_output, write_file
from veinray.kernels.arrays import Array
from veinray.pictures import drawing
from veinray.results import Comparison
from veinray.search.comparison import compare_entries
from veinray.settings import Settings
from veinray.stages.ridges import Ridges
from veinray.workers.tasks import probe_batch

_SHOWN = ("Capture", "Region", Ridges.title)


def compare(
    a: Image,
    b: Image,
    *,
    modality: str,
    cropped: bool = False,
    fmr: float = DEFAULT_FMR,
    output: files.PathLike | None = None,
    device: Any = "auto",
) -> Comparison:
    """Do two images show the same hand or finger? Strangers match with chance `fmr`. `output` is a .png file."""
    check_options(fmr)
    settings, captures = Settings.of(modality, cropped), [_one(a, 1), _one(b, 2)]
    url = output and check_output(output, [capture.path for capture in captures if capture.path], (".png",))
    probes = first, second = probe_batch(Runtime(Compute(0, device=str(device))).worker(settings), captures)
    known, overlay = (first.name, second.name, first.quality, second.quality), None
    if first.views is None or second.views is None:
        error = "; ".join(f"{probe.name}: {probe.problem}" for probe in probes if probe.problem)
        result, caption = Comparison(*known, "error", error=error, code=first.code or second.code), error
    else:
        one = np.zeros(1, int)
        encoder, prior = Encoder(settings).fitted(first.views[:1], one, one), calibrate([], settings, 1)
        probe, entry = encoder.probes(second.views[None])[0], encoder.encode(first.views[:1])
        parts = compare_entries(encoder.stages, probe, entry)[:, 0]
        view = int(prior.fuse(parts).argmax())
        (found,) = prior.candidates([("", None, "")], parts[view : view + 1], 1)
        threshold = round(prior.threshold(fmr, settings.views), 3)
        result = Comparison(
            *known, "match" if found.score >= threshold else "no_match", found.score, threshold, found.fmr, found.parts
        )
        caption = f"{result.decision}: score {found.score:.1f}, threshold {threshold:.1f}"
        overlay = url and drawing.overlay(probe[view][Ridges.name], entry[0][Ridges.name], parts[view]["pose"])
    if url:
        rows = [stage_pictures(capture, own, settings) for capture, own in zip(captures, probes, strict=True)]
        write_file(url, drawing.png(drawing.sheet(_arranged(rows, overlay), caption)))
    return result


def _one(image: Image, number: int) -> Capture:
    unnamed = isinstance(image, bytes | np.ndarray)
    captures = Captures(Capture(image, name=f"image {number}") if unnamed else image, False)
    if captures.count > 1:
        raise UsageError(f"compare takes two images, and one of these holds {captures.count:,}; `evaluate` takes a set")
    return next(iter(captures))


def _arranged(rows: list[dict[str, Array]], overlay: Any) -> dict[str, Array]:
    """With both images accepted, the sheet has a row for each."""
    a, b = (
        {f"{title}, {side}": own[title] for title in _SHOWN if title in own}
        for side, own in zip("AB", rows, strict=True)
    )
    return a | ({} if overlay is None else {"B (green) over A (magenta)": overlay}) | b
