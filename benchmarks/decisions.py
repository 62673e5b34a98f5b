"""Decisions on real images in awkward galleries: python -m benchmarks.decisions DATA [EXTRACTOR]"""

import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks import changes
from benchmarks.faults import FAULTS
from benchmarks.first_release import empty_gallery
from benchmarks.real import MAIN, RealSet, search
from benchmarks.report import table
from veinray.evaluation.trials import scratch_gallery
from veinray.inputs.images import read_image
from veinray.settings import EXTRACTOR_VERSION

MILLION = 1_000_000
ALIASES = 50


@contextmanager
def enrolled(real, captures):
    with tempfile.TemporaryDirectory() as folder, empty_gallery(f"{folder}/gallery", real.settings) as gallery:
        gallery.enroll(captures)
        yield gallery


def poor_alike(real, fault, counts=(1, 6), sound=80):
    """Strangers named, and searched, with so many poor images enrolled beside the sound ones. All have one fault."""
    captures = real.captures("enroll1")
    sound = min(sound, len(captures) - 31)
    good, poor = real.extracted(captures[:sound]), real.changed(captures[sound : sound + 31], fault)
    named = searched = 0
    for count in counts:
        with scratch_gallery(real.settings, good + poor[:count]) as gallery:
            found = gallery.identify([probe for _, probe in poor[count:]], 1, 0.001)
        named, searched = named + sum(r.decision in ("match", "ambiguous") for r in found), searched + len(found)
    return named, searched


def returning(real, subjects):
    """A third of the subjects come back under new IDs, with their last image."""
    own = dict(list(real.by_subject().items())[:subjects])
    back = list(own)[::3]
    again = [replace(own[subject][-1], subject=f"{subject} again") for subject in back]
    return own, again, {capture.subject: subject for capture, subject in zip(again, back, strict=True)}


def installer(real, subjects):
    """One hand is enrolled under many IDs. Its images are used several times each, slightly moved."""
    own, random = dict(list(real.by_subject().items())[:subjects]), np.random.default_rng(0)
    subject, images = next(iter(own.items()))
    pixels = (read_image(images[number % len(images)].image) for number in range(ALIASES))
    moved = (changes.moved(image, random, 3, 0.02, 0.03, cv2.BORDER_REPLICATE) for image in pixels)
    again = [replace(images[0], image=image, subject=f"alias {number}") for number, image in enumerate(moved)]
    return own, again, {capture.subject: subject for capture in again}


def duplicates(real, case, subjects=90):
    """Percentages: others accepted before and after; duplicates that `dedupe` lists, and that are refused on entry.

    Then the count of false pairs and false refusals.
    """
    own, again, truth = case(real, subjects)
    others = [images[-1] for subject, images in own.items() if subject not in truth.values()]

    def accepted(gallery):
        return 100 * np.mean([r.subject == c.subject for r, c in zip(gallery.identify(others), others, strict=True)])

    firsts = [images[0] for images in own.values()]
    with enrolled(real, firsts) as gallery:
        before = accepted(gallery)
        gallery.enroll(again)
        after, pairs = accepted(gallery), [(pair.subject_a, pair.subject_b) for pair in gallery.dedupe()]
    right = [pair for pair in pairs if truth.get(pair[0], pair[0]) == truth.get(pair[1], pair[1])]
    with enrolled(real, firsts[: subjects // 2]) as gallery:
        rejections = gallery.enroll(firsts[subjects // 2 :] + again, reject_duplicates=True).rejections
    refused = {rejection.subject for rejection in rejections if rejection.code == "duplicate"}
    listed, stopped = (100 * len(truth.keys() & found) / len(truth) for found in (set(sum(right, ())), refused))
    return before, after, listed, stopped, len(pairs) - len(right) + len(refused - truth.keys())


def two_hands(real, most=3):
    """The percentages accepted at a million subjects' threshold, with one hand and with both, and strangers named."""

    def as_person(capture, **labels):
        return replace(capture, subject=capture.subject[:-1], instance=capture.subject[-1], **labels)

    own = real.by_subject()
    people = sorted({hand[:-1] for hand in own if all(len(own.get(hand[:-1] + side, ())) > 3 for side in "LR")})
    strangers, mates = people[::5], [person for at, person in enumerate(people) if at % 5]

    def searches(people):
        return [
            as_person(own[person + side][3 + turn], search=f"{person} {turn}")
            for person in people
            for turn in range(most)
            for side in "LR"
        ]

    with enrolled(real, [as_person(own[hand][0]) for hand in own if hand[:-1] not in strangers]) as gallery:
        fpir, both = 0.001 * gallery.info().subjects / MILLION, searches(mates)
        one = gallery.identify([replace(capture, search=None) for capture in both], fpir=fpir)
        two = gallery.identify(both, fpir=fpir)
        named = [record.decision != "no_match" for record in gallery.identify(searches(strangers))]
    shares = (
        100 * np.mean([record.subject == capture.subject for record, capture in zip(*pair, strict=True)])
        for pair in ((one, both), (two, both[::2]))
    )
    return *shares, f"{sum(named)} of {len(named)}"


def two_sensors(real):
    """Mates accepted from the second sensor: with the first's sample enrolled, and with one from each."""
    own = real.by_subject().values()
    firsts, seconds = [images[0] for images in own], [[c for c in images if c.session == "2"] for images in own]
    probes = real.extracted([capture for images in seconds for capture in images[1:]])
    for captures in (firsts, firsts + [images[0] for images in seconds]):
        with scratch_gallery(real.settings, real.extracted(captures)) as gallery:
            yield f"{search(gallery, probes).right} of {len(probes)}"


def main(data, extractor):
    sets = {name: RealSet(data, name, extractor=extractor) for name in (*MAIN, "finger-raw", "palm-poses")}
    rows = ((fault.__name__, *("{} of {}".format(*poor_alike(sets[name], fault)) for name in MAIN)) for fault in FAULTS)
    table("Strangers named, when they and enrolled images have the same fault", ["Fault", *MAIN], rows)
    header = ["Set", "Case", "Others accepted before", "After", "Listed", "Refused", "False"]
    rows = (
        (name, case.__name__, *(f"{figure:.0f}" for figure in duplicates(sets[name], case, subjects)))
        for name, subjects in zip(MAIN, (90, 90, 60), strict=True)
        for case in (returning, installer)
    )
    table("Duplicates", header, rows)
    one, two, named = two_hands(sets["dorsal"])
    table("At a million subjects", ["One hand", "Both", "Strangers named"], [(f"{one:.1f}", f"{two:.1f}", named)])
    rows = ((name, *two_sensors(sets[name])) for name in ("finger-raw", "palm-poses"))
    table("Probes from a second sensor", ["Set", "The first enrolled", "Both enrolled"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else EXTRACTOR_VERSION)
