"""Where the work runs."""

import math
from dataclasses import dataclass

from veinray.errors import UsageError
from veinray.settings import Settings

LOCAL = "local"

_LONG_RUN = 150  # seconds. The embedded Ray takes 10 to start and stop, and makes a run outlast its workers' deaths.
_PROCESS_SECONDS = 1.2  # to start child processes
_LOCKED_SHARE = 0.45  # of extraction, which a thread spends holding Python's lock or being woken for it
_MIN_VGG_IMAGES_FOR_RAY = 1000  # VGG-16 is most of the work where it is used, so Ray is worth it for its GPUs


def image_seconds(settings: Settings) -> float:
    """About how long a core takes to extract one image."""
    if settings.descriptor.small:
        return 0.0065 if settings.cropped else 0.012
    return 0.03 * (settings.descriptor.side / 112) ** 2


@dataclass(frozen=True)
class Compute:
    workers: int | None = None  # CPU workers; None is one a core, and 0 extracts in this process
    address: str | None = None  # of a Ray cluster; "local" starts the embedded one however small the work
    device: str = "auto"  # "auto" takes the GPUs that Ray has; "cpu"; or a torch device, which must work
    gpu_fraction: float = 1.0  # of a GPU for each extraction actor
    shards: int | None = None  # search actors; None follows the gallery's size and the nodes' memory

    def __post_init__(self) -> None:
        if (self.workers or 0) < 0 or (self.shards is not None and self.shards < 1):
            raise UsageError("workers cannot be negative, and there must be at least one shard")
        if not 0 < self.gpu_fraction <= 1:
            raise UsageError("the GPU fraction must be above 0 and at most 1")
        if self._one_device and (self.address is not None or self.shards is not None):
            raise UsageError(
                f"{self.device} is a device of this machine, and Ray chooses its own: use cuda with an address or "
                "shards, and limit a node's GPUs with CUDA_VISIBLE_DEVICES"
            )

    @property
    def _one_device(self) -> bool:
        """Such as cuda:1. Work on it stays in this process."""
        return self.device not in ("auto", "cpu", "cuda")

    @property
    def local_device(self) -> str:
        """For work in this process, which is too small to be worth starting CUDA unless it is asked for."""
        return "cpu" if self.device == "auto" else self.device

    @property
    def sharded(self) -> bool:
        return self.shards is not None or self.address not in (None, LOCAL)

    def uses_ray(self, settings: Settings, images: int, workers: int) -> bool:
        """Whether so many `workers` should be Ray's processes, and not this one's threads or children."""
        if self.workers == 0 or self._one_device:
            return False
        if self.address is not None:
            return True
        if not settings.descriptor.small:
            return images >= _MIN_VGG_IMAGES_FOR_RAY
        return images * image_seconds(settings) / workers >= _LONG_RUN

    def uses_processes(self, settings: Settings, images: int, workers: int) -> bool:
        """Whether work that is not Ray's should go to child processes, and not to threads."""
        if self.workers == 0 or workers == 1 or self.local_device != "cpu" or not settings.descriptor.small:
            return False
        # Processes divide the time by their number. Threads come near that until they queue for the lock.
        saved = math.hypot(1 / workers, _LOCKED_SHARE) - 1 / workers
        return images * image_seconds(settings) * saved >= _PROCESS_SECONDS
