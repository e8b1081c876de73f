"""Run each node once its inputs are done, and independent branches side by side."""

import contextlib
import contextvars
import graphlib
import queue
import threading
import time
from collections import deque

from bioimageflow_nb.engine.errors import WorkflowCancelledError
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.table_job import TableJob
from bioimageflow_nb.engine.run import Run

# Each node at work holds images in memory, so a wide graph does not start them all.
_BRANCHES = 4


def run_graph(run: Run) -> None:
    if run.settings.engine._parallel:
        _Scheduler(run).run()
        return
    for name in run.recipes:
        if job := run.prepare(name):
            run.execute(job)


class _Scheduler:
    """Lookups and table tools stay on the calling thread. So does a node with nothing to run beside it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._order = graphlib.TopologicalSorter({name: recipe.upstream for name, recipe in run.recipes.items()})
        self._waiting: deque[NodeJob] = deque()
        self._running = 0
        # The threads keep this themselves, since an interrupt may strike between an event and its counting.
        self._at_work: set[str] = set()
        self._ended: queue.SimpleQueue[tuple[str, BaseException | None]] = queue.SimpleQueue()

    def run(self) -> None:
        self._order.prepare()
        try:
            while self._order.is_active():
                self._advance()
        except BaseException as first:
            self._run.cancel.set()
            while self._at_work:
                time.sleep(0.005)
            errors = [first, *(self._ended.get()[1] for _ in range(self._ended.qsize()))]
            # One branch's error cancels the others, and is the one to report.
            cause = next((error for error in errors if error and not isinstance(error, WorkflowCancelledError)), first)
            if cause is first:
                raise
        else:
            return
        raise cause

    def _advance(self) -> None:
        while ready := self._order.get_ready():
            for name in ready:
                self._begin(name)
        if len(self._waiting) == 1 and not self._running:
            job = self._waiting.pop()
            self._run.execute(job)
            self._order.done(job.name)
            return
        while self._waiting and self._running < max(_BRANCHES, self._run.settings.max_workers):
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, self._waiting.popleft())).start()
            self._running += 1
        if self._running:
            name, error = self._wait()
            self._running -= 1
            if error:
                raise error
            self._order.done(name)

    def _begin(self, name: str) -> None:
        job = self._run.prepare(name)
        if isinstance(job, TableJob):
            self._run.execute(job)
        elif job:
            self._waiting.append(job)
            return
        self._order.done(name)

    def _work(self, job: NodeJob) -> None:
        self._at_work.add(job.name)
        try:
            self._run.execute(job)
        except BaseException as error:
            self._ended.put((job.name, error))
        else:
            self._ended.put((job.name, None))
        finally:
            self._at_work.remove(job.name)

    def _wait(self) -> tuple[str, BaseException | None]:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._ended.get(timeout=0.2)  # On Windows, Ctrl-C does not end a wait.
