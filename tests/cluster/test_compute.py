import pytest

from veinray.cluster.compute import Compute
from veinray.settings import Settings


@pytest.mark.parametrize(
    ("profile", "cores", "too_few", "enough"),
    [("default", 2, 15_000, 16_000), ("default", 8, 5000, 6000), ("default", 64, 3000, 4000), ("paper", 2, 999, 1000)],
)
def test_the_embedded_ray_starts_only_for_work_that_repays_it(profile, cores, too_few, enough):
    settings = Settings.of("palm", profile=profile)
    assert [Compute().uses_ray(settings, images, cores) for images in (too_few, enough)] == [False, True]
    assert Compute(address="local").uses_ray(settings, 1, cores)
    assert not Compute(workers=0).uses_ray(settings, 10**9, cores)
