"""Run items on threads of this process."""

import contextvars
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from bioimageflow_nb.core.monitor import Cancelled


@dataclass(frozen=True)
class Failure[Item]:
    item: Item
    error: Exception


def run_items[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    on_done: Callable[[Item, Result], None],
    workers: int = 1,
    cancel: threading.Event | None = None,
    keep_going: bool = False,
) -> list[Failure[Item]]:
    """Call `function` on each item and return the failures.

    Items start in order and are drawn lazily. `on_done` gets each result as soon as it exists, one call at a
    time, so that finished work is recorded whatever happens next. The first failure stops further items from
    starting, unless `keep_going`. An error in `on_done` always stops the run and is raised.

    A keyboard interrupt sets `cancel`, waits for the items in flight and is raised again.

    Raises:
        Cancelled: If `cancel` was set while items remained.
    """
    run = _Run(function, items, on_done, cancel or threading.Event(), keep_going)
    try:
        if workers > 1:
            run.work_on_threads(workers)
        else:
            run.work()
    except KeyboardInterrupt:
        run.cancel.set()
        raise
    if run.fatal is not None:
        raise run.fatal
    return run.failures


class _Run[Item, Result]:
    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_done: Callable[[Item, Result], None],
        cancel: threading.Event,
        keep_going: bool,
    ) -> None:
        self.cancel = cancel
        self.failures: list[Failure[Item]] = []
        self.fatal: BaseException | None = None
        self._function = function
        self._items = iter(items)
        self._on_done = on_done
        self._keep_going = keep_going
        self._drawing = threading.Lock()
        self._recording = threading.Lock()

    def work(self) -> None:
        try:
            while self.fatal is None and (self._keep_going or not self.failures):
                with self._drawing:
                    drawn = list(islice(self._items, 1))
                if not drawn:
                    return
                if self.cancel.is_set():
                    raise Cancelled("The run was cancelled.")
                self._run(drawn[0])
        except BaseException as error:
            self.fatal = self.fatal or error
            if isinstance(error, KeyboardInterrupt):
                self.cancel.set()

    def _run(self, item: Item) -> None:
        try:
            result = self._function(item)
        except Cancelled:
            raise
        except Exception as error:
            self.failures.append(Failure(item, error))
        else:
            with self._recording:
                self._on_done(item, result)

    def work_on_threads(self, workers: int) -> None:
        # Events rather than Thread.join, which an interrupt can leave believing that its thread has ended.
        ended: list[threading.Event] = []
        try:
            for _ in range(workers):
                event = threading.Event()
                # A daemon, so that a second Ctrl-C ends the program even if an item never returns.
                arguments = (self._work_then_set, event)
                threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
                ended.append(event)
            _wait_for_all(ended)
        except BaseException:
            self.cancel.set()
            _wait_for_all(ended)
            raise

    def _work_then_set(self, event: threading.Event) -> None:
        self.work()
        event.set()


def _wait_for_all(events: list[threading.Event]) -> None:
    for event in events:
        while not event.wait(0.2):  # On Windows, Ctrl-C does not end a wait.
            pass
