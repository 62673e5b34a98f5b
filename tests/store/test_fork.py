import subprocess
import sys

SCRIPT = """
import multiprocessing, sys, pytest
from veinray import Gallery, VeinrayError
gallery = Gallery(sys.argv[1])

def count(fresh):
    return (Gallery(sys.argv[1]) if fresh else gallery).info().templates

def in_child(fresh):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(count, [fresh]).get(60)

assert in_child(False) == 24
assert count(False) == 24
for fresh in (False, True):
    with pytest.raises(VeinrayError, match="forked.*'spawn'"):
        in_child(fresh)
"""


def test_a_gallery_works_after_a_fork_until_the_parent_has_used_one_and_then_raises(original):
    subprocess.run([sys.executable, "-c", SCRIPT, original], check=True)
