"""A gallery of the first release, from its stored files to the present extractor."""

import shutil

import cv2
import pytest
import skimage.data
from deltalake import DeltaTable

from benchmarks.first_release import as_first_release, empty_gallery
from tests.support import ROOT, hands, image, name, write_set
from veinray import Gallery
from veinray.errors import ImageError, InputError
from veinray.settings import Settings
from veinray.stages import extraction

STORED = ROOT / "tests/format-1"
FIRST = as_first_release(Settings.of("dorsal"))


def test_the_stored_gallery_is_upgraded_from_images_that_have_moved(tmp_path):
    with Gallery(shutil.copytree(STORED / "gallery", tmp_path / "gallery")) as gallery:
        gallery.enroll((STORED / "probe.png").read_bytes(), subject="002")
        assert gallery.info().extractor_version == 1
        with pytest.raises(InputError, match="missing"):
            gallery.reextract(images=STORED / "probe.png")
        assert gallery.reextract(images=STORED / "probe.png", drop_missing=True).enrolled == 1
        assert (gallery.info().extractor_version, gallery.info().format_version) == (2, 2) and gallery.check().whole
        (found,) = gallery.identify(STORED / "probe.png")
        assert found.subject == "002" and found.candidates[0].parts.texture > 0
        assert gallery.enroll(STORED / "erased.png", subject="004").rejections[0].code == "erased"
    (texture,) = DeltaTable(tmp_path / "gallery").to_pyarrow_table()["texture"].to_pylist()
    assert len(texture) == 96 * 96


def test_what_only_the_new_extractor_rejects_is_listed_apart_and_never_dropped(tmp_path, monkeypatch):
    gallery, find_region = empty_gallery(tmp_path / "gallery", FIRST), extraction.find_region
    gallery.enroll(write_set(tmp_path / "enroll.csv", hands(range(3))))
    (tmp_path / f"{name(0)}-0.png").unlink()

    def stricter(capture, *options):
        if (capture == image(1)).all():
            raise ImageError("no hand found", "no_hand")
        return find_region(capture, *options)

    monkeypatch.setattr(extraction, "find_region", stricter)
    with pytest.raises(InputError, match=rf"(?s)rejects.*{name(1)}-0.png.*no sample:\s+{name(1)}$") as raised:
        gallery.reextract(drop_missing=True)
    assert name(0) not in str(raised.value)
    assert (gallery.info().extractor_version, gallery.info().templates) == (1, 3)


@pytest.mark.parametrize("modality", ["finger", "dorsal", "palm"])
@pytest.mark.parametrize("cropped", [False, True])
def test_portraits_and_pages_are_rejected(modality, cropped):
    settings = as_first_release(Settings.of(modality, cropped))
    for picture in (cv2.cvtColor(skimage.data.astronaut(), cv2.COLOR_RGB2GRAY), skimage.data.page()):
        with pytest.raises(ImageError):
            extraction.acquire(picture, settings)
