"""Waiting for something outside this process: it is announced, and it ends."""

import logging
import time

_QUIET = 5.0  # seconds that are too short to mention
_REPEAT = 60  # seconds between reminders


class Wait:
    def __init__(self, patience: float) -> None:
        """`patience` is in seconds, from now."""
        self._patience, self._start, self._next_notice = patience, time.monotonic(), _QUIET

    def expired(self, awaited: str) -> bool:
        """Call it at each turn of a polling loop. It logs what is `awaited` now and then."""
        elapsed = time.monotonic() - self._start
        if self._next_notice <= elapsed < self._patience:
            self._next_notice = elapsed + _REPEAT
            logging.getLogger("veinray").warning(
                "Waiting for %s; giving up in %.0f seconds.", awaited, self._patience - elapsed
            )
        return elapsed >= self._patience
