"""A run in the background."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from typing import Any, Literal

from bioimageflow_nb.engine.errors import WorkflowCancelledError


class RunHandle:
    """What `Workflow.start` returns. `await handle` gives the result, and keeps the notebook's widgets alive."""

    def __init__(self, work: Callable[[], Any], cancel: threading.Event) -> None:
        self._cancel = cancel
        self._future: Future[Any] = Future()
        self._future.set_running_or_notify_cancel()
        thread = threading.Thread(target=contextvars.copy_context().run, args=(self._work, work), name="bioimageflow")
        try:
            thread.start()
        except KeyboardInterrupt:  # Nobody would get this handle.
            self.cancel()
            raise

    @property
    def status(self) -> Literal["running", "completed", "failed", "cancelled"]:
        if not self._future.done():
            return "running"
        error = self._future.exception()
        return "completed" if error is None else "cancelled" if isinstance(error, WorkflowCancelledError) else "failed"

    def result(self, timeout: float | None = None) -> Any:
        """Wait for what `compute` would return or raise. An interrupt while waiting cancels the run."""
        try:
            while timeout is None and not wait([self._future], 0.2).done:  # On Windows, Ctrl-C does not end a wait.
                pass
            return self._future.result(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Start no further row. Finished rows are kept."""
        self._cancel.set()

    def add_done_callback(self, callback: Callable[["RunHandle"], None]) -> None:
        """Call `callback(handle)` when the run ends, on the run's thread; or at once if it has ended."""
        self._future.add_done_callback(lambda _: callback(self))

    def __await__(self) -> Generator[Any, None, Any]:
        try:
            return (yield from asyncio.wrap_future(self._future).__await__())
        except (asyncio.CancelledError, KeyboardInterrupt):
            self.cancel()
            raise

    def _work(self, work: Callable[[], Any]) -> None:
        try:
            self._future.set_result(work())
        except BaseException as error:
            self._future.set_exception(error)

    def __repr__(self) -> str:
        return f"<RunHandle {self.status}>"
