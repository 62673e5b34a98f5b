"""The service beside the Python API, then under mixed load: python -m benchmarks.service [MINUTES]"""

import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.processes import private_gigabytes
from benchmarks.report import duration, side_by_side, table
from benchmarks.serving import ADMIN_TOKEN, serving
from veinray import Gallery, synth

CLIENTS, SUBJECTS = 16, 160


def post(client, path, image, **form):
    return client.post(f"/v1/{path}", files={"image": image}, data=form)


def speed(gallery, service, images):
    with service.client() as client, ThreadPoolExecutor(CLIENTS) as threads:

        def ask(image):
            post(client, "identify", image).raise_for_status()

        batch, crowd = side_by_side(lambda: gallery.identify(images), lambda: list(threads.map(ask, images)), rounds=3)
        call, request = side_by_side(lambda: gallery.identify(images[0]), lambda: ask(images[0]), rounds=41)
    rows = [
        (
            f"Searches a second, {CLIENTS} clients",
            f"{len(images) / batch:.0f}",
            f"{len(images) / crowd:.0f}",
            f"{batch / crowd:.0%}",
        ),
        ("One search", duration(call), duration(request), f"{request / call:.2f} times"),
    ]
    table("The service", ["", "Python", "HTTP", "Ratio"], rows)


def soak(service, mates, visitors, minutes):
    """Six clients search for enrolled subjects, while one enrols, finds, erases and fails to find each visitor."""
    deadline, statuses, wrong = time.monotonic() + 60 * minutes, [], []

    def identify(client, image, expected):
        response = post(client, "identify", image)
        statuses.append(("identify", response.status_code))
        if response.status_code == 200 and response.json()["subject"] != expected:
            wrong.append(expected)

    def search(seed):
        choices = random.Random(seed)
        with service.client() as client:
            while time.monotonic() < deadline:
                identify(client, *choices.choice(mates))

    def churn():
        with service.client(ADMIN_TOKEN) as client:
            for first, second in itertools.takewhile(lambda _: time.monotonic() < deadline, visitors):
                statuses.append(("enroll", post(client, "enroll", first.read_bytes(), subject="visitor").status_code))
                identify(client, second.read_bytes(), "visitor")
                statuses.append(("erase", client.post("/v1/erase", json={"subjects": ["visitor"]}).status_code))
                identify(client, second.read_bytes(), None)

    with ThreadPoolExecutor(7) as threads:
        running, memory = [threads.submit(churn), *(threads.submit(search, seed) for seed in range(6))], []
        while time.monotonic() < deadline:
            time.sleep(1)
            memory.append(private_gigabytes(service.process.pid))
        for client in running:
            client.result()
    fifths = [max(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5)]
    print(f"\n{minutes:g} minutes: {dict(Counter(statuses))}; {len(wrong)} wrong answers {wrong}.")
    print("Peak private memory in each fifth, GB:", ", ".join(f"{peak:.2f}" for peak in fifths))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        gallery = Gallery(folder / "g")
        gallery.enroll(
            synth(folder / "known", modality="dorsal", subjects=SUBJECTS, samples=2, seed=31)[0], modality="dorsal"
        )
        synth(folder / "visitors", modality="dorsal", subjects=200, samples=1, seed=32)
        mates = [(file.read_bytes(), file.stem[10:-2]) for file in sorted(folder.glob("known/images/*-2.png"))]
        visitors = zip(*(sorted(folder.glob(f"visitors/images/*-{n}.png")) for n in (0, 1)), strict=True)
        with serving(folder / "g") as service:
            speed(gallery, service, [image for image, _ in mates])
            if minutes := float(sys.argv[1]) if sys.argv[1:] else 10:
                soak(service, mates, visitors, minutes)
