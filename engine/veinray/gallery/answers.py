"""From the templates of searches to their candidates and decisions, on one version of a gallery."""

from dataclasses import dataclass, field

import numpy as np

from veinray.decision.evidence import add_up, best_of, group_instances
from veinray.decision.verdict import decide
from veinray.errors import Code
from veinray.gallery.searcher import OpenVersion
from veinray.kernels.arrays import Array
from veinray.results import Candidate, Decision
from veinray.search.cascade import FINALISTS
from veinray.search.comparison import compare_entries
from veinray.workers.tasks import Probe


@dataclass(frozen=True)
class Search:
    """Images of one person."""

    images: list[Probe]

    @property
    def name(self) -> str:
        return self.images[0].search or self.images[0].name

    @property
    def templates(self) -> Array:
        """(usable images, views)."""
        return np.array([image.views for image in self.images if image.views is not None])

    @property
    def quality(self) -> float | None:
        """The best image's, or None if all were rejected."""
        return max((image.quality for image in self.images if image.quality is not None), default=None)

    @property
    def error(self) -> str | None:
        rejected = [image for image in self.images if image.problem]
        return "; ".join(f"{i.name}: {i.problem}" if i.search else str(i.problem) for i in rejected) or None

    @property
    def code(self) -> Code | None:
        return next((image.code for image in self.images if image.problem), None)


@dataclass(frozen=True)
class Answer:
    decision: Decision
    candidates: list[Candidate] = field(default_factory=list)
    threshold: float | None = None

    @staticmethod
    def without_candidates(search: Search) -> "Answer":
        return Answer("error" if search.quality is None else "no_match")


def among_all(version: OpenVersion, searches: list[Search], top: int, fpir: float, exhaustive: bool) -> list[Answer]:
    """1:N."""
    cascade, templates = version.cascade, [search.templates for search in searches]
    if not (usable := [own for own in templates if len(own)]):
        return list(map(Answer.without_candidates, searches))
    probes = version.encoder.probes(np.concatenate(usable))
    lists = cascade.search(probes, max(top, FINALISTS), exhaustive)
    named, answers, start = cascade.candidates(lists), [], 0
    for search, own in zip(searches, templates, strict=True):
        places, start = slice(start, start + len(own)), start + len(own)
        if not len(own):
            answers.append(Answer.without_candidates(search))
            continue
        candidates = named[places]
        if len(own) > 1:  # a subject that any image lists is scored against all of them
            owners = np.unique(np.concatenate(lists[places])["owner"])
            candidates = cascade.candidates(cascade.against(probes[places], [owners] * len(own)))
        answer = weigh(version, own, probes[places], candidates, fpir, cascade.templates, cascade.subjects)
        listed = max(top, 2) if answer.decision == "ambiguous" else top
        answers.append(Answer(answer.decision, answer.candidates[:listed], answer.threshold))
    return answers


def against_one(version: OpenVersion, search: Search, owner: Array, samples: int, fmr: float) -> Answer:
    """1:1, against the subject with this key and so many samples."""
    if not len(templates := search.templates):
        return Answer.without_candidates(search)
    probes, cascade = version.encoder.probes(templates), version.cascade
    candidates = cascade.candidates(cascade.against(probes, [owner] * len(probes)), samples)
    return weigh(version, templates, probes, candidates, fmr, samples, 1)


def weigh(
    version: OpenVersion,
    templates: Array,
    probes: Array,
    lists: list[list[Candidate]],
    rate: float,
    samples: int,
    subjects: int,
) -> Answer:
    """One search's answer, from each image's candidates among so many samples of so many subjects."""
    calibration, encoder = version.cascade.calibration, version.encoder
    instances, candidates = lists, lists[0]
    if len(lists) > 1:
        entries = encoder.encode(templates[:, 0])

        def compare(image: int, others: list[int]) -> Array:
            return calibration.fuse(compare_entries(encoder.stages, probes[image], entries[others])).max(0)

        groups = group_instances(len(lists), compare, calibration)
        instances = [best_of([lists[image] for image in group]) for group in groups]
        candidates = add_up(instances, calibration, samples / subjects, probes.size / len(groups))
    # Each view of each image is a try for a stranger, and so is each number of instances that may be added.
    threshold = round(calibration.threshold(rate, samples * probes.size * len(instances)), 3)
    leaders = [own[0] for own in instances if own]
    return Answer(decide(candidates, threshold, calibration, leaders), candidates, threshold)
