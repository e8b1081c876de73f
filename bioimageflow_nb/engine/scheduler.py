"""Give each node its turn once its inputs are done. Independent branches run side by side."""

import contextlib
import contextvars
import graphlib
import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from bioimageflow_nb.engine.chains.chain import Chain, chain_from
from bioimageflow_nb.engine.errors import WorkflowCancelledError
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.table_job import TableJob
from bioimageflow_nb.engine.run import Run


class _Work(NamedTuple):
    """Nodes whose turn has come, and the chain that they head."""

    jobs: Sequence[NodeJob]
    chain: Chain | None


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
        self._ended: queue.SimpleQueue[tuple[_Work, BaseException | None]] = queue.SimpleQueue()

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
        while self._waiting and self._running < self._run.settings.branches:
            work = self._next_work()
            if not (self._waiting or self._running):
                self._do(work)
                return self._done(work)
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, work)).start()
            self._running += 1
        if self._running:
            work, error = self._wait()
            self._running -= 1
            if error:
                raise error
            self._done(work)
        return None

    def _next_work(self) -> _Work:
        job = self._waiting.popleft()
        if (chain := chain_from(self._run, job, self._waiting)) is None:
            return _Work([job], None)
        self._waiting = deque(each for each in self._waiting if each not in chain.heads)
        return _Work(chain.heads, chain)

    def _do(self, work: _Work) -> None:
        if work.chain:
            self._run.flow(work.chain)
        for job in work.jobs:
            self._run.execute(job)

    def _done(self, work: _Work) -> None:
        self._order.done(*(job.name for job in work.jobs))

    def _begin(self, name: str) -> None:
        job = self._run.prepare(name)
        if isinstance(job, TableJob):
            self._run.execute(job)
        elif job:
            self._waiting.append(job)
            return
        self._order.done(name)

    def _work(self, work: _Work) -> None:
        self._at_work.add(name := work.jobs[0].name)
        try:
            self._do(work)
        except BaseException as error:
            self._ended.put((work, error))
        else:
            self._ended.put((work, None))
        finally:
            self._at_work.remove(name)

    def _wait(self) -> tuple[_Work, BaseException | None]:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._ended.get(timeout=0.2)  # On Windows, Ctrl-C does not end a wait.
