"""Pass on what a long item reports of its progress, through its task's journal."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bioimageflow_nb.execution.tasks.journal import STEP, JournalWriter

_PAUSE_SECONDS = 1.0


class Steps:
    """Keeps the last report, so that one costs next to nothing and a quick item leaves no record of its own.

    Attributes:
        item: The one at work.
    """

    def __init__(self) -> None:
        self.item = -1
        self._last: tuple[int, str | None, int | None, int | None] | None = None

    def report(self, message: str | None, current: int | None, maximum: int | None) -> None:
        self._last = self.item, message, current, maximum

    @contextmanager
    def written_to(self, journal: JournalWriter) -> Iterator[None]:
        ended = threading.Event()
        writer = threading.Thread(target=self._write, args=(journal, ended), daemon=True)
        writer.start()
        try:
            yield
        finally:
            ended.set()
            writer.join()

    def _write(self, journal: JournalWriter, ended: threading.Event) -> None:
        written = None
        while not ended.wait(_PAUSE_SECONDS):
            if (last := self._last) and last != written and last[0] == self.item:
                item, message, *counts = written = last
                step = [message and str(message), *(None if count is None else int(count) for count in counts)]
                journal.append(STEP, item, json.dumps(step).encode())
