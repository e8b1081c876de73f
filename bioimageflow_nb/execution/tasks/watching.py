"""Follow the tasks of one round until each has written its sentinel or has died."""

import json
import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.core.disk import moved
from bioimageflow_nb.core.monitor import Cancelled
from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.execution.tasks.backend import RUNNING, Backend, Unreachable
from bioimageflow_nb.execution.tasks.folder import Round
from bioimageflow_nb.execution.tasks.journal import ERROR, READS, RESULT, STEP, Entry, read_records
from bioimageflow_nb.execution.tasks.results import Results
from bioimageflow_nb.execution.threads import Failure
from bioimageflow_nb.execution.tracebacks import WorkerTraceback

type OnStep = Callable[[int, str | None, int | None, int | None], object]

_OUTAGE_SECONDS = 1800


@dataclass(frozen=True)
class TaskCounts:
    """The tasks of the current round, and the items of the whole run that have a result.

    Attributes:
        reason: What most pending tasks wait for, such as Slurm's `"Priority"`.
    """

    pending: int
    running: int
    done: int
    failed: int
    items_done: int
    reason: str = ""

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.pending} pending{reason}, {self.running} running, {self.done} done, {self.failed} failed"


@dataclass(frozen=True)
class ItemFailure(Failure[int]):
    """An item without a result: `error` is what it raised, a `TaskDied` or a `NotTried`."""

    traceback: str = ""


class TaskDied(RuntimeError):
    """The item's task ended early.

    Attributes:
        state: In Slurm's words, such as `"TIMEOUT"`.
        item: The first that the task left without an outcome, which is the one that it was working on, if any.
    """

    state = ""
    item: int | None = None


class NotTried(RuntimeError):
    """The item's task gave up before reaching it."""


class Watch:
    """Reads the journals of a round.

    Attributes:
        open: The tasks whose end is not known yet.
        failures: The items that the round has failed so far.
    """

    def __init__(self, round: Round, results: Results, on_step: OnStep, reads: Reads) -> None:
        self.open = set(round.tasks)
        self.failures: dict[int, ItemFailure] = {}
        self._round, self._results, self._on_step, self._reads = round, results, on_step, reads
        self._steps: dict[int, Entry] = {}
        self._offsets = [0] * len(round.tasks)
        self._failed: set[int] = set()
        self._gone_since: dict[int, float] = {}

    def read(self, tasks: Iterable[int]) -> None:
        for task in sorted(tasks):
            journal = self._round.journal(task)
            for record in read_records(journal, self._offsets[task]):
                self._offsets[task] = record.end
                if record.kind == RESULT:
                    self._results.add(journal, record)
                elif record.kind == ERROR:
                    self.failures[record.item] = _unpack(record.item, record.data)
                elif record.kind == READS:
                    self._reads.add(pickle.loads(record.data))
                elif record.kind == STEP:
                    self._steps[task] = record
                else:
                    self._end(task, NotTried(f"Task {task} gave up before this item, as earlier ones had failed."))

    def follow(self, backend: Backend[Any], cancel: threading.Event, on_status: Callable[[TaskCounts], object]) -> None:
        started = answered = time.monotonic()
        while not cancel.is_set():
            try:
                self._poll(backend, on_status)
                answered = time.monotonic()
            except Unreachable:
                if time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise
                self.read(self.open)
            if not self.open:
                return
            cancel.wait(min(backend.config.poll_interval, backend.pause(time.monotonic() - started)))
        self.read(self.open)
        raise Cancelled("The run was cancelled.")

    def _poll(self, backend: Backend[Any], on_status: Callable[[TaskCounts], object]) -> None:
        # Journals are read after the queue, so a task that has just left it is not taken for dead.
        alive = backend.alive()
        self.read(task for task in self.open if alive.get(task, RUNNING) == RUNNING)
        self._bury(backend, self.open - alive.keys())
        self._tell_steps()
        reasons = Counter(alive[task] for task in self.open if alive.get(task, RUNNING) != RUNNING)
        on_status(
            TaskCounts(
                pending=reasons.total(),
                running=len(self.open) - reasons.total(),
                done=len(self._round.tasks) - len(self.open) - len(self._failed),
                failed=len(self._failed),
                items_done=self._results.count,
                reason=max(reasons, key=reasons.__getitem__, default=""),
            )
        )

    def _tell_steps(self) -> None:
        steps, self._steps = self._steps, {}
        for task, step in steps.items():
            if task in self.open and self._results.is_missing(step.item) and step.item not in self.failures:
                self._on_step(step.item, *json.loads(step.data))

    def _bury(self, backend: Backend[Any], gone: set[int]) -> None:
        """A task is dead once two polls have missed it, and either a cause is known or its files are overdue."""
        now, suspects = time.monotonic(), gone & self._gone_since.keys()
        self._gone_since = {task: self._gone_since.get(task, now) for task in gone}
        for task, death in backend.explain(suspects).items() if suspects else ():
            if death.is_certain or now - self._gone_since[task] >= backend.config.latency_wait:
                error = TaskDied(death.explanation)
                error.state = death.state
                undone = filter(self._results.is_missing, self._round.items(task))
                error.item = next((item for item in undone if item not in self.failures), None)
                self._end(task, error)

    def _end(self, task: int, error: Exception) -> None:
        self.open.discard(task)
        for item in filter(self._results.is_missing, self._round.items(task)):
            self.failures.setdefault(item, ItemFailure(item, error))
            self._failed.add(task)


def _unpack(item: int, data: bytes) -> ItemFailure:
    pickled, summary, traceback = pickle.loads(data)
    try:
        error = moved.loads(pickled)
    except Exception:
        error = RuntimeError(summary)
    error.__cause__ = WorkerTraceback(f"\n{traceback}")
    return ItemFailure(item, error, traceback)
