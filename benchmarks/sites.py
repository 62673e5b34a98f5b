"""What the audit trail and attributes cost, in CPU time: python -m benchmarks.sites"""

import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from benchmarks.report import duration, table
from veinray import Gallery, synth
from veinray.drafts.attributes import with_attributes
from veinray.gallery import recording
from veinray.settings import Settings
from veinray.store.attributes import Attributes
from veinray.store.recorder import Recorder
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store

SUBJECTS, PER_COMMIT = 1_000_000, 50_000


def cpu(work, clock=time.process_time):
    """By default, of all this process's threads."""
    start = clock()
    work()
    return clock() - start


def audit(folder):
    gallery = Gallery(folder / "g")
    gallery.enroll(synth(folder, modality="dorsal", subjects=160, samples=2, seed=31)[0], modality="dorsal")
    images = [file.read_bytes() for file in sorted(folder.glob("images/*-2.png"))[:40]]

    def searches():
        for image in images:
            gallery.identify(image)
        gallery._store.recorder.flush()

    searches()
    rounds = []
    for _ in range(15):
        with patch.object(Recorder, "add"):
            without = cpu(searches)
        rounds.append((without, cpu(searches)))
    recorder, record = (
        gallery._store.recorder,
        (time.time_ns() // 1000, "desk", None, "identify", "match", "a", None, 0),
    )
    noting = cpu(lambda: [recording.record(gallery._store, "identify", 0) for _ in range(1000)], time.thread_time)
    writing = statistics.median(cpu(lambda: (recorder.add(*record), recorder.flush())) for _ in range(50))
    return [
        (
            "A warm search of 320 templates, not recorded",
            duration(statistics.median(r[0] for r in rounds) / len(images)),
        ),
        ("Recorded, over not recorded, one search after another", f"{statistics.median(b / a for a, b in rounds):.3f}"),
        ("Noting one record, in the search's own thread", f"{noting * 1e3:.1f} µs"),
        ("Writing a file of records, in another thread", duration(writing)),
    ]


def attributes(folder):
    """The attribute files alone, with no templates."""
    store, draft, random = (
        Store(folder / "a"),
        Snapshot(0, (), State(Settings.of("palm"), "")),
        np.random.default_rng(0),
    )
    store.folder.create()
    storing = 0
    for first in range(0, SUBJECTS, PER_COMMIT):
        ids = [f"patient-{number}" for number in range(first, first + PER_COMMIT)]
        values = [*random.integers(0, 4, PER_COMMIT).astype(str), *random.integers(1930, 2020, PER_COMMIT).astype(str)]
        rows = pa.table({"subject": ids * 2, "name": ["site"] * PER_COMMIT + ["year"] * PER_COMMIT, "value": values})
        start = time.process_time()
        draft = with_attributes(store, draft, rows)
        storing += time.process_time() - start
    opened, names = Attributes(store.folder), draft.state.attributes
    first, second = (cpu(lambda site=site: opened.select(names, (("site", (site,)),))) for site in "01")
    return [
        ("Storing two attributes, for each of a million subjects", f"{storing / SUBJECTS * 1e6:.1f} µs"),
        ("Choosing a quarter of them, with the files unread", duration(first)),
        ("Choosing another quarter", duration(second)),
        ("Choosing by year of birth", duration(cpu(lambda: opened.select(names, (("year", ("1980",)),))))),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table("At sites", ["", "CPU time"], [*audit(Path(temporary)), *attributes(Path(temporary))])
