import subprocess
import sys

import cv2
import numpy as np

from tests.support import ROOT
from training.finder.batches import exposed
from training.finder.hands import hand_scene
from veinray.regions.network import MODEL, VIEW, look_at
from veinray.regions.sampling import Sampler, Window


def test_the_script_trains_a_network_of_the_shipped_shape(tmp_path):
    command = [sys.executable, "-m", "training.finder", "--steps", "2", "--output", tmp_path / "finder.onnx"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    shapes = []
    for model in (tmp_path / "finder.onnx", MODEL):
        network = cv2.dnn.readNetFromONNX(str(model))
        network.setInput(np.zeros((1, 3, VIEW, VIEW), np.float32))
        shapes.append([output.shape for output in network.forward(["maps", "kinds"])])
    assert shapes[0] == shapes[1]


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
