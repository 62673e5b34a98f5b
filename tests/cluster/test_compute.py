import pytest

from veinray.cluster.compute import Compute
from veinray.settings import Settings


@pytest.mark.parametrize(
    ("profile", "cores", "too_few", "enough"),
    [("default", 2, 24_000, 26_000), ("default", 8, 99_000, 101_000), ("paper", 2, 999, 1000)],
)
def test_the_embedded_ray_starts_only_for_work_that_repays_it(profile, cores, too_few, enough):
    settings = Settings.of("palm", profile=profile)
    assert [Compute().uses_ray(settings, images, cores) for images in (too_few, enough)] == [False, True]
    assert Compute(address="local").uses_ray(settings, 1, cores)
    assert not Compute(workers=0).uses_ray(settings, 10**9, cores)


@pytest.mark.parametrize(("cores", "too_few", "enough"), [(2, 550, 600), (8, 280, 300), (64, 220, 240)])
def test_child_processes_start_only_for_work_that_repays_them(cores, too_few, enough):
    settings = Settings.of("palm")
    assert [Compute().uses_processes(settings, images, cores) for images in (too_few, enough)] == [False, True]
    for compute, workers in ((Compute(workers=0), cores), (Compute(device="cuda"), cores), (Compute(), 1)):
        assert not compute.uses_processes(settings, 10**4, workers)
