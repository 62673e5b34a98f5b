"""Compile veinray's kernels for this processor, by using each modality once. Numba caches what it compiles."""

import tempfile
from pathlib import Path

import veinray

with tempfile.TemporaryDirectory() as folder:
    for modality in ("finger", "dorsal", "palm"):
        enroll, probes = veinray.synth(Path(folder, modality), modality=modality, subjects=4, samples=2)
        with veinray.Gallery(Path(folder, modality, "gallery")) as gallery:
            gallery.enroll(enroll, modality=modality)
            gallery.identify(probes)
            gallery.dedupe()
