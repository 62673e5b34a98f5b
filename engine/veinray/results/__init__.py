"""What the public methods return. `dataclasses.asdict` of one is the record that commands and the service give."""

from veinray.results.evaluations import Estimate, Evaluation, Score
from veinray.results.galleries import CheckReport, Enrolment, Info, Operation, Planned, Receipt, Rejection, Sample
from veinray.results.searches import Candidate, Decision, Duplicate, Identification, Parts, Stray, Verification

__all__ = [
    "Candidate",
    "CheckReport",
    "Decision",
    "Duplicate",
    "Enrolment",
    "Estimate",
    "Evaluation",
    "Identification",
    "Info",
    "Operation",
    "Parts",
    "Planned",
    "Receipt",
    "Rejection",
    "Sample",
    "Score",
    "Stray",
    "Verification",
]
