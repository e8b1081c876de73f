"""Let a caller follow and stop work that starts deep inside the functions that it calls."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path


class Cancelled(Exception):
    """Work stopped before its last item, because that was requested."""


@dataclass(frozen=True)
class Monitor:
    """Whoever watches the work of the current thread, such as a workflow that runs one row.

    Attributes:
        cancel: Set to ask the work to stop.
        report: Takes what is being done, the number of items done and their total, in place of a progress bar.
        workers: How many threads the work may use by default, so that nested pools share the cores.
        checkpoint: Gives a folder that the next try of this same work finds as this one left it.
    """

    cancel: threading.Event
    report: Callable[[str | None, int | None, int | None], None]
    workers: int | None = None
    checkpoint: Callable[[], Path] | None = None


_current: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


def current_monitor() -> Monitor | None:
    return _current.get()


def report_step(message: str | None, current: int | None, maximum: int | None) -> None:
    """Tell whoever watches the current thread, if anybody does."""
    if monitor := _current.get():
        monitor.report(message, current, maximum)


@contextmanager
def monitored(monitor: Monitor | None) -> Iterator[None]:
    token = _current.set(monitor)
    try:
        yield
    finally:
        _current.reset(token)
