"""Stopping a worker in the middle of a batch, however quick extraction is."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tests.support import encoded, wait_until


class Pause(bytes):
    """An image. The first worker to receive it writes its process ID to `file`, and waits until that is emptied."""

    def __reduce__(self):
        return _receive, (bytes(self), self.file, os.getpid())


def _receive(data, file, driver):
    with suppress(FileExistsError):
        if os.getpid() != driver:
            with open(file, "x") as claimed:
                claimed.write(str(os.getpid()))
            wait_until(lambda: not Path(file).read_text(), 600)
    return data


def with_pause(captures, at, file):
    image = Pause(encoded(captures[at].image))
    image.file = str(file)
    return [replace(capture, image=image) if place == at else capture for place, capture in enumerate(captures)]


def paused_worker(file):
    return int(wait_until(lambda: Path(file).exists() and Path(file).read_text()))


def resume(file):
    Path(file).write_text("")
