"""Writing an evaluation down: the figures, the scores, and one HTML page that needs no other file."""

import io
import json
from dataclasses import asdict, dataclass
from heapq import nlargest, nsmallest
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from veinray.evaluation.measures import RANKS, Search
from veinray.inputs.capture import Capture
from veinray.inputs.images import read_image
from veinray.io.tables import write_file, write_table
from veinray.pictures import drawing
from veinray.results import Evaluation, Score

_MISTAKES = 6  # of each kind

TITLES = {
    "rank_1": "Rank 1",
    "rank_5": "Rank 5",
    "rank_10": "Rank 10",
    "shortlist_recall": "Shortlist recall",
    "accepted": "Mates accepted at the default threshold",
    "false_positives": "Searches with a wrong subject above it",
    "fnir_at_fpir_0.001": "FNIR at FPIR 0.1%",
    "fnir_at_fpir_0.01": "FNIR at FPIR 1%",
    "fnir_at_fpir_0.1": "FNIR at FPIR 10%",
    "eer": "EER",
    "frr_at_zero_far": "FRR at zero FAR",
    "far_at_zero_frr": "FAR at zero FRR",
    "failure_to_acquire": "Failures to acquire",
}


@dataclass(frozen=True)
class Mistake:
    """A pair that is wrong, or the nearest to it."""

    probe: Capture
    enrolled: Capture
    score: float
    threshold: float | None


def write_report(
    folder: str, evaluation: Evaluation, curves: dict[str, Any], searches: list[Search], by_sample: dict[str, Capture]
) -> None:
    for name, genuine in (("genuine", True), ("impostor", False)):
        rows = (
            Score(search.capture.name, subject, round(score, 3))
            for search in searches
            for subject, score in zip(search.compared.subjects, search.compared.scores.tolist(), strict=True)
            if (subject == search.capture.subject) == genuine
        )
        write_table(f"{folder}/{name}.csv", rows, Score)

    write_file(f"{folder}/metrics.json", json.dumps(asdict(evaluation), indent=2).encode())
    write_file(f"{folder}/report.html", _render(evaluation, curves, *_mistakes(searches, by_sample)).encode())


def _mistakes(searches: list[Search], by_sample: dict[str, Capture]) -> tuple[list[Mistake], list[Mistake]]:
    """The weakest mates and the strongest impostors."""
    weakest: list[Mistake] = []
    strongest: list[Mistake] = []
    for search in searches:
        for candidate in search.found.candidates:
            mistake = Mistake(search.capture, by_sample[candidate.sample], candidate.score, search.found.threshold)
            (weakest if candidate.subject == search.capture.subject else strongest).append(mistake)
        if search.rank > RANKS and search.capture.subject in search.compared.subjects:
            mate = next(
                c for c in by_sample.values() if c.subject == search.capture.subject and c is not search.capture
            )
            score = search.compared.scores[search.compared.subjects.index(search.capture.subject or "")]
            weakest.append(Mistake(search.capture, mate, float(score), search.found.threshold))
    return nsmallest(_MISTAKES, weakest, lambda m: m.score), nlargest(_MISTAKES, strongest, lambda m: m.score)


def _render(evaluation: Evaluation, curves: dict[str, Any], weakest: list[Mistake], strongest: list[Mistake]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("veinray.evaluation", ""), autoescape=True)
    environment.filters["picture"] = lambda capture: drawing.data_url(drawing.outlined(read_image(capture.image), None))
    sections = {"Weakest mates": weakest, "Strongest impostors": strongest}
    return environment.get_template("report.html").render(
        e=evaluation, titles=TITLES, plots=_plots(evaluation, curves), sections=sections
    )


def _plots(evaluation: Evaluation, curves: dict[str, Any]) -> str:
    figure = Figure(figsize=(10, 7), layout="constrained")
    scores, cmc, det, open_set = figure.subplots(2, 2).ravel()
    bins = np.histogram_bin_edges(np.r_[curves["genuine"], curves["impostor"]], 80)
    for name in ("impostor", "genuine"):
        scores.hist(curves[name], bins, alpha=0.7, log=True, label=name)
    scores.set(title="Scores", xlabel="score", ylabel="comparisons")
    scores.legend()
    cmc.plot(range(1, len(evaluation.cmc) + 1), 100 * np.array(evaluation.cmc), "o-")
    cmc.set(title="CMC", xlabel="rank", ylabel="identified, %", ylim=(min(99, 100 * evaluation.cmc[0] - 0.5), 100.05))
    for axes, name, title, x, y in (
        (det, "det", "DET, 1:1", "FAR", "FRR"),
        (open_set, "open_set", "DET, 1:N", "FPIR", "FNIR"),
    ):
        false, missed = curves[name]
        axes.plot(100 * false, 100 * missed, drawstyle="steps-post")
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(100 * false[false > 0].min(initial=1))))
        axes.set_yscale("symlog", linthresh=0.1)
        axes.set(title=title, xlabel=f"{x}, %", ylabel=f"{y}, %", xlim=(0, 100), ylim=(-0.01, 100))
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return drawing.inline(picture.getvalue(), "image/svg+xml")
