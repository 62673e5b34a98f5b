"""Finding out why images match nobody, by trying a few of them with the usual mistakes undone."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from veinray.drafts.context import Context
from veinray.errors import ImageError
from veinray.gallery.answers import Search, among_all
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.inputs.capture import Capture
from veinray.kernels.arrays import Grey
from veinray.workers.tasks import probe_batch, read_capture

TRIED = 5  # images of a batch
_FPIR = 1e-5  # of each try, so that a hint is nearly never chance

_Undo = Callable[[Grey], Grey]
_ANY_IMAGE: dict[str, _Undo] = {"mirrored": np.fliplr, "inverted (black for white)": np.invert}
# A raw capture may lie any way round, and a ready region may not.
_READY_REGIONS: dict[str, _Undo] = {
    "flipped top to bottom": np.flipud,
    "turned half round": lambda pixels: np.rot90(pixels, 2),
    "turned a quarter clockwise": np.rot90,
    "turned a quarter anticlockwise": lambda pixels: np.rot90(pixels, -1),
}


def likely_cause(context: Context, searcher: Searcher, captures: Sequence[Capture]) -> str | None:
    """A sentence on how these differ from the gallery's images, if undoing that makes more of them match."""
    images = []
    for capture in captures:
        with suppress(ImageError):
            images.append(read_capture(capture))

    def run(version: OpenVersion) -> str | None:
        settings = version.snapshot.state.settings

        def matches(undo: _Undo) -> int:
            probes = probe_batch(context.runtime.worker(settings), [Capture(undo(image)) for image in images])
            answers = among_all(version, [Search([probe]) for probe in probes], 1, _FPIR, exhaustive=False)
            return sum(answer.decision in ("match", "ambiguous") for answer in answers)

        counts = {
            name: matches(undo) for name, undo in (_ANY_IMAGE | (_READY_REGIONS if settings.cropped else {})).items()
        }
        mistake = max(counts, key=counts.__getitem__)
        if counts[mistake] and counts[mistake] > matches(np.asarray):
            evidence = f"{counts[mistake]} of {len(images)} tried match once that is undone"
            return f"These images, or the gallery's, seem to be {mistake}: {evidence}."
        return None

    return searcher.run(run, lambda snapshot: None)
