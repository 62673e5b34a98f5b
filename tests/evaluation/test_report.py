import base64
import json
import re
from dataclasses import replace

import pytest

from tests.support import contents, hands, image, name, write_set
from veinray import Capture, Gallery, evaluate
from veinray.cli.main import run as command
from veinray.errors import InputError, UsageError
from veinray.evaluation import run
from veinray.inputs.images import content_hash


def test_a_repeated_image_changes_no_rate(tmp_path):
    rows = [*hands(range(4), (0, 1)), Capture(tmp_path / "absent.png", name(0))]
    plain = evaluate(rows, modality="dorsal")
    repeated = evaluate([rows[0], *rows, rows[3], rows[-1], replace(rows[2], subject=name(3))], modality="dorsal")
    assert (repeated.searches, repeated.rates, plain.rates["rank_1"].value) == (5, plain.rates, 4 / 5)
    assert (repeated.operating_points, repeated.repeats) == (plain.operating_points, 3)
    assert [rejection.code for rejection in repeated.rejections] == ["unreadable", "same_image"]


def test_a_mate_beyond_the_list_is_shown_by_its_best_sample(tmp_path):
    enrolled = [replace(capture, session="1") for capture in hands([0], (0, 1, 2)) + hands(range(1, 30))]
    probes = [Capture(image(other, 1), name(0), session="2", name=f"mislabelled-{other}") for other in range(1, 19)]
    result = evaluate(enrolled + probes, modality="dorsal", report=tmp_path / "out")
    assert result.lowest_perfect_rank > 10
    gallery = Gallery(tmp_path / "gallery")
    gallery.enroll(enrolled, modality="dorsal")
    names = {content_hash(capture.image).hex(): capture.name for capture in enrolled}
    best = sorted(((gallery.verify(name(0), p).candidate, p.name) for p in probes), key=lambda pair: pair[0].score)
    weakest = (tmp_path / "out/report.html").read_text().split("<h2>Weakest mates")[1].split("<h2>")[0]
    shown = re.findall(r"Probe of \S+ ([^<]+)<br>Enrolled as \S+ ([^<]+)", weakest)
    assert shown == [(probe, names[mate.sample]) for mate, probe in best[:6]]
    assert {sample for _, sample in shown} != {enrolled[0].name}


@pytest.mark.parametrize("file", ["genuine.csv", "impostor.csv", "metrics.json", "report.html"])
def test_the_report_never_replaces_an_input(file, tmp_path, monkeypatch):
    rows, data = hands(range(2), (0, 1)), tmp_path / "data"
    data.mkdir()
    if file.endswith(".csv"):
        manifest = write_set(data / file, rows)
    else:
        manifest = write_set(data / "all.csv", [replace(rows[0], name=file), *rows[1:]])
    (tmp_path / "link").symlink_to(data)
    before = contents(data)
    monkeypatch.setattr(run, "extract_probes", lambda *_: pytest.fail("the work began"))
    for source, report in ((manifest, data), (iter([manifest]), tmp_path / "link")):
        with pytest.raises(UsageError, match=f"{file} is an input"):
            evaluate(source, modality="dorsal", report=report)
    with pytest.raises(UsageError, match="needs a folder"):
        evaluate(manifest, modality="dorsal", report=manifest)
    assert contents(data) == before


JUNK = Capture(b"junk", name(0))
DEGENERATE = {
    "one search": lambda: hands([0], (0, 1)) + hands([1]),
    "every mate wrong": lambda: [*hands([0, 1]), Capture(image(1, 1), name(0)), Capture(image(0, 1), name(1))],
    "most probes rejected": lambda: [*hands([0]), JUNK, JUNK, JUNK, *hands([1], (0, 1))],
    "a subject not enrolled": lambda: [JUNK, *hands([0]), *hands([1], (0, 1))],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("profile", ["default", "paper"])
@pytest.mark.parametrize("case", DEGENERATE)
def test_a_degenerate_set_gives_finite_figures(case, profile, tmp_path):
    evaluate(DEGENERATE[case](), modality="dorsal", profile=profile, gallery_size=10**10, report=tmp_path)
    json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    page = (tmp_path / "report.html").read_text()
    plots = base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)', page)[1]).decode()
    scores = (tmp_path / "genuine.csv").read_text() + (tmp_path / "impostor.csv").read_text()
    assert not re.search(r"\b(nan|inf|infinity)\b", re.sub(r'src="[^"]+"', "", page) + plots + scores, re.IGNORECASE)


def test_a_set_with_no_usable_probe_is_refused():
    with pytest.raises(InputError, match="too few images"):
        evaluate([*hands([0, 1]), JUNK], modality="dorsal")
    with pytest.raises(InputError, match="repeats count once"):
        evaluate(hands([0, 1]) * 2, modality="dorsal")


def test_the_command_leads_with_its_own_threshold_and_can_be_run_again(tmp_path, capsys):
    manifest = write_set(tmp_path / "all.csv", hands(range(3), (0, 1)) + hands([0]))
    (tmp_path / "metrics.json").write_text("from an earlier run")
    with pytest.raises(SystemExit, match=r"^0$"):
        command(["evaluate", str(manifest), "--modality=dorsal", f"--report={tmp_path}", "--gallery-size=5000"])
    printed = capsys.readouterr()
    titles = [table.splitlines()[0] for table in printed.out.strip().split("\n\n")]
    assert titles[:3] == [
        "What identify decides",
        "Extrapolated to 5,000 subjects, at --fpir 0.001",
        "At thresholds chosen in hindsight",
    ]
    threshold = json.loads((tmp_path / "metrics.json").read_text())["operating_points"][0]["threshold"]
    assert printed.out.splitlines()[2].split()[:3] == ["0.001", f"{threshold:.1f}", "0.00%"]
    assert "1 repeated image left out" in printed.err
