"""An evaluation's files: the figures, the scores, and one HTML page that needs no other file."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from heapq import nlargest, nsmallest

import jinja2

from veinray.errors import UsageError
from veinray.evaluation.measures import PairScores
from veinray.evaluation.plots import draw_plots
from veinray.evaluation.searches import LabelledSearch
from veinray.evaluation.tables import tables_of
from veinray.inputs.capture import Capture
from veinray.inputs.images import read_image
from veinray.io import files
from veinray.io.tables import check_output, make_folder, write_file, write_table
from veinray.pictures import drawing
from veinray.results import Candidate, Evaluation, Score

_FILES = ("genuine.csv", "impostor.csv", "metrics.json", "report.html")
_PAIRS_SHOWN = 6  # of mates, and of impostors


@dataclass(frozen=True)
class ShownPair:
    """A probe, and the enrolled image that gave a subject its score."""

    probe: Capture
    enrolled: Capture
    score: float
    threshold: float | None


def report_folder(report: files.PathLike, inputs: Sequence[str]) -> str:
    """Make the folder. Refuses one where a file of the report could not be written, or would replace an input."""
    if files.exists(url := files.absolute(report)) and not files.is_folder(url):
        raise UsageError(f"{report} is a file, and the report needs a folder")
    folder = make_folder(report)
    for name in _FILES:
        url = f"{folder}/{name}"
        # Resolving every image's path is slow, and only a file that exists can be an input.
        present = [path for path in inputs if _may_exist(path)] if files.exists(url) else []
        check_output(url, present, [os.path.splitext(name)[1]])
    return folder


def _may_exist(path: str) -> bool:
    return files.is_remote(path) or os.path.exists(os.path.expanduser(path))


def write_report(
    folder: str,
    evaluation: Evaluation,
    searches: Sequence[LabelledSearch],
    pairs: PairScores,
    by_sample: dict[str, Capture],
) -> None:
    genuine, impostor, metrics, page = (f"{folder}/{name}" for name in _FILES)
    for url, mated in ((genuine, True), (impostor, False)):
        rows = (
            Score(search.capture.name, subject, round(score, 3))
            for search in searches
            for subject, score in zip(search.compared.subjects, search.compared.scores.tolist(), strict=True)
            if (subject == search.capture.subject) == mated
        )
        write_table(url, rows, Score)
    write_file(metrics, json.dumps(asdict(evaluation), indent=2, allow_nan=False).encode())

    environment = jinja2.Environment(loader=jinja2.PackageLoader("veinray.evaluation", ""), autoescape=True)
    environment.filters["picture"] = lambda capture: drawing.data_url(drawing.outlined(read_image(capture.image), None))
    html = environment.get_template("report.html").render(
        e=evaluation,
        tables=tables_of(evaluation),
        plots=drawing.inline(draw_plots(evaluation, searches, pairs), "image/svg+xml"),
        sections=_worst_pairs(searches, by_sample),
    )
    write_file(page, html.encode())


def _worst_pairs(searches: Sequence[LabelledSearch], by_sample: dict[str, Capture]) -> dict[str, list[ShownPair]]:
    def shown(search: LabelledSearch, candidate: Candidate) -> ShownPair:
        return ShownPair(search.capture, by_sample[candidate.sample], candidate.score, search.found.threshold)

    mates = (shown(search, search.compared.mate) for search in searches if search.compared.mate)
    impostors = (shown(search, candidate) for search in searches for candidate in search.wrong_candidates)
    return {
        "Weakest mates": nsmallest(_PAIRS_SHOWN, mates, lambda pair: pair.score),
        "Strongest impostors": nlargest(_PAIRS_SHOWN, impostors, lambda pair: pair.score),
    }
