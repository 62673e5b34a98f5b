"""Identify people by their finger, hand or palm veins."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from veinray.errors import VeinrayError

if TYPE_CHECKING:
    from veinray.evaluation.run import evaluate
    from veinray.gallery.api import Gallery
    from veinray.gallery.pair import compare
    from veinray.inputs.capture import Capture
    from veinray.synthesis.dataset import synth

__all__ = ["Capture", "Gallery", "VeinrayError", "compare", "evaluate", "synth"]

# Loaded on first use, so that array code can be imported where Ray, FAISS and deltalake are not installed.
_HOMES = {
    "Capture": "inputs.capture",
    "Gallery": "gallery.api",
    "compare": "gallery.pair",
    "evaluate": "evaluation.run",
    "synth": "synthesis.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'veinray' has no attribute '{name}'")
    return getattr(import_module(f"veinray.{_HOMES[name]}"), name)
