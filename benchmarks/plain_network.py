"""VGG-16 as torchvision runs it, for tests and benchmarks to compare with."""

import torch
from safetensors import safe_open
from torchvision.models import vgg
from torchvision.transforms.functional import normalize

from veinray.templates.weights import locate_weights


def torchvision_features(blocks=5):
    features = vgg.make_layers(vgg.cfgs["D"])
    with safe_open(locate_weights(), "pt") as file:
        features.load_state_dict({name: file.get_tensor(f"features.{name}") for name in features.state_dict()})
    pools = [at for at, layer in enumerate(features) if isinstance(layer, torch.nn.MaxPool2d)]
    return features[: pools[blocks - 1] + 1].eval()


def as_input(images):
    return normalize(
        torch.tensor(images)[:, None].repeat(1, 3, 1, 1) / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )


def plain_network(features, images):
    with torch.inference_mode():
        return features(as_input(images)).permute(0, 2, 3, 1).float().cpu().numpy()
