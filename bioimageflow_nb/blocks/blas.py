"""Keep the linear algebra library to one thread while our own threads occupy the cores."""

import functools
import sys
import threading
from typing import Any


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """The search takes milliseconds, and finds no more until further `modules` are imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SingleThreadedBlas:
    """A context that threads may enter and leave in any order. The limit is global, so the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()
