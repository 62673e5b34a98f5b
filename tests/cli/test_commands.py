import csv
import json
import os
import subprocess
import sys

import jsonschema
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, VEINRAY, contents, encoded, image, name


def test_rejections_give_status_3_and_a_table_that_can_be_fed_back(veinray, path, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/good.png").write_bytes(encoded(image(20)))
    (tmp_path / "in/m.csv").write_text("path,subject\ngood.png,a\nlate.png,=b\n")
    status, out, err = veinray("enroll", path, tmp_path / "in/m.csv", "--rejects", tmp_path / "r.csv")
    assert (
        (status, out) == (3, "")
        and "late.png: cannot be read: no such file" in err
        and "1 enrolled, 0 already there, 1 rejected" in err
    )
    (tmp_path / "in/late.png").write_bytes(encoded(image(21)))
    assert veinray("enroll", path, tmp_path / "r.csv")[0] == 0
    assert veinray("list", path, "--output", tmp_path / "l.csv")[0] == 0
    assert (tmp_path / "l.csv").read_text().splitlines()[1].startswith("'=b,")
    assert veinray("list", path)[1].splitlines()[1].startswith("=b ")


def test_every_output_format_holds_the_same_published_records(veinray, path, dataset, tmp_path):
    for suffix in ("jsonl", "csv", "parquet"):
        assert veinray(
            "identify", path, dataset / "probes.csv", "gone.png", "--top", 2, "--output", tmp_path / f"r.{suffix}"
        )[:2] == (3, "")
        assert (tmp_path / f"r.{suffix}").stat().st_mode & 0o777 == 0o600
    records = [json.loads(line) for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == records
    with (tmp_path / "r.csv").open() as file:
        assert [json.loads(row["candidates"]) for row in csv.DictReader(file)] == [
            record["candidates"] for record in records
        ]
    for record in records:
        jsonschema.validate(record, json.loads((ROOT / "schemas/identification.schema.json").read_text()))
    assert [record["decision"] for record in records] == ["match"] * 12 + ["no_match"] * 3 + ["error"]


def test_exit_statuses(veinray, path, dataset, tmp_path):
    probe = dataset / f"{name(1)}-2.png"
    cases = [
        (0, "verify", path, name(2), probe),
        (0, "check", path),
        (1, "info", tmp_path / "none"),
        (1, "verify", path, "nobody", probe),
        (1, "enroll", path, tmp_path / "none.csv"),
        (1, "identify", path, probe, "--output", tmp_path / "no/folder.csv"),
        (2, "identify", path, probe, "--output", "r.xlsx"),
        (2, "identify", path, dataset / "probes.csv", "--output", dataset / "probes.csv"),
        (2, "identify", path, probe, "--fpir", 2),
        (2, "enroll", path, dataset / "enroll.csv", "--modality", "palm"),
        (2, "erase", path, name(1)),
        (2, "erase", path, name(1), "--sample", "00" * 16, "--yes"),
        (3, "verify", path, name(1), tmp_path / "none.png"),
    ]
    assert [veinray(*arguments)[0] for _, *arguments in cases] == [status for status, *_ in cases]
    min((path / "segments").iterdir()).unlink()
    assert veinray("check", path)[0] == 1


def test_json_output(veinray, path, dataset):
    assert (
        json.loads(veinray("verify", path, name(1), dataset / f"{name(1)}-2.png", "--json")[1])["decision"] == "match"
    )
    assert json.loads(veinray("erase", path, name(1), "--yes", "--json")[1])["templates"] == 2
    info = json.loads(veinray("info", path, "--json")[1])
    assert (info["subjects"], info["templates"]) == (11, 22)


def test_verify_and_explain_use_every_image(veinray, path, dataset, tmp_path):
    images = [dataset / f"{name(subject)}-2.png" for subject in (14, 1)]
    assert json.loads(veinray("verify", path, name(1), *images, "--json")[1])["decision"] == "match"
    status, out, _ = veinray("explain", path, *images, "--output", tmp_path / "stages.png")
    assert status == 0 and " match " in out and name(1) in out.splitlines()[1].split()


def test_work_is_finished_when_nobody_reads_the_messages(path, dataset, tmp_path):
    (tmp_path / "m.csv").write_text(f"path,subject\ngone.png,a\n{dataset}/{name(14)}-2.png,b\n")
    reader, writer = os.pipe()
    os.close(reader)

    def status(*arguments):
        return subprocess.run([*VEINRAY, *arguments], stdout=writer, stderr=writer, cwd=tmp_path).returncode

    assert status("identify", path, "m.csv", "--output", "r.jsonl") == 3
    assert [json.loads(line)["decision"] for line in (tmp_path / "r.jsonl").open()] == ["error", "no_match"]
    status("enroll", path, "m.csv", "--dry-run", "--rejects", "rejects.csv")
    assert "gone.png" in (tmp_path / "rejects.csv").read_text()
    os.close(writer)


KILLED_WHILE_WRITING = """
import os, signal, sys
from veinray.io.tables import write_table
from veinray.results import Score

def records():
    yield from [Score("probe", "subject", 1.0)] * 30_000
    os.kill(os.getpid(), signal.SIGKILL)

write_table(sys.argv[1], records(), Score)
"""


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_kill_while_the_output_is_written_leaves_only_the_old_file(tmp_path, suffix):
    (output := tmp_path / f"r.{suffix}").write_text("old")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, output]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}).returncode == -9
    assert contents(tmp_path) == {output: b"old"} and list(tmp_path.iterdir()) == [output]


def test_output_is_written_where_a_nameless_file_cannot_be_linked(veinray, path, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # all that a kernel without it understands
    assert veinray("list", path, "--output", tmp_path / "out/l.csv")[0] == 0
    (file,) = (tmp_path / "out").iterdir()
    assert (file.name, file.stat().st_mode & 0o777, len(file.read_text().splitlines())) == ("l.csv", 0o600, 25)


def test_a_file_name_cannot_drive_the_terminal(veinray, path):
    _, out, err = veinray("identify", path, "\x1b[2J.png")
    assert "\x1b" not in out + err and "\\x1b[2J.png" in out


def test_synth_repeats_itself_and_spares_other_manifests(veinray, tmp_path):
    for folder in ("a", "a", "b"):
        assert (
            veinray("synth", tmp_path / folder, "--modality", "finger", "--subjects", 2, "--samples", 2, "--seed", 5)[0]
            == 0
        )
    first, second = (sorted(contents(tmp_path / folder).values()) for folder in "ab")
    assert first == second and len(set(first)) == 8
    (tmp_path / "a/enroll.csv").write_text("path,subject\nmine.png,1\n")
    assert veinray("synth", tmp_path / "a")[0] == 1


def test_doctor_gives_a_fix_for_each_failure(veinray, tmp_path):
    status, out, _ = veinray("doctor", tmp_path, tmp_path / "unmounted", "--weights", tmp_path / "none")
    assert status == 1 and out.count("FAIL") == out.count("fix:") >= 2 and f"ok    storage: {tmp_path}\n" in out


def loaded_by(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


def test_commands_load_only_what_they_need(original, dataset):
    command = "from veinray.cli.main import run; run({!r})".format
    assert not {"torch", "ray", "numba", "faiss"} & (
        loaded_by(command(["--help"])) | loaded_by(command(["info", str(original)]))
    )
    assert not {"torch", "ray"} & loaded_by(command(["identify", str(original), str(dataset / f"{name(1)}-2.png")]))


def test_array_code_needs_no_ray_faiss_or_storage():
    modules = "stages.extraction", "index.encoder", "search.comparison"
    assert not {"ray", "faiss", "deltalake", "pyarrow"} & loaded_by(
        "import " + ", ".join(f"veinray.{module}" for module in modules)
    )
