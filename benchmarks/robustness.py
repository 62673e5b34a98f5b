"""Real captures, changed as other sensors and poses would change them: python -m benchmarks.robustness DATA

One image of each subject is enrolled, and each figure is the percentage of mates that are accepted.
"""

import sys
from pathlib import Path

from benchmarks import changes
from benchmarks.real import RAW, RealSet, search
from benchmarks.report import table
from veinray.evaluation.trials import scratch_gallery

FRAMES = {
    "White": changes.on_white,
    "Grey": changes.on_grey,
    "Black": changes.on_black,
    "Cluttered": changes.on_clutter,
}
ROLLS = {"finger": changes.rolled_crop, "finger-lab": changes.rolled_finger}
RAW_SETS = ("dorsal", *RAW)
ORDINARY = {
    "Turned to any angle": changes.turned,
    "0.7 to 1.2 times the size": changes.zoomed,
    "Half or three times the resolution": changes.resized,
    "10 to 20% cut off by the frame": changes.cut,
    "Half the exposure": changes.half_exposed,
    "Twice the exposure": changes.twice_exposed,
}
HARSH = {
    "Dim and noisy": changes.dim_and_noisy,
    "Bright sensor walls": changes.bright_walls,
    "Small, among clutter": changes.small_in_clutter,
    "Dark sleeve": changes.dark_sleeve,
    "Bright sleeve": changes.bright_sleeve,
}
_ONLY = {
    changes.small_in_clutter: ("dorsal", "palm-raw", "palm-poses"),
    changes.dark_sleeve: ("dorsal",),
    changes.bright_sleeve: ("dorsal",),
}


def on_frame(data, frame, most=160):
    real = RealSet(data, "finger", framed=True)
    with scratch_gallery(real.settings, real.changed(real.captures("enroll1"), frame)) as gallery:
        probes = real.changed(real.mates(most), frame)
        return 100 * search(gallery, probes).right / len(probes)  # a rejected enrolment makes its probes misses


def changed(data, name, trials, most=70):
    """By title, with "Unchanged" first."""
    real = RealSet(data, name)
    with scratch_gallery(real.settings, real.samples("enroll1")) as gallery:
        accepted = {"Unchanged": search(gallery, real.extracted(real.mates(most))).accepted}
        for title, change in trials.items():
            if name in _ONLY.get(change, [name]):
                accepted[title] = search(gallery, real.changed(real.mates(most), change)).accepted
    return accepted


def main(data):
    table("Finger crops on a frame", FRAMES, [[f"{on_frame(data, frame):.1f}" for frame in FRAMES.values()]])
    rolled = (changed(data, name, {"Rolled": roll})["Rolled"] for name, roll in ROLLS.items())
    table("Rolled by 20 degrees", ROLLS, [[f"{accepted:.1f}" for accepted in rolled]])
    columns = [changed(data, name, ORDINARY | HARSH) for name in RAW_SETS]
    rows = ((title, *(f"{own[title]:.1f}" if title in own else "" for own in columns)) for title in columns[0])
    table("Changed probes", ["Change", *RAW_SETS], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
