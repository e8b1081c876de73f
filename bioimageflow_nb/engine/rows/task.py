"""What a processing method with a `task` parameter gets."""

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.core.observing.resuming import tied_to_reads
from bioimageflow_nb.store.running.checkpoints import Checkpoint


class RowTask:
    """Lets a long row report its progress, and stop early."""

    def __init__(
        self,
        cancel: threading.Event,
        report: Callable[[str | None, int | None, int | None], None],
        checkpoint: Checkpoint | None,
        *,
        is_spread: bool = False,
    ) -> None:
        self._is_spread = is_spread
        self._checkpoint = checkpoint
        self._cancel = cancel
        self._report = report
        self.gave_up = False

    def update(self, message: str | None = None, *, current: int | None = None, maximum: int | None = None) -> None:
        """Report progress within this row."""
        self._report(message, current, maximum)

    @cached_property
    def checkpoint_dir(self) -> Path:
        """A folder that the next try of this same row finds as this one left it. It is removed once the row returns."""
        assert self._checkpoint, "The rows of repeatable tools, and of those that take `task`, have checkpoints."
        with unobserved():
            folder = self._checkpoint.claim()
        return tied_to_reads(folder, may_empty=not self._is_spread)

    @property
    def cancel_requested(self) -> bool:
        """Once a tool has seen True here, what it returns may be unfinished, and is dropped."""
        self.gave_up = self.gave_up or self._cancel.is_set()
        return self.gave_up

    def cancel(self) -> None:
        """Acknowledge a cancellation."""
        self.gave_up = True
