"""The evaluation as one HTML page that needs no other file."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from veinray import drawing
from veinray.inputs.capture import Capture
from veinray.inputs.images import read_image
from veinray.results import Evaluation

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


def render(evaluation: Evaluation, curves: dict[str, Any], weakest: list[Mistake], strongest: list[Mistake]) -> str:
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
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
