import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import hands, settle_audit, write_set
from veinray import Gallery
from veinray.templates.weights import load_weights

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
collect_ignore = [] if os.path.exists("/dev/nvidia0") else ["gpu"]


def fail_if_skipped(report):
    """CI installs all that the tests need, so there a skip means that a check has been lost."""
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def weights():
    return load_weights()


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A folder with enroll.csv (12 hands, 2 samples each) and probes.csv (one more of each, then 3 strangers)."""
    folder = tmp_path_factory.mktemp("dataset")
    write_set(folder / "enroll.csv", hands(range(12), (0, 1)))
    write_set(folder / "probes.csv", hands(range(15), (2,)))
    return folder


@pytest.fixture(scope="session")
def original(dataset, tmp_path_factory):
    """The dataset, enrolled. Tests must not change it."""
    path = tmp_path_factory.mktemp("original") / "gallery"
    Gallery(path).enroll(dataset / "enroll.csv", modality="dorsal")
    return path


@pytest.fixture(autouse=True)
def _original_at_rest(request):
    """A search's audit record is written a moment later, when the next test may be copying the gallery."""
    yield
    if "original" in request.fixturenames and not {"path", "served"} & set(request.fixturenames):
        settle_audit()


@pytest.fixture
def path(original, tmp_path):
    """A copy of that gallery."""
    transient = shutil.ignore_patterns("*.part", "record.*")  # of a search that another test has just made
    return shutil.copytree(original, tmp_path / "gallery", ignore=transient)


@pytest.fixture
def gallery(path):
    with Gallery(path) as opened:
        yield opened
