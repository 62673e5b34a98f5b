"""What every operation on a gallery needs: its storage, and somewhere to run."""

from dataclasses import dataclass

from veinray.cluster.runtime import Runtime
from veinray.errors import GalleryError, WeightsError
from veinray.settings import EXTRACTOR_VERSION
from veinray.store.snapshot import State
from veinray.store.store import Store
from veinray.workers.worker import Pool


@dataclass(frozen=True)
class Context:
    store: Store
    runtime: Runtime
    pool: Pool | None = None  # workers that the operation has running

    def require_same_extractor(self, state: State) -> None:
        """Templates made in different ways cannot be compared."""
        url = self.store.folder.url
        if state.settings.extractor > EXTRACTOR_VERSION:
            raise GalleryError(f"{url} is from extractor {state.settings.extractor}, which needs a newer veinray")
        if (digest := self.runtime.weights(state.settings).digest) != state.weights:
            raise WeightsError(
                f"{url} was made with weights {state.weights[:12]}, and these are {digest[:12]}; "
                "give its weights with --weights, or run `veinray reextract`"
            )
