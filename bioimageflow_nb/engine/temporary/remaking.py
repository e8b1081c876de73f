"""Run rows of a temporary node once more, for the sake of their files."""

import contextlib
import copy
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from bioimageflow_nb.engine.events import Emitter, logger_of
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.rows.attempt import Attempt
from bioimageflow_nb.engine.rows.runner import Calls, RowRunner
from bioimageflow_nb.engine.run_state import Ahead
from bioimageflow_nb.store import RowResult, digest_of
from bioimageflow_nb.store.assets import is_temporary
from bioimageflow_nb.store.temporary import is_same, put_back

if TYPE_CHECKING:
    from bioimageflow_nb.engine.run import Run


class Remaker(RowRunner):
    """It sends no events and journals nothing, since the node's result stays as it is."""

    def __init__(self, run: "Run", job: RowJob, executors: contextlib.ExitStack) -> None:
        self._run, self._executors, self._results = run, executors, job.done
        twin = copy.copy(job)
        twin.key, twin.occasion, twin.ahead, twin.done = None, ("again", id(self)), Ahead(), []
        super().__init__(twin, Emitter(tuple), run.cancel, keep_going=True)
        self.is_local = run.site_of(job.recipe).job_type == "local"
        self._make: Callable[[Calls], list[int]] | None = None
        self._wanted: list[int] = []
        self._opening = threading.Lock()
        self._row_locks: dict[int, threading.Lock] = {}

    @property
    def most_calls(self) -> int:
        return sys.maxsize

    def make(self, rows: list[int]) -> None:
        """Any thread may call this. A row that another is making is waited for."""
        with contextlib.ExitStack() as held:
            for row in sorted(rows):
                held.enter_context(self._row_locks.setdefault(row, threading.Lock()))
            if rows := list(filter(self._lacks_files, rows)):
                logger_of(self.job.name).debug("%s makes the files of %d rows again", self.job.name, len(rows))
                self._make_here(rows) if self.is_local else self._make_in_tasks(rows)
        for row in rows:
            if error := self.failed.pop(self.job.identity_of(row), None):
                raise error

    def new_attempt(self, folder: str) -> Attempt:
        return Attempt(self.job, self._wanted, folder)

    def record(self, rows: list[int], results: list[RowResult]) -> None:
        for row, result in zip(rows, results, strict=False):
            former = cast(RowResult, self._results[row]).assets
            pairs = [pair for pair in zip(former, result.assets, strict=False) if is_temporary(pair[0].path)]
            if len(former) != len(result.assets) or not all(is_same(*pair) for pair in pairs):
                name = self.job.name
                raise RuntimeError(
                    f"The temporary node '{name}' gave other files for row '{self.job.rows.index[row]}' than it did "
                    f"before, so they would not fit the results downstream. Call wf.invalidate({name!r}), and keep "
                    "the files of a tool that is random or that writes the time: leave out temporary()."
                )
            # A folder comes before anything that lies in it.
            for old, new in sorted(pairs, key=lambda pair: len(pair[0].path)):
                put_back(old, new.path, is_own=new.path.startswith(self.attempt.folder), storage=self.job.scope.storage)

    def _lacks_files(self, row: int) -> bool:
        return not all(os.path.lexists(asset.path) for asset in cast(RowResult, self._results[row]).assets)

    def _make_here(self, rows: list[int]) -> None:
        with self._opening:
            if self._make is None:
                self._executors.callback(self.attempt.remove_scratch)
                self._make = self._executors.enter_context(self._run.executor_for(self.job)(self))
        self._make([[row] for row in rows])

    def _make_in_tasks(self, rows: list[int]) -> None:
        # The answers of an earlier try are of no use, since their files have been moved away.
        identity = digest_of([self.job.name, self.job.scope.lease, [self.job.row_keys[row] for row in rows]])
        with self._opening:
            self._wanted = rows
            with self._run.executor_for(self.job, identity)(self) as make:
                make([[row] for row in rows])
            self.attempt.remove_scratch()
