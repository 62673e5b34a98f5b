from dataclasses import fields

import numpy as np
import pytest

from tests.support import image
from veinray.index.encoder import Encoder
from veinray.results import Parts
from veinray.search.comparison import compare_entries
from veinray.settings import Settings
from veinray.stages.catalogue import STAGES
from veinray.stages.extraction import acquire, extract, views_of
from veinray.templates.network import load_network
from veinray.templates.weights import load_small_weights

SETTINGS = Settings.of("finger")


def test_results_show_every_stages_part():
    assert [field.name for field in fields(Parts)] == [stage.name for stage in STAGES]


@pytest.mark.parametrize("stage", [stage.name for stage in STAGES])
def test_a_template_turned_half_round_is_like_that_of_the_turned_region(stage):
    regions = [acquire(image(subject, 0, "finger"), SETTINGS)[0] for subject in range(12)]
    network = load_network(load_small_weights())
    upright, turned = (extract(own, SETTINGS, network) for own in (regions, [r.half_turned() for r in regions]))
    encoder = Encoder(SETTINGS).fitted(np.r_[upright[4:], turned[4:]], np.arange(16), np.arange(16))
    for subject, probe in enumerate(encoder.probes(views_of(upright[:4], SETTINGS))):
        unturned, derived = compare_entries(encoder.stages, probe, encoder.encode(turned[:4]))[stage]
        assert derived.argmax() == subject and derived[subject] > unturned[subject]
