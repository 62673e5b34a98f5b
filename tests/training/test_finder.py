import subprocess
import sys

import numpy as np
import torch
from safetensors.numpy import load_file

from tests.support import ROOT
from training.export import save_layers
from training.finder.batches import exposed
from training.finder.hands import hand_scene
from training.finder.model import Finder
from veinray.regions.network import VIEW, look_at
from veinray.regions.sampling import Sampler, Window
from veinray.regions.unet import WEIGHTS, UNet


def test_the_script_trains_a_network_of_the_shipped_shape(tmp_path):
    command = [sys.executable, "-m", "training.finder", "--steps", "2", "--output", tmp_path / "finder"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    made, shipped = load_file(tmp_path / "finder"), load_file(WEIGHTS)
    assert {key: own.shape for key, own in made.items()} == {key: own.shape for key, own in shipped.items()}


def test_the_package_runs_a_saved_network_as_torch_does(tmp_path):
    torch.manual_seed(0)
    network, views = Finder(), torch.randn(4, 3, VIEW, VIEW)
    for _ in range(30):  # so that the batch norms have something to fold
        network(views)
    save_layers(network.layers(), tmp_path / "finder", torch.float32)
    maps, kinds = (output[0].detach().permute(1, 2, 0).squeeze() for output in network.eval()(views))
    found = UNet(tmp_path / "finder")(views[0].permute(1, 2, 0).contiguous().numpy())
    np.testing.assert_allclose(found[0], maps, atol=1e-3)
    np.testing.assert_allclose(found[1], kinds, atol=1e-3)


def test_the_shipped_network_finds_the_pose_that_the_scenes_were_drawn_in():
    random, errors = np.random.default_rng(1), []
    grain = random.standard_normal((2 * VIEW, 2 * VIEW), np.float32)
    for mirrored in 30 * [False, True]:
        scene = hand_scene(random)
        capture = Sampler(exposed(random, scene, grain))
        seen = look_at(capture, Window.round_all(capture.shape), mirrored)
        forward = seen.width * seen.heading / abs(seen.heading)
        errors.append(np.abs([seen.centre - scene.centre, forward - scene.forward]) / abs(scene.forward))
    assert (np.median(errors, 0) < 0.1).all()
