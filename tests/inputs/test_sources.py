import io
import re
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import ROOT, encoded, image
from veinray import Capture
from veinray.errors import ImageError, InputError, UsageError
from veinray.inputs.images import read_image
from veinray.inputs.sources import Captures, one_person
from veinray.io.tables import write_table
from veinray.results import Rejection


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    return list(Captures(tmp_path / "m.csv", labelled=True))


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        "path,subject\na/é 手.png,007\nb.png,NA\n",
        "\ufeffPath ; SUBJECT\r\na/é 手.png; 007 \r\nb.png;NA",
        "subject\tnote\tpath\n007\tx, y\ta/é 手.png\n\n\t\t\nNA\t\tb.png\n",
        "Hands, March\n,\nsep=,\npath,subject,,\na\\é 手.png,007,,\n,,,\nb.png,NA\n",
        '"path", "subject",note\r"a/é 手.png", "007","two\nlines"\rb.png,NA,\r',
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    got = [(c.path, c.subject, c.problem) for c in read(tmp_path, text)]
    assert got == [(f"{tmp_path}/a/é 手.png", "007", None), (f"{tmp_path}/b.png", "NA", None)]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("file,id\na.png,1", "utf-8", "'path' column"),
        ("path,id\na.png,1", "utf-8", "no column is named 'subject'"),
        ("path,subject,Subject\na.png,1,2", "utf-8", "more than one"),
        ('path,subject\na.png,"1\nb.png,2\n', "utf-8", "line 2: a quotation mark"),
        ("path,subject\né.png,1", "cp1252", "UTF-8"),
        ("path,subject\na.png,1", "utf-16", "UTF-8"),
        ("path,subject\n", "utf-8", "no images"),
    ],
)
def test_an_ambiguous_manifest_is_refused_by_name(tmp_path, text, encoding, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(tmp_path, text, encoding)
    assert "m.csv" in str(error.value)


def test_a_bad_row_is_a_rejection_and_the_rest_go_on(tmp_path):
    rows = read(
        tmp_path,
        f"path,subject\na.png,\n,1\nb.png,Smith, Jo\nc.png,1.23457E+11\nd.png,{'x' * 257}\ne.png,a\x1bb\nftp://a,1\nf.png,1",
    )
    causes = ["no subject", "no path", "more cells", "rounded", "longer than 256", "control", "neither"]
    assert all(cause in row.problem for cause, row in zip(causes, rows[:7], strict=True))
    assert [row.problem for row in rows[7:]] == [None] and rows[2].subject is None


def test_a_parquet_manifest_keeps_ids_as_text(tmp_path):
    pq.write_table(pa.table({"Path": ["a.png"], "subject": ["007"], "session": [2]}), tmp_path / "m.parquet")
    assert [(c.name, c.subject, c.session) for c in Captures(tmp_path / "m.parquet", True)] == [("a.png", "007", "2")]


def test_probes_labels_are_never_read(tmp_path):
    (tmp_path / "m.csv").write_text("path,subject,subject,search\na.png,1,2,x\n")
    assert [(c.subject, c.search) for c in Captures(tmp_path / "m.csv", False)] == [(None, "x")]


@given(st.text("=+-@'\",;a0é/.", min_size=1, max_size=6))
def test_any_id_comes_back_from_a_table_of_rejections_and_is_no_formula(tmp_path, subject):
    write_table(tmp_path / "r.csv", [Rejection("/a.png", subject, None, None, "why", "blank")], Rejection)
    assert not re.match(r'/a.png,"?[=+\-@]', (tmp_path / "r.csv").read_text().splitlines()[1])
    assert [capture.subject for capture in Captures(tmp_path / "r.csv", True)] == [subject]


def test_a_folder_is_labelled_by_its_subfolders_and_junk_is_passed_over(tmp_path):
    touch(
        tmp_path,
        "007/a.PNG",
        "007/left/b.Jpeg",
        "007/Thumbs.db",
        "007/._a.png",
        "__MACOSX/007/a.png",
        "notes.txt",
        "stray.png",
    )
    (tmp_path / "007/loop").symlink_to(tmp_path)
    got = [(c.subject, c.instance, bool(c.problem)) for c in Captures(tmp_path, True)]
    assert got == [("007", None, False), ("007", "left", False), (None, None, True)]


@pytest.mark.parametrize(
    ("example", "labels"),
    [
        ("001/left/index_1.bmp", ("001", "left/index", None)),
        ("001_l_850_01.jpg", ("001", "l", None)),
        ("F0101.bmp", ("01", None, None)),
        ("1st_session/vein001_1/01.jpg", ("001", "1", "1")),
    ],
)
def test_the_manuals_patterns_read_the_public_sets(tmp_path, example, labels):
    pattern = re.search(rf"\| `{example}` \| `(.*)` \|", (ROOT / "docs/images.md").read_text())[1]
    touch(tmp_path, example, "zz.png")
    first, stray = Captures(tmp_path, True, pattern)
    assert (first.subject, first.instance, first.session) == labels
    assert "does not match" in stray.problem


@pytest.mark.parametrize("pattern", ["(", r"\d+", "(?P<subject>.)(?P<sesion>.)"])
def test_a_wrong_pattern_is_wrong_usage(tmp_path, pattern):
    with pytest.raises(UsageError, match="pattern"):
        Captures(tmp_path, True, pattern)


def test_a_pattern_that_could_label_nothing_is_wrong_usage():
    with pytest.raises(UsageError, match="pattern"):
        Captures([Capture("a.png", "1")], True, "(?P<subject>.)")


def test_a_given_label_replaces_only_its_own_kind(tmp_path):
    touch(tmp_path, "left-2.png")
    (tmp_path / "m.csv").write_text("path,instance,session\nleft-2.png,left,2\n")
    for source, pattern in [(tmp_path, r"(?P<instance>\w+)-(?P<session>\d)"), (tmp_path / "m.csv", None)]:
        for given_labels, expected in [({}, ("a", "left", "2")), ({"session": "9"}, ("a", "left", "9"))]:
            (capture,) = Captures(source, True, pattern, {"subject": "a"} | given_labels)
            assert (capture.subject, capture.instance, capture.session) == expected


def test_a_dangling_link_is_a_rejection_whatever_it_led_to(tmp_path):
    touch(tmp_path, "007/notes.txt")
    for link in ("007/a.png", "008"):
        (tmp_path / link).symlink_to(tmp_path / "unmounted")
    picture, folder = Captures(tmp_path, True)
    assert picture.subject == "007" and "link to something" in folder.problem
    with pytest.raises(ImageError, match="link to something"):
        read_image(picture.image)


def test_every_unicode_space_becomes_a_plain_one_and_nothing_else_is_folded():
    def cleaned(text):
        capture = Capture(b"", text, text, text).labelled()
        return {capture.subject, capture.instance, capture.session}

    for space in (c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) == "Zs"):
        assert cleaned(f"{space}Jo{space}Doe{space}") == {"Jo Doe"}
    for text in ("Jo  Doe", "jo doe", "Jo\u200cDoe", "\uff10\uff17", "\ufb01", "x\u00b2"):
        assert cleaned(text) == {text}


def test_open_files_and_pillow_images_are_the_same_sample_as_the_file(tmp_path):
    grey, exif, written = image(0), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(grey).save(written, "PNG")
    (tmp_path / "a.png").write_bytes(turned := encoded(np.rot90(grey).copy(), exif=exif))
    loaded = Image.open(io.BytesIO(turned))
    loaded.load()
    with (tmp_path / "a.png").open("rb") as file, Image.open(tmp_path / "a.png") as opened:
        named = [file, opened]
        for source in [*named, written, loaded, Image.fromarray(grey).convert("RGB"), bytearray(turned)]:
            for captures in (Captures(source, False), Captures([Capture(source)], False)):
                (capture,) = captures
                assert np.array_equal(read_image(capture.image), grey)
                assert capture.name == (str(tmp_path / "a.png") if any(source is one for one in named) else "image 1")
    assert "closed" in next(iter(Captures(file, False))).problem


@pytest.mark.parametrize(("source", "cause"), [(io.StringIO("path"), "binary mode"), (7, "not int"), ([None], "None")])
def test_what_is_no_image_is_wrong_usage(source, cause):
    with pytest.raises(UsageError, match=cause):
        Captures(source, False)


def test_a_data_frame_is_a_manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pa.table({"Path": ["a.png", None], "subject": ["007", "8"], "session": [None, 2], "note": [1.5, 2]})
    assert [(c.path, c.subject, c.session, c.problem) for c in Captures(frame, True)] == [
        (f"{tmp_path}/a.png", "007", None, None),
        (None, "8", "2", "the row has no path"),
    ]
    for wrong, cause in [({"file": ["a.png"]}, "no column"), ({"path": ["a.png"], "subject": [7.0]}, "fractions")]:
        with pytest.raises(InputError, match=cause):
            Captures(pa.table(wrong), True)


def test_images_of_one_person_cannot_be_several_searches():
    assert [capture.search for capture in one_person(["a.png", "b.png"])] == ["a.png, b.png"] * 2
    with pytest.raises(UsageError, match="2 searches"):
        one_person([Capture("a.png", search="1"), Capture("b.png", search="2")])
