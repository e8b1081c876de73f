"""What a processing method with a `task` parameter gets."""

import threading
from collections.abc import Callable


class Task:
    """Lets a long row report its progress, and stop early."""

    def __init__(self, cancel: threading.Event, report: Callable[[str | None, int | None, int | None], None]) -> None:
        self._cancel = cancel
        self._report = report
        self.gave_up = False

    def update(self, message: str | None = None, *, current: int | None = None, maximum: int | None = None) -> None:
        """Report progress within this row."""
        self._report(message, current, maximum)

    @property
    def cancel_requested(self) -> bool:
        """Once a tool has seen True here, what it returns may be unfinished, and is dropped."""
        self.gave_up = self.gave_up or self._cancel.is_set()
        return self.gave_up

    def cancel(self) -> None:
        """Acknowledge a cancellation."""
        self.gave_up = True
