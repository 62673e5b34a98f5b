"""An evaluation's figures as text, for both the command and the report."""

from dataclasses import dataclass

from veinray.results import Estimate, Evaluation

_HINDSIGHT = {
    "fnir_at_fpir_0.001": "FNIR at FPIR 0.1%, in hindsight",
    "fnir_at_fpir_0.01": "FNIR at FPIR 1%, in hindsight",
    "fnir_at_fpir_0.1": "FNIR at FPIR 10%, in hindsight",
    "eer": "EER",
    "frr_at_zero_far": "FRR at zero FAR",
    "far_at_zero_frr": "FAR at zero FRR",
}
_RANKS = {
    "rank_1": "Rank 1",
    "rank_5": "Rank 5",
    "rank_10": "Rank 10",
    "shortlist_recall": "Shortlist recall",
    "failure_to_acquire": "Failures to acquire",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def tables_of(evaluation: Evaluation) -> list[Table]:
    extrapolated = [_extrapolated(evaluation)] if evaluation.extrapolated else []
    ranks = [*_rates(evaluation, _RANKS), ["Lowest rank of perfect recognition", str(evaluation.lowest_perfect_rank)]]
    header = ["Measure", "Value (95% interval)"]
    hindsight = "These thresholds are chosen from the same scores that they are tested on. identify cannot do that."
    return [
        _decisions(evaluation),
        *extrapolated,
        Table("At thresholds chosen in hindsight", header, _rates(evaluation, _HINDSIGHT), [hindsight]),
        Table("Ranks and acquisition", header, ranks, []),
    ]


def _decisions(evaluation: Evaluation) -> Table:
    return Table(
        "What identify decides",
        ["--fpir", "Threshold", "Mates missed (95% interval)", "Strangers named (95% interval)"],
        [
            [str(point.fpir), f"{point.threshold:.1f}", _percent(point.missed), _percent(point.strangers_named)]
            for point in evaluation.operating_points
        ],
        [
            "An ambiguous decision or a rejected probe is a miss. Each search without its mate stands in for a "
            f"stranger's. Rates below 1 in {evaluation.searches:,} are not resolved."
        ],
    )


def _extrapolated(evaluation: Evaluation) -> Table:
    cells, noun = evaluation.extrapolated, "fingers" if evaluation.modality == "finger" else "hands"
    notes = [
        "The thresholds are extrapolated from this set's impostors, and the intervals do not cover the error of that. "
        "Mates that the shortlist would lose at that size are not included."
    ]
    if any(cell.simulated_pairs for cell in cells):
        notes.append(f"Simulated: no subject has probes of two instances, so different subjects' {noun} were paired.")
    notes += dict.fromkeys(f"Not available: {cell.unavailable}." for cell in cells if cell.unavailable)
    return Table(
        f"Extrapolated to {cells[0].gallery_size:,} subjects, at --fpir {cells[0].fpir}",
        [noun.title(), "Samples of each", "Searches", "Threshold", "Mates missed, extrapolated (95% interval)"],
        [
            [
                f"{cell.instances}{', simulated' if cell.simulated_pairs else ''}",
                str(cell.samples),
                f"{cell.searches:,}",
                "" if cell.threshold is None else f"{cell.threshold:.1f}",
                _percent(cell.missed) if cell.missed else "not available",
            ]
            for cell in cells
        ],
        notes,
    )


def _rates(evaluation: Evaluation, titles: dict[str, str]) -> list[list[str]]:
    return [[title, _percent(evaluation.rates[name])] for name, title in titles.items()]


def _percent(rate: Estimate) -> str:
    return f"{rate.value:.2%} ({rate.low:.2%} to {rate.high:.2%})"
