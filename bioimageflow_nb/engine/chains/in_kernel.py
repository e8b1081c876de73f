"""Run a chain on threads of the kernel. A free thread takes the oldest family's deepest row."""

import contextlib
import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from bioimageflow_nb.engine.chains.chain import Chain
from bioimageflow_nb.engine.chains.stage import Stage
from bioimageflow_nb.engine.rows.local_executor import KernelCalls
from bioimageflow_nb.execution import Cancelled, run_items

# Where a call takes less than this on average, passing rows on one by one costs more than it gains.
QUICK_SECONDS = 0.002
_TIMED_FAMILIES = 16
# A quick node gets no further ahead of a slow one than by this many families for each thread.
_LEAD = 2


class _Lane:
    """A stage, with the rows that wait for it. Its workers start only once a row needs them."""

    def __init__(self, stage: Stage, depth: int) -> None:
        self.stage, self.depth = stage, depth
        self.waiting: list[tuple[int, int]] = []  # A heap of families and rows.
        self.calls: KernelCalls | None = None
        self.busy = 0

    @property
    def can_start(self) -> bool:
        return bool(self.waiting) and self.busy < (self.calls.threads if self.calls else 1)


class Flow:
    def __init__(self, chain: Chain) -> None:
        self._chain, self._cancel = chain, chain.run.cancel
        self._lanes = [_Lane(stage, depth) for depth, stage in enumerate(chain.stages)]
        settings = chain.run.settings
        self._threads = max(chain.run.workers_of(stage.job.recipe) for stage in chain.stages)
        if not settings.has_worker_limit:
            self._threads = max(self._threads, min(len(chain.heads), settings.branches))
        self._unopened = iter(range(len(chain.families)))
        self._open: dict[int, set[int]] = {}  # The depths that each family has been queued at.
        self._closed = 0
        self._seconds: defaultdict[int, list[float]] = defaultdict(list)  # Of the calls of the first families.
        self._has_failed = False
        self._changed = threading.Condition()
        self._executors = contextlib.ExitStack()

    def run(self) -> None:
        with self._executors:
            failures = run_items(
                self._call, self._agenda(), on_done=lambda *_: None, workers=self._threads, cancel=self._cancel
            )
            if failures:
                self._chain.culprit = failures[0].item[0].stage.name
                raise failures[0].error

    def _agenda(self) -> Iterator[tuple[_Lane, int, int]]:
        while True:
            with self._changed:
                while (lane := self._next_lane()) is None:
                    if self._cancel.is_set():
                        raise Cancelled
                    if not any(each.busy for each in self._lanes):
                        return
                    self._changed.wait(0.1)
                lane.busy += 1
                family, row = heapq.heappop(lane.waiting)
            yield lane, family, row

    def _next_lane(self) -> _Lane | None:
        while self._chain.may_go_on and not self._has_failed:
            if ready := [lane for lane in self._lanes if lane.can_start]:
                return min(ready, key=lambda lane: (lane.waiting[0][0], -lane.depth))
            if len(self._open) >= _LEAD * self._threads or (family := next(self._unopened, None)) is None:
                break
            if not self._chain.is_settled(family):
                self._open[family] = set()
                self._queue(family)
        return None

    def _call(self, unit: tuple[_Lane, int, int]) -> None:
        lane, family, row = unit
        try:
            calls = lane.calls or self._start(lane)
            start = time.perf_counter()
            calls([[row]])
            seconds = time.perf_counter() - start
            with self._changed:
                if self._closed < _TIMED_FAMILIES:
                    self._seconds[family].append(seconds)
                lane.stage.unsettled[family] -= 1
                self._chain.note_progress(lane.stage, family)
                self._queue(family)
        except BaseException:
            self._has_failed = True
            raise
        finally:
            with self._changed:
                lane.busy -= 1
                self._changed.notify_all()

    def _start(self, lane: _Lane) -> KernelCalls:
        runner = lane.stage.runner
        runner.begin()
        executor = self._chain.run.executor_for(runner.job)
        lane.calls = cast(KernelCalls, self._executors.enter_context(runner.calling(executor)))
        return lane.calls

    def _queue(self, family: int) -> None:
        queued = self._open[family]
        for lane in self._lanes:
            if family in lane.stage.rows and lane.depth not in queued:
                queued.add(lane.depth)
                for row in lane.stage.due(family):
                    heapq.heappush(lane.waiting, (family, row))
        if self._chain.is_settled(family):
            self._close(family)

    def _close(self, family: int) -> None:
        del self._open[family]
        self._chain.close(family)
        self._closed += 1
        if self._closed == _TIMED_FAMILIES and self._is_quick():
            self._unopened = iter(())
            for lane in self._lanes:
                lane.stage.job.ahead.is_quick = True

    def _is_quick(self) -> bool:
        if self._chain.run.scope.temporary:
            return False
        quick = sum(sum(calls) < QUICK_SECONDS * len(calls) for calls in self._seconds.values())
        return quick > len(self._seconds) / 2
