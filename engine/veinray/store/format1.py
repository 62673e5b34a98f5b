"""Reading the state of a gallery in format 1. Its files are the same as format 2's, and its next commit converts it."""

from typing import Any

_STAGES = ("descriptor", "superpixels", "ridges")
# Format 1 stored each weight divided by its part's deviation. These priors, which it did not store, undo that.
_PRUNING = {"dorsal": (1, 0.1), "palm": (1, 0.4), "finger": (1, 0.3)}
_RIDGE_DEVIATIONS = {"dorsal": 0.045, "palm": 0.034, "finger": 0.045}
# It did not measure chance correlations. The most that sound images have is about this share of the impostors' mean.
_CHANCE_TO_MEAN = {"dorsal": 0.75, "palm": 0.66, "finger": 0.7}


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The same state, as format 2 spells it."""
    settings, model = state["settings"], state["model"]
    return state | {
        "settings": settings
        | {"extractor": state["extractor"], "descriptor": settings["descriptor"] | {"small": False}},
        "columns": ["descriptor", "histograms", "centres", "distribution", "ridges"],
        "model": model and model | {"calibration": _calibration(model["calibration"], settings)},
    }


def _calibration(stored: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    if settings["ridges"]:
        pruning = dict(zip(_STAGES, _PRUNING[settings["modality"]], strict=False))
        deviations = {"ridges": _RIDGE_DEVIATIONS[settings["modality"]]}
    else:
        pruning, deviations = {"descriptor": 1}, {"superpixels": 1}
    deviations |= {
        name: weight / gain for (name, weight), gain in zip(pruning.items(), stored["pruning"], strict=False)
    }
    stages = _STAGES[: len(deviations)]
    return {
        "means": dict(zip(stages, stored["means"], strict=False)),
        "deviations": deviations,
        "mixes": [{name: gain * deviations[name] for name, gain in zip(stages, stored["gains"], strict=False)}],
        "pruning": pruning,
        "appearance": ["descriptor", "superpixels"],
        "chance": stored["means"][2] * _CHANCE_TO_MEAN[settings["modality"]],
        "level": stored["level"],
        "decay": stored["decay"],
    }
