import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gallery import crashes
from tests.support import ROOT, answers, flip_byte, hands, image, name, unshared
from veinray import Gallery
from veinray.errors import DamageError


@pytest.fixture(scope="module")
def expected(original):
    return Gallery(original).identify(image(0, 2), top=12)


def first(path, subfolder):
    return min((path / subfolder).iterdir())


@pytest.mark.parametrize("share", [0, 0.0003, 0.004, 0.05, 0.13, 0.5, 1])
def test_a_damaged_cache_is_rebuilt_by_itself(path, expected, share):
    cache = first(path, "cache")
    whole = cache.read_bytes()
    flip_byte(cache, share)
    assert Gallery(path).identify(image(0, 2), top=12) == expected
    assert Gallery(path).check().whole and cache.read_bytes() == whole  # `check` reads the rows that a search skips


def test_parquet_alone_rebuilds_everything(path, expected):
    first(path, "cache").write_bytes(b"")
    assert len(Gallery(path).check().rebuilt) == 1
    shutil.rmtree(path / "cache")
    assert Gallery(path).identify(image(0, 2), top=12) == expected
    first(path, "models").unlink()
    assert "--refit" in Gallery(path).check().problems[0]
    assert Gallery(path).index(refit=True).segments == 1
    assert answers(Gallery(path).identify(image(0, 2), top=12)) == answers(expected)


@pytest.mark.parametrize("subfolder", ["segments", "models", "_delta_log"])
@pytest.mark.parametrize(
    "harm", [lambda file: flip_byte(file, 0), lambda file: file.write_bytes(file.read_bytes()[:-60])]
)
def test_a_damaged_record_is_named_and_never_answered_from(path, subfolder, harm):
    file = first(path, subfolder)
    harm(file)
    shutil.rmtree(path / "cache")
    report = Gallery(path).check()
    assert not report.whole and file.name in report.problems[0]
    with pytest.raises(DamageError, match=file.name):
        Gallery(path).identify(image(0, 2))


def test_segments_survive_the_loss_of_the_log(path):
    segments = sorted((path / "segments").iterdir())
    shutil.rmtree(path / "_delta_log")
    with pytest.raises(DamageError, match="_delta_log"):
        Gallery(path).enroll(hands([0]), modality="dorsal")
    assert sorted((path / "segments").iterdir()) == segments


def test_an_open_gallery_follows_a_restored_backup(gallery, path, original):
    gallery.rename(name(0), "renamed")
    assert gallery.identify(image(0, 2))[0].subject == "renamed"
    shutil.rmtree(path)
    shutil.copytree(original, path)
    assert gallery.identify(image(0, 2))[0].subject == name(0)


def test_searches_that_race_erasures_answer_and_nothing_reports_damage(gallery, path):
    def erase():
        for subject in range(6, 12):
            Gallery(path).erase(name(subject))

    with ThreadPoolExecutor(1) as thread:
        erasing, found = thread.submit(erase), set()
        while not erasing.done():
            gallery.close()  # so that each search opens the files again
            found.add(gallery.identify(image(0, 2))[0].subject)
        erasing.result()
    assert found == {name(0)} and gallery.info().subjects == 6 and gallery.check().whole


def test_kills_at_random_moments_lose_nothing(tmp_path):
    assert crashes.run(tmp_path, kills=3) == 3


FULL_DISK = """
import os, sys, pytest
from tests.support import hands
from veinray import Gallery, VeinrayError
gallery, ballast = Gallery(sys.argv[1] + "/g"), sys.argv[1] + "/ballast"
gallery.enroll(hands(range(4)), modality="dorsal")
for room in (0, 20_000, 120_000, 300_000):
    with open(ballast, "wb") as file:
        free = os.statvfs(sys.argv[1])
        file.write(bytes(free.f_bavail * free.f_frsize - room))
    with pytest.raises(VeinrayError, match="no space left"):
        gallery.enroll(hands(range(12)))
    assert gallery.check().whole and gallery.info().templates == 4
    os.unlink(ballast)
assert gallery.enroll(hands(range(12))).enrolled == 8
"""


def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path):
    small_disk = unshared("--mount", f"mount -t tmpfs -o size=40m none {tmp_path}")
    subprocess.run([*small_disk, sys.executable, "-c", FULL_DISK, tmp_path], check=True, cwd=ROOT)
