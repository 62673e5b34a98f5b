import os
import subprocess
import sys

from tests.support import unshared

MODULE = """
import tempfile
from veinray.kernels.arrays import kernel

tempfile.tempdir = __import__("os").environ["TMPDIR"]  # else Python would fall back on /tmp

@kernel
def double(value):
    return 2 * value

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


def test_kernels_run_from_a_read_only_installation_and_use_what_was_compiled_ahead(tmp_path):
    image, temporary = tmp_path / "image", tmp_path / "tmp"
    for folder in (image, temporary):
        folder.mkdir()
    (image / "module.py").write_text(MODULE)
    places = {"HOME": image, "XDG_CACHE_HOME": image, "NUMBA_CACHE_DIR": image / "kernels"}

    def run(prefix, tmpdir):
        environment = os.environ | places | {"TMPDIR": tmpdir}
        return subprocess.check_output([*prefix, sys.executable, image / "module.py"], env=environment, text=True)

    read_only = unshared("--mount", f"mount --bind {image} {image} && mount -o remount,bind,ro {image}")
    assert run([], temporary) == "42 compiled\n"
    assert run(read_only, temporary) == "42 loaded\n"
    assert run(read_only, image) == "42 compiled\n"
    next(temporary.iterdir()).chmod(0o777)
    assert run(read_only, temporary) == "42 compiled\n"
