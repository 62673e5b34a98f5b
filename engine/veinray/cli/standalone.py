"""Commands that need no gallery of the user's."""

import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import veinray
from veinray.cli.building import finish
from veinray.cli.display import counted, print_identifications, print_json, print_rows, say
from veinray.cli.options import EXTRACTING, REJECTED, Fmr, Json, Pattern, Weights, with_options
from veinray.decision.calibration import DEFAULT_FMR
from veinray.errors import VeinrayError
from veinray.settings import Modality, Profile, Protocol


@with_options(*EXTRACTING)
def evaluate(
    source: Annotated[str, Argument(help="A manifest or a folder, as for enroll.")],
    report: Annotated[str, Option(metavar="DIR", help="For metrics.json, the scores and report.html.")],
    modality: Annotated[Modality, Option()],
    cropped: Annotated[bool, Option("--cropped", help="The images are ready regions.")] = False,
    profile: Profile = Profile.DEFAULT,
    protocol: Annotated[
        Protocol, Option(help="What is enrolled: the first session, the first image, or all other folds.")
    ] = Protocol.AUTO,
    folds: Annotated[int, Option(help="For kfold.")] = 5,
    gallery_size: Annotated[
        int | None, Option(metavar="N", help="Also extrapolate the misses to a gallery of N subjects.")
    ] = None,
    pattern: Pattern = None,
    **options: Any,
) -> None:
    """Measure accuracy on a labelled set."""
    from veinray.evaluation.tables import tables_of

    result = veinray.evaluate(
        source,
        modality=modality,
        cropped=cropped,
        profile=profile,
        protocol=protocol,
        folds=folds,
        gallery_size=gallery_size,
        pattern=pattern,
        report=report,
        **options,
    )
    for table in tables_of(result):
        print(table.title)
        print_rows([table.header, *table.rows])
        print(*(textwrap.fill(note, 100) for note in table.notes), "", sep="\n")
    if result.repeats:
        say(f"{counted(result.repeats, 'repeated image')} left out")
    finish(
        result.rejections, f"{result.searches:,} searches by the {result.protocol} protocol; see {report}/report.html"
    )


def compare(
    a: Annotated[str, Argument(metavar="IMAGE")],
    b: Annotated[str, Argument(metavar="IMAGE")],
    modality: Annotated[Modality, Option()],
    cropped: Annotated[bool, Option("--cropped", help="The images are ready regions.")] = False,
    fmr: Fmr = DEFAULT_FMR,
    output: Annotated[str | None, Option(metavar="PICTURE", help="Draw both and their alignment in a .png.")] = None,
    as_json: Json = False,
) -> None:
    """Decide whether two images show the same hand or finger, with no gallery. no_match also exits with 0."""
    result = veinray.compare(a, b, modality=modality, cropped=cropped, fmr=fmr, output=output)
    if as_json:
        print_json(result)
    elif not result.error:
        print(f"{result.decision}: score {result.score:.1f}, threshold {result.threshold:.1f}")
        say(f"quality {result.quality_a:.2f} and {result.quality_b:.2f}")
    if result.error:
        say(f"rejected: {result.error}")
        raise Exit(REJECTED)


@with_options()
def synth(
    folder: Annotated[str, Argument(metavar="DIR")],
    modality: Modality = Modality.DORSAL,
    subjects: int = 20,
    samples: Annotated[int, Option(help="To enrol, for each subject. One more is a probe.")] = 3,
    seed: Annotated[int, Option(help="Another seed gives other people.")] = 0,
    **options: Any,
) -> None:
    """Draw synthetic captures, with DIR/enroll.csv and DIR/probes.csv."""
    enroll, probes = veinray.synth(folder, modality=modality, subjects=subjects, samples=samples, seed=seed, **options)
    say(f"{counted(subjects * (samples + 1), 'image')}, listed in {enroll} and {probes}")


@with_options("weights")
def demo(**options: Any) -> None:
    """Enrol synthetic hands through Ray, then identify some of them and some strangers."""
    with tempfile.TemporaryDirectory(prefix="veinray-demo-") as folder:
        root = Path(folder)
        say("Drawing 30 synthetic hands to enrol, and 2 strangers.")
        enroll, _ = veinray.synth(root / "known", modality="dorsal", subjects=30, samples=3, seed=1)
        veinray.synth(root / "strangers", modality="dorsal", subjects=2, samples=1, seed=2)
        truth = {f"1-{n:05}": root / f"known/images/synthetic-1-{n:05}-3.png" for n in range(4)}
        strangers = sorted((root / "strangers/images").glob("*-1.png"))
        say("Starting Ray on loopback.")
        with veinray.Gallery(root / "gallery", address="local", **options) as gallery:
            say(f"{gallery.enroll(enroll, modality='dorsal').enrolled} images enrolled.")
            found = gallery.identify([*truth.values(), *strangers], top=3)
    expected = [*truth, *(None for _ in strangers)]
    names = [f"a new image of {subject}" if subject else "a stranger" for subject in expected]
    print_identifications(replace(record, probe=name) for record, name in zip(found, names, strict=True))
    if [record.subject for record in found] != expected:
        raise VeinrayError("the demo got a wrong answer; see `veinray doctor`")


def export_weights(
    target: Annotated[str, Argument(metavar="FILE")],
    half: Annotated[
        bool, Option("--half", help="Float16: half the size, and not interchangeable with the full weights.")
    ] = False,
    weights: Weights = None,
) -> None:
    """Write VGG-16's convolutions to a small file, for machines with no network."""
    from veinray.templates.weights import export_weights

    export_weights(target, half, weights)
    say(f"{target}: {Path(target).stat().st_size / 1e6:.0f} MB; use it with --weights or VEINRAY_WEIGHTS")
