"""Attributes, and searching part of a gallery by them."""

import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, everything, flip_byte, hands, image, name, write_set
from veinray import Gallery
from veinray.errors import UnknownSubjectError, UsageError
from veinray.gallery.subsets import Matching
from veinray.index.cache import owner_keys
from veinray.search.cascade import Cascade, Lengths
from veinray.settings import Settings
from veinray.store.attributes import ROWS, Attributes
from veinray.store.folder import Folder
from veinray.store.snapshot import State


@pytest.fixture
def sites(gallery):
    """Subjects 0 to 3 are in the north and 4 to 7 in the south. The rest have no site."""
    gallery.enroll(hands(range(4)), attributes={"site": "north"})
    gallery.enroll(hands(range(4, 8)), attributes={"site": "south"})
    gallery.enroll(hands([1, 5, 9]), attributes={"year": 1980})
    return gallery


def searched(gallery, where, **options):
    (found,) = gallery.identify(image(1, 2), top=12, where=where, **options)
    return sorted(int(candidate.subject[-3:]) for candidate in found.candidates)


@pytest.mark.parametrize("exhaustive", [False, True])
def test_values_of_one_name_are_any_and_names_are_all(sites, exhaustive):
    for where, expected in [
        ({"site": "north"}, [0, 1, 2, 3]),
        (["site=north", " Site = south"], list(range(8))),
        ({"site": ["north", "south"], "year": 1980}, [1, 5]),
        ("site=west", []),
        ({"site": []}, []),
        (None, list(range(12))),
    ]:
        assert searched(sites, where, exhaustive=exhaustive) == expected
        assert not expected or [int(one.subject[-3:]) for one in sites.subjects(where=where).subjects] == expected


def test_a_part_has_the_threshold_of_its_own_size(sites):
    whole, north, south, nobody = (
        sites.identify(image(1, 2), where=site and {"site": site})[0] for site in (None, "north", "south", "west")
    )
    assert [found.decision for found in (whole, north, south, nobody)] == ["match", "match", "no_match", "no_match"]
    assert north.candidates[0].score == whole.candidates[0].score and north.threshold < whole.threshold
    assert north.threshold == round(sites._store.snapshot().model.calibration.threshold(0.001, 8), 3)


def test_no_one_outside_the_part_takes_a_place_in_the_shortlist(sites, monkeypatch):
    monkeypatch.setattr(Cascade, "lengths", lambda *_: Lengths(2, 2, 2))
    assert searched(sites, None) == [1] and set(searched(sites, {"site": "south"})) & {4, 5, 6, 7}


def test_a_warm_search_does_not_look_at_the_attributes_and_a_change_shows_at_once(sites, path, monkeypatch):
    searched(sites, {"site": "north"})
    with monkeypatch.context() as patch:
        patch.setattr(Attributes, "select", lambda *_: pytest.fail("selected again"))
        searched(sites, ["site=north"])
    assert Gallery(path).set(name(1), site="south", year=None).attributes == {"site": "south"}
    assert searched(sites, {"site": "north"}) == [0, 2, 3] and searched(sites, {"year": "1980"}) == [5, 9]


def test_the_rule_that_shards_get_is_small_and_reads_the_files_itself(sites, path):
    store = sites._store
    rule = Matching(str(path), store.snapshot().state.attributes, (("year", ("1980",)),), store.attributes)
    sent = pickle.loads(data := pickle.dumps(rule))
    assert sent == rule and len(data) < 1000 and set(sent.owners()) == set(owner_keys(map(name, (1, 5, 9))))


def test_mistakes_are_errors(sites):
    for where, cause in [({"stie": "north"}, "it has site, year"), ("site", "NAME=VALUE"), ("site=", "no value")]:
        with pytest.raises(UsageError, match=cause):
            sites.identify_each(image(1, 2), where=where)
    with pytest.raises(UnknownSubjectError):
        sites.set("nobody", site="north")
    with pytest.raises(UsageError, match="no attribute 'stie' to remove"):
        sites.set(name(1), stie="")


def test_attributes_follow_renames_and_merges(sites):
    sites.rename(name(0), "a")
    sites.rename(name(5), name(2), merge=True)
    sites.enroll(hands([0], (2,)), allow_unlike=True)
    assert [sites.subject(subject).attributes for subject in ("a", name(2), name(0))] == [
        {"site": "north"},
        {"site": "north", "year": "1980"},
        {},
    ]
    assert [one.subject for one in sites.subjects(where="year=1980").subjects] == [name(1), name(2), name(9)]


def test_erasure_reaches_every_value_that_a_subject_ever_had_and_the_log_never_held_one(sites, path):
    for value in ("secret-one", "secret-two"):
        sites.set(name(1), site=value)
    first, second = (sample.sample for sample in sites.subject(name(1)).samples)
    assert b"secret-two" in everything(path) and b"secret" not in everything(path / "_delta_log")
    sites.erase(samples=[first])
    assert sites.subject(name(1)).attributes == {"site": "secret-two", "year": "1980"}
    sites.erase(samples=[second])
    assert b"secret" not in everything(path) and name(1).encode() not in everything(path)
    assert searched(sites, {"year": 1980}) == [5, 9] and sites.check().whole
    flip_byte(file := next((path / "attributes").iterdir()))
    assert file.name in Gallery(path).check().problems[0]


def test_a_subject_that_reextraction_drops_leaves_nothing(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(write_set(tmp_path / "m.csv", hands(range(2))), modality="dorsal", attributes={"site": "north"})
    (tmp_path / f"{name(1)}-0.png").unlink()
    gallery.reextract(drop_missing=True)
    assert name(1).encode() not in everything(tmp_path / "g") and gallery.check().whole


def test_a_gallery_of_format_1_takes_attributes_keys_and_a_trail(tmp_path):
    gallery = Gallery(shutil.copytree(ROOT / "tests/format-1/gallery", tmp_path / "g"))
    assert (gallery.info().attributes, gallery.list_keys(), gallery.audit()) == ([], [], [])
    assert gallery.find_key(gallery.add_key("desk", "search")).role == "search" and gallery.info().format_version == 1
    gallery.set("002", site="north")
    assert gallery.identify(ROOT / "tests/format-1/probe.png", where="site=north")[0].subject == "002"
    assert [record.operation for record in gallery.audit(subject="002")] == [
        "set",
        "identify",
    ] and gallery.check().whole


def test_pages_hold_each_subject_once(gallery):
    first = gallery.subjects(limit=6)
    last = gallery.subjects(limit=6, after=first.next)
    assert [one.subject for one in first.subjects + last.subjects] == list(map(name, range(12))) and last.next is None
    assert [sample for one in gallery.subjects_each() for sample in one.samples] == gallery.list()


CELLS = st.tuples(st.integers(0, 9), st.sampled_from("ab"))


@given(st.lists(st.dictionaries(CELLS, st.sampled_from(["x", "y", None]), min_size=1), max_size=8))
def test_the_files_say_what_a_dictionary_would(tmp_path_factory, changes):
    attributes, state, model = Attributes(Folder(tmp_path_factory.mktemp("a"))), State(Settings.of("palm"), ""), {}
    for change in changes:
        rows = [{"owner": n, "subject": str(n), "name": key, "value": value} for (n, key), value in change.items()]
        state, model = attributes.changed(state, pa.Table.from_pylist(rows, ROWS)), model | change
        assert attributes.changed(state, pa.Table.from_pylist(rows, ROWS)) is state
    stored = {(row["owner"], row["name"]): row["value"] for row in attributes.of(state).to_pylist()}
    assert stored == {cell: value for cell, value in model.items() if value} and len(state.attributes) <= 5
    chosen = attributes.select(state.attributes, (("a", ("x", "y")), ("b", ("x",))))
    assert sorted(chosen) == [n for n in range(10) if model.get((n, "a")) and model.get((n, "b")) == "x"]


def test_a_file_whose_row_groups_have_other_values_selects_rightly(tmp_path):
    values = ["x", "y", "z", "y", "x", None]
    rows = pa.table([[*range(6)], list("012345"), list("aabbaa"), values], ROWS.names).cast(ROWS)
    pq.write_table(rows, tmp_path / "rows", row_group_size=2)
    file = Folder(tmp_path).add("attributes", ".parquet", (tmp_path / "rows").read_bytes())
    chosen = [Attributes(Folder(tmp_path)).select([file], (c,)).tolist() for c in [("a", ("x",)), ("b", ("y",))]]
    assert chosen == [[0, 4], [3]]
