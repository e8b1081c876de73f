"""Work that a view has done in the background, however often it asks."""

import threading
import time
from collections.abc import Callable

from bioimageflow_nb.engine.events import LOGGER

_PATIENCE_SECONDS = 0.8  # Each redraw takes the GIL from the run, so a mere count of rows waits this much longer.


class Debouncer:
    """Does its work on a thread, once for any number of requests that arrive while it waits or works."""

    def __init__(self, work: Callable[[], None], delay: float) -> None:
        self.idle = threading.Event()
        self.idle.set()
        self._work = work
        self._delay = delay
        self.is_wanted = False
        self._is_due = threading.Event()
        self._lock = threading.Lock()

    def request(self, *, can_wait: bool = False) -> None:
        if not (can_wait or self._is_due.is_set()):
            self._is_due.set()
        if self.is_wanted:
            return
        with self._lock:
            self.is_wanted = True
            if self.idle.is_set():
                self.idle.clear()
                threading.Thread(target=self._serve, name="bioimageflow-view", daemon=True).start()

    def _serve(self) -> None:
        while True:
            time.sleep(self._delay)
            self._is_due.wait(_PATIENCE_SECONDS)
            self._is_due.clear()
            self.is_wanted = False
            try:
                self._work()
            except Exception:
                LOGGER.exception("A view could not be brought up to date.")
            with self._lock:
                if not self.is_wanted:
                    return self.idle.set()
