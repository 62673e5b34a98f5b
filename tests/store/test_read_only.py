import shutil
import subprocess
import sys

from tests.support import ROOT, contents, flip_byte, unshared

SEARCHES = """
import os, sys, pytest
from tests.support import hands, image, name
from veinray import Gallery
from veinray.errors import ReadOnlyError
original, *copies = sys.argv[1:]
expected = Gallery(original).identify(image(0, 2), top=12)
for path in copies:
    gallery = Gallery(path)
    gallery.warm_up()
    assert gallery.identify(image(0, 2), top=12) == expected and expected[0].subject == name(0)
    assert gallery.verify(name(1), image(1, 2)).decision == "match" and gallery.dedupe() == []
    assert {record.operation for record in gallery.audit()} >= {"enroll"}
    assert (report := gallery.check()).whole and report.rebuilt == []
    for change in (lambda: gallery.enroll(hands([20])), lambda: gallery.erase(name(0))):
        with pytest.raises(ReadOnlyError, match="read-only"):
            change()
    assert os.listdir(os.environ["TMPDIR"]) == []
"""


def test_a_read_only_gallery_is_searched_with_its_caches_whole_missing_or_damaged(original, tmp_path, monkeypatch):
    mount, temporary = tmp_path / "mount", tmp_path / "tmp"
    whole, backup, damaged = (shutil.copytree(original, mount / name) for name in ("whole", "backup", "damaged"))
    for subfolder in ("cache", "leases"):
        shutil.rmtree(backup / subfolder)
    flip_byte(min((damaged / "cache").iterdir()))
    before = contents(mount)
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    read_only = unshared("--mount", f"mount --bind {mount} {mount} && mount -o remount,bind,ro {mount}")
    command = [*read_only, sys.executable, "-c", SEARCHES, original, whole, backup, damaged]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and result.stderr.count("not recorded in its audit trail") == 3, result.stderr
    assert contents(mount) == before
