import shutil

import pytest

from benchmarks.serving import serving


@pytest.fixture(scope="module")
def served(original, tmp_path_factory):
    return shutil.copytree(original, tmp_path_factory.mktemp("served") / "gallery")


@pytest.fixture(scope="module")
def service(served):
    with serving(served) as started:
        yield started
