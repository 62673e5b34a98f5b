import os

import pytest

from veinray.errors import InputError
from veinray.io import files


def test_a_walk_gives_links_that_lead_nowhere_and_does_not_loop(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/real.png").touch()
    for link, target in {"a/gone.png": "nowhere", "a/self.png": "self.png", "a/up": "..", "b": "a"}.items():
        (tmp_path / link).symlink_to(target)
    assert list(files.walk(str(tmp_path))) == [f"{top}/{name}.png" for top in "ab" for name in ("gone", "real", "self")]


def test_a_dangling_link_in_a_source_folder_is_a_rejection(gallery, tmp_path):
    (tmp_path / "in/someone").mkdir(parents=True)
    (tmp_path / "in/someone/gone.png").symlink_to("nowhere")
    (rejection,) = gallery.enroll(tmp_path / "in").rejections
    assert rejection.path.endswith("someone/gone.png") and "does not exist" in rejection.cause


def test_a_name_that_is_not_text_is_an_error(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.png")).touch()
    with pytest.raises(InputError, match=r"caf\\xe9.png' is not UTF-8"):
        list(files.walk(str(tmp_path)))
