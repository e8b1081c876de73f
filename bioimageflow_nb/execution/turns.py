"""Call users' tools one at a time in this process, since they share pyplot's figure, NumPy's seed and the like."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bioimageflow_nb.core.monitor import Cancelled, current_monitor

_turn = threading.Lock()
# Threads of ours inherit it, so a tool may run a workflow of its own.
_has_turn: ContextVar[bool] = ContextVar("has_turn", default=False)


@contextmanager
def in_turn(*, unless: bool = False) -> Iterator[None]:
    if unless or _has_turn.get():
        yield
        return
    while not _turn.acquire(timeout=0.1):
        if (monitor := current_monitor()) and monitor.cancel.is_set():
            raise Cancelled("The run was cancelled.")
    token = _has_turn.set(True)
    try:
        yield
    finally:
        _turn.release()
        _has_turn.reset(token)
