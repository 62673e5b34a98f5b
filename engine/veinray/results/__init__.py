"""What the public methods return. `dataclasses.asdict` of one is the record that commands and the service give."""

from veinray.results.evaluations import Estimate, Evaluation, Score
from veinray.results.galleries import CheckReport, Enrolment, Info, Operation, Planned, Receipt, Rejection, Sample
from veinray.results.searches import (
    Candidate,
    Comparison,
    Decision,
    Duplicate,
    Identification,
    Parts,
    Stray,
    Verification,
)
from veinray.results.sites import Action, AuditRecord, KeptAttribute, Key, Merge, Role, Subject, SubjectPage

__all__ = [
    "Action",
    "AuditRecord",
    "Candidate",
    "CheckReport",
    "Comparison",
    "Decision",
    "Duplicate",
    "Enrolment",
    "Estimate",
    "Evaluation",
    "Identification",
    "Info",
    "KeptAttribute",
    "Key",
    "Merge",
    "Operation",
    "Parts",
    "Planned",
    "Receipt",
    "Rejection",
    "Role",
    "Sample",
    "Score",
    "Stray",
    "Subject",
    "SubjectPage",
    "Verification",
]
