import json
import shutil

import jsonschema
import pyarrow.parquet as pq

from tests.support import ROOT, encoded, image, name


def valid(text, schema):
    records = list(map(json.loads, text.splitlines()))
    for record in records:
        jsonschema.validate(record, json.loads((ROOT / f"schemas/{schema}.schema.json").read_text()))
    return records


def test_the_desk_attributes_and_the_trail(veinray, path, dataset, tmp_path):
    (tmp_path / "good.png").write_bytes(encoded(image(20)))
    (manifest := tmp_path / "m.csv").write_text("path,subject,site\ngood.png,a,north\nlate.png,a,north\n")
    enroll = "enroll", path, manifest, "--all-or-none", "--attributes", "site,desk=4"
    status, _, err = veinray(*enroll, "--rejects", tmp_path / "r.jsonl")
    assert status == 3 and "withheld: " in err and "0 enrolled" in err
    assert [r["code"] for r in valid((tmp_path / "r.jsonl").read_text(), "rejection")] == ["withheld", "unreadable"]
    (tmp_path / "late.png").write_bytes(encoded(image(20, 1)))
    assert veinray(*enroll)[0] == 0
    assert valid(veinray("set", path, name(1), "site==a,b", "--json")[1], "subject")[0]["attributes"] == {
        "site": "=a,b"
    }
    assert veinray("set", path, "a", "site=x", "Site=y")[0] == 2
    assert veinray("subjects", path, "--where", "site=north")[1].split()[-4:] == ["a", "2", "4", "north"]
    for suffix in ("parquet", "csv"):
        assert veinray("subjects", path, "--output", tmp_path / f"s.{suffix}")[0] == 0
    assert pq.read_table(tmp_path / "s.parquet")["attributes"][0].as_py() == [("desk", "4"), ("site", "north")]

    probe = dataset / f"{name(1)}-2.png"
    assert ["1 matched" in veinray("identify", path, probe, "--where", f"site={v}")[2] for v in ("=a,b", "north")] == [
        True,
        False,
    ]
    assert veinray("identify", path, probe, "--where", "stie=north")[:2] == (2, "")
    assert veinray("audit", path, "--subject", "a", "--since", "2020-01-01", "--output", tmp_path / "a.jsonl")[0] == 0
    assert [r["decision"] for r in valid((tmp_path / "a.jsonl").read_text(), "audit")] == ["enrolled"]
    assert veinray("audit", path, "--keep-days", 30) == (0, "", "records are kept for 30 days\n")


def test_a_key_is_printed_alone_and_once(veinray, path, tmp_path):
    status, key, _ = veinray("keys", "add", path, "north desk", "--role", "enroll")
    assert status == 0 and len(key.split()) == 1 and key.strip() not in veinray("keys", "list", path)[1]
    veinray("keys", "list", path, "--output", tmp_path / "k.jsonl")
    assert [(k["name"], k["role"]) for k in valid((tmp_path / "k.jsonl").read_text(), "key")] == [
        ("north desk", "enroll")
    ]
    assert [veinray("keys", "revoke", path, "north desk")[0] for _ in range(2)] == [0, 1]
    assert veinray("keys", "add", tmp_path / "absent", "a", "--role", "admin")[0] == 1


def test_a_merge_removes_nothing_without_yes(veinray, path, tmp_path):
    backup = shutil.copytree(path, tmp_path / "backup")
    veinray("erase", path, name(1), "--yes")
    status, _, err = veinray("merge", backup, path, "--erasures-only")
    assert status == 2 and "--yes" in err and name(1) in veinray("list", backup)[1]
    assert valid(veinray("merge", backup, path, "--erasures-only", "--yes", "--json")[1], "merge")[0]["removed"] == 2


def test_compare_gives_the_decision_and_names_a_bad_image(veinray, dataset):
    first, options = dataset / f"{name(1)}-0.png", ("--modality", "dorsal")
    assert veinray("compare", first, dataset / f"{name(1)}-2.png", *options)[1].startswith("match: score ")
    status, out, _ = veinray("compare", first, dataset / f"{name(2)}-2.png", *options, "--json")
    assert (status, valid(out, "comparison")[0]["decision"]) == (0, "no_match")
    status, _, err = veinray("compare", first, "gone.png", *options)
    assert status == 3 and "gone.png" in err
