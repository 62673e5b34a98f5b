"""The report's plots. Each marks the thresholds that `identify` uses, where it has a place for them."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from veinray.evaluation.measures import PairScores, open_set
from veinray.evaluation.searches import LabelledSearch
from veinray.kernels.arrays import Array
from veinray.results import Evaluation

_MARKS = (("o", "-"), ("s", "--"), ("^", ":"))  # the marker and the line of each operating point


def draw_plots(evaluation: Evaluation, searches: Sequence[LabelledSearch], pairs: PairScores) -> bytes:
    """One SVG picture."""
    figure = Figure(figsize=(10, 10))
    figure.subplots_adjust(left=0.08, right=0.97, bottom=0.05, top=0.96, wspace=0.22, hspace=0.38)
    axes = figure.subplot_mosaic([["scores", "cmc"], ["1:1", "1:N"], ["reject", "reject"]])
    _scores(axes["scores"], evaluation, pairs)
    _cmc(axes["cmc"], evaluation.cmc)
    points = evaluation.operating_points
    verification = [
        (
            np.average(pairs.impostor >= p.threshold, weights=pairs.impostor_weights),
            np.mean(pairs.genuine < p.threshold),
        )
        for p in points
    ]
    identification = [(point.strangers_named.value, point.missed.value) for point in points]
    for name, curve, marks, x, y in (
        ("1:1", pairs.det(), verification, "FAR", "FRR"),
        ("1:N", open_set(searches).curve(), identification, "FPIR", "FNIR"),
    ):
        _det(axes[name], *curve)
        for point, mark, (marker, _) in zip(points, marks, _MARKS, strict=True):
            label = f"identify --fpir {point.fpir}"
            axes[name].plot(*100 * np.array(mark), marker, color="black", mfc="none", clip_on=False, label=label)
        axes[name].set(title=f"DET, {name}", xlabel=f"{x}, %", ylabel=f"{y}, %")
        axes[name].legend(loc="upper right")
    _error_against_reject(axes["reject"], evaluation)
    for one in figure.axes:
        one.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return picture.getvalue()


def _scores(axes: Axes, evaluation: Evaluation, pairs: PairScores) -> None:
    bins = np.histogram_bin_edges(np.r_[pairs.genuine, pairs.impostor], 80)
    for name, scores, weights in (
        ("impostor", pairs.impostor, pairs.impostor_weights),
        ("genuine", pairs.genuine, None),
    ):
        axes.stairs(*np.histogram(scores, bins, weights=weights), fill=True, alpha=0.7, label=name)
    for point, (_, line) in zip(evaluation.operating_points, _MARKS, strict=True):
        axes.axvline(point.threshold, color="black", linestyle=line, linewidth=1, label=f"--fpir {point.fpir}")
    axes.set(title="Scores and thresholds", xlabel="score", ylabel="comparisons", yscale="log")
    axes.legend(loc="upper right")


def _cmc(axes: Axes, cmc: list[float]) -> None:
    axes.plot(range(1, len(cmc) + 1), 100 * np.array(cmc), "o-")
    axes.set(title="CMC", xlabel="rank", ylabel="identified, %", ylim=(min(99, 100 * cmc[0] - 0.5), 100.05))


def _det(axes: Axes, false: Array, missed: Array) -> None:
    axes.plot(100 * false, 100 * missed, drawstyle="steps-post")
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(100 * false[false > 0].min(initial=1))))
    axes.set_yscale("symlog", linthresh=0.1)
    axes.set(xlim=(0, 100), ylim=(-0.01, 100))


def _error_against_reject(axes: Axes, evaluation: Evaluation) -> None:
    for kind, style in (("probe", "o-"), ("pair", "x--")):
        curve = np.array([(p.set_aside, p.missed) for p in evaluation.error_against_reject if p.quality_of == kind])
        axes.plot(*(100 * curve.T), style, clip_on=False, label=f"by the {kind}'s quality")
    highest = max(point.missed for point in evaluation.error_against_reject)
    axes.set(
        xlabel="lowest quality set aside, %", ylabel="mates missed, %", xlim=(0, 50), ylim=(0, max(110 * highest, 1))
    )
    axes.set_title(f"Error against reject, at --fpir {evaluation.operating_points[0].fpir}")
    axes.legend(loc="upper right")
