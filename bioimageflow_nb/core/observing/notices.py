"""What a tool has to say about its result, which is said again whenever that comes from the cache."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bioimageflow_nb.core.observing.hooks import observers
from bioimageflow_nb.core.observing.reads import NOTICE, unobserved
from bioimageflow_nb.core.text.secrets import concealed

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def warn(message: str) -> None:
    """Tell the user something about this result, now and whenever it is served from the cache."""
    collected, calls = _collected.get(), observers()
    if collected is not None:
        collected.append(message)
    elif not calls:
        warnings.warn(message, stacklevel=2)
    else:  # It goes with what the row has read: out of a worker or a task, and into the row cache.
        with unobserved():
            for reads in calls:
                reads.note(NOTICE, concealed(message))


@contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """For a call that gives a whole table."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
