"""What is timed inside a process. `benchmarks` and `veinray` are here those of whichever release is on the path.

It reads a function's name and arguments from each line of its input, and prints the result.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import distractors, real, report, scale
from veinray import Gallery
from veinray.evaluation import trials
from veinray.store.segments import MAX_ROWS

_RUNTIME = getattr(real, "RUNTIME", None) or real.CONTEXT
_gallery = cache(Gallery)


def extract(data, name, count):
    """CPU seconds for each image, from its file to its templates."""
    images = real.RealSet(Path(data), name)
    captures = images.captures("probes")[:: len(images.captures("probes")) // count][:count]
    threads, start = cv2.getNumThreads(), time.process_time()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        trials.extract_probes(_RUNTIME, images.settings, captures)
    cv2.setNumThreads(threads)
    return (time.process_time() - start) / count


@cache
def _crowd(data):
    palms = real.RealSet(Path(data), "palm")
    donors = distractors.mirrored(palms)
    drawn = distractors.synthetic(palms, 400)
    return [trials.sample_table(part) for part in (donors, drawn)], distractors.MadeUp(donors)


def grow(data, path, size):
    """Hide a gallery of real palms among distractors, up to so many templates. It then needs `index --refit`."""
    (drawn, made_up), gallery = _crowd(data), _gallery(path)
    if gallery.info().templates < len(drawn[0]):
        scale.grow(gallery, None, drawn)
    starts = range(gallery.info().templates, size, MAX_ROWS)
    scale.grow(gallery, None, (made_up.table(min(MAX_ROWS, size - start)) for start in starts))


def identify(data, path, step):
    """Of every `step`-th real palm probe: the median seconds for one, and how many of all the mates come first."""
    palms, gallery = real.RealSet(Path(data), "palm"), _gallery(path)
    enrolled = {capture.subject for capture in palms.captures("enroll3")}
    mates = [capture for capture in palms.captures("probes") if capture.subject in enrolled]
    found = gallery.identify(mates)
    times = [report.seconds(lambda capture=capture: gallery.identify(capture)) for capture in mates[::step]]
    first = sum(record.candidates[0].subject == mate.subject for record, mate in zip(found, mates, strict=True))
    gallery.close()
    return np.median(times), first, len(mates)


if __name__ == "__main__":
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)
