"""The one stream of events that feeds callbacks, the log, progress bars and widgets."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from bioimageflow_nb.core.text.secrets import concealed

type Status = Literal["started", "row_progress", "row_complete", "completed", "cached", "failed", "cancelled"]
type Listener = Callable[["ProgressEvent"], None]

LOGGER = logging.getLogger("bioimageflow")
LOGGER.addHandler(logging.NullHandler())
_LEVELS = {"row_progress": logging.DEBUG, "row_complete": logging.DEBUG, "failed": logging.ERROR}


@dataclass(frozen=True)
class ProgressEvent:
    """Something that happened to a node. It also goes to the logger `bioimageflow.node.<name>`.

    Attributes:
        status: "started", "row_progress", "row_complete", "completed", "cached", "failed" or "cancelled".
        row: The position of the row that the event is about, from 0.
        total_rows: The node's input rows, cached ones included.
        message: A tool's own progress text, or the error of a failure.
        current: With `maximum`, the progress within one row.
        row_index: The label of the row that the event is about.
        rows_done: The rows that are finished, cached ones included.
        traceback: Of a failure.
    """

    node_name: str
    status: Status
    row: int = 0
    total_rows: int = 0
    message: str | None = None
    current: int | None = None
    maximum: int | None = None
    timestamp: float = field(default_factory=time.time)
    result_key: str | None = None
    record_id: str | None = None
    row_index: str | None = None
    rows_done: int = 0
    traceback: str | None = None

    def __post_init__(self) -> None:
        for name in ("message", "traceback"):
            if text := getattr(self, name):
                object.__setattr__(self, name, concealed(text))


class Emitter:
    """Hands each event to the log and to the listeners, one call at a time."""

    def __init__(self, listeners: Callable[[], Iterable[Listener]]) -> None:
        self._listeners = listeners
        self._lock = threading.RLock()

    def is_heard(self, node: str, status: Status) -> bool:
        """Whether an event is worth making."""
        return any(True for _ in self._listeners()) or logger_of(node).isEnabledFor(_LEVELS.get(status, logging.INFO))

    def __call__(self, event: ProgressEvent) -> None:
        logger, level = logger_of(event.node_name), _LEVELS.get(event.status, logging.INFO)
        if logger.isEnabledFor(level):
            logger.log(level, "%s", describe(event), extra={"event": event})
        with self._lock:
            for listener in self._listeners():
                listener(event)


@functools.cache
def logger_of(node: str) -> logging.Logger:
    return LOGGER.getChild(f"node.{node}")


def describe(event: ProgressEvent) -> str:
    """
    >>> describe(ProgressEvent("smooth", "started", total_rows=25, rows_done=24))
    'smooth started: 1 of 25 rows to run'
    """
    text = f"{event.node_name} {event.status.replace('_', ' ')}"
    if event.row_index is not None:
        text += f" at '{event.row_index}'"
    if event.status == "started" and event.total_rows:
        return f"{text}: {event.total_rows - event.rows_done} of {event.total_rows} rows to run"
    return f"{text}: {event.message}" if event.message else text
