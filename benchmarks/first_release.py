"""Galleries with the first release's templates, which no command makes any more."""

from dataclasses import replace

from veinray import Gallery
from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.settings import Settings
from veinray.stages.catalogue import template_type
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store


def as_first_release(settings: Settings) -> Settings:
    descriptor, superpixels = replace(settings.descriptor, small=False), replace(settings.superpixels, rounds=10)
    return replace(settings, extractor=1, descriptor=descriptor, superpixels=superpixels)


def empty_gallery(path, settings: Settings) -> Gallery:
    """With any settings, those of extractor 1 included."""
    store = Store(path)
    state = State(settings, Runtime(Compute()).weights(settings).digest, template_type(settings).names)
    store.folder.create()
    store.commit(Snapshot(-1, (), state), Snapshot(-1, (), state), "enroll")
    return Gallery(path, workers=0)
