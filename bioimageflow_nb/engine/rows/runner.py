"""Run the rows that the cache lacks: prepare each call, have an executor make it, and journal what it gives."""

import contextlib
import copy
import itertools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.core.text.secrets import conceal_error, concealed
from bioimageflow_nb.engine.errors import InputChangedError
from bioimageflow_nb.engine.events import Emitter, ProgressEvent, Status
from bioimageflow_nb.engine.nodes.dependencies import is_stable, shown
from bioimageflow_nb.engine.nodes.generations import MEMORY
from bioimageflow_nb.engine.nodes.row_inputs import RowInputs
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.rows import shared_arrays
from bioimageflow_nb.engine.rows.attempt import Attempt
from bioimageflow_nb.engine.rows.call import Answer, RowCall
from bioimageflow_nb.engine.rows.remote import RemoteTool
from bioimageflow_nb.execution.environments import Occasion, WorkerPool
from bioimageflow_nb.store import Asset, RowResult
from bioimageflow_nb.store.assets import damage_of

type Calls = list[list[int]]  # The rows of each.
# Gives a function that makes calls, and returns the rows to try once more, each by itself.
type Executor = Callable[["RowRunner"], AbstractContextManager[Callable[[Calls], list[int]]]]

# Rows that are independent go to `process_batch` in groups of this many, so that a crash costs one group at most.
_BATCH_ROWS = 256


@dataclass(frozen=True)
class RowFailure:
    node: str
    row: str
    error: Exception

    @property
    def summary(self) -> str:
        return concealed(f"{type(self.error).__name__}: {self.error}")

    @property
    def traceback(self) -> str:
        return concealed("".join(traceback.format_exception(self.error)))


class RowRunner:
    """
    Attributes:
        generation: Of what tools keep in memory.
        failed: The error of each row that has failed in this run, by `job.identity_of(row)`.
        state: A copy of the tool may keep a model that a constant has chosen, and so lasts only while this does.
    """

    def __init__(self, job: RowJob, emit: Emitter, cancel: threading.Event, keep_going: bool) -> None:
        self.job, self.cancel, self.keep_going = job, cancel, keep_going
        self.failures: list[RowFailure] = []
        self.failed = dict(job.ahead.failures)
        missing = job.missing()
        self._rows_done = len(job.done) - len(missing)
        self._take_over_failures(missing)
        missing = list(filter(self.is_due, missing)) if self.failures else missing
        size = max(1, len(missing)) if job.mixes_rows else _BATCH_ROWS if job.is_batch else 1
        self.calls = [list(rows) for rows in itertools.batched(missing, size)]
        self.attempt = Attempt(job, missing)
        self.generation = job.refresh_memory()
        self.state = self.generation + job.recipe.digest + "".join(job.constant_files.values())
        self._emit = emit
        self._has_mutable_values = any(isinstance(each, list | dict | set) for each in job.recipe.values.values())
        self._sound_folders: set[str] = set()
        self._lock, self._counting = threading.Lock(), threading.Lock()

    @property
    def may_go_on(self) -> bool:
        return self.keep_going or not self.failures

    def run(self, executor: Executor) -> None:
        """Fill in `job.done`. The rows that fail are listed in `failures`."""
        self.begin()
        if self.calls:
            with self.calling(executor) as make:
                if (retries := make(self.calls)) and self.may_go_on:
                    make([[row] for row in retries])
        if not self.failures:
            self.job.scope.rows_at_work.forget(self.job.name)

    def begin(self) -> None:
        if not self.job.ahead.has_started:
            self.job.ahead.has_started = True
            self.report("started")

    @contextlib.contextmanager
    def calling(self, executor: Executor) -> Iterator[Callable[[Calls], list[int]]]:
        with executor(self) as make:
            try:
                yield make
            finally:
                if self._has_changed_unseen():
                    self.job.row_cache.take_back()
                self.job.row_cache.close()
        if not self.failures:
            self.attempt.remove_scratch()

    @property
    def most_calls(self) -> int:
        """As far as is known now. In a chain, a row upstream may yet become any number of them."""
        return len(self.calls) if isinstance(self.job.rows, RowInputs) else sys.maxsize

    def new_attempt(self, folder: str) -> Attempt:
        return Attempt(self.job, list(filter(self.is_due, self.job.missing())), folder)

    def paths_of(self, calls: Iterable[list[int]]) -> Iterator[str]:
        return (path for rows in calls for row in rows for path in self.job.rows.paths(row))

    def is_due(self, row: int) -> bool:
        return self.job.done[row] is None and self.job.identity_of(row) not in self.failed

    def count_cached(self, rows: range) -> None:
        """Of rows that have just arrived in a chain."""
        results = [result for row in rows if (result := self.job.done[row])]
        self.attempt.reserve(results)
        with self._counting:
            self._rows_done += len(results)

    def _take_over_failures(self, missing: list[int]) -> None:
        job = self.job
        for row in missing if self.failed else ():
            if error := self.failed.get(job.identity_of(row)):
                self.failures.append(RowFailure(job.name, job.rows.index[row], error))

    def in_environment(self, pool: WorkerPool) -> RemoteTool:
        assert self.job.recipe.shipment, "Only a tool with an environment of its own has a pool."
        return RemoteTool(
            self.job.recipe.shipment, pool, Occasion(self.job.name, self.state, self.generation), self.cancel
        )

    def prepare(self, rows: list[int], on_segment: Callable[[str], None] | None = None) -> RowCall:
        """`on_segment` hears of the shared memory that is made for a call in the kernel. A task's call gets none."""
        job, takes_task = self.job, "task" in self.job.method_parameters
        offered = [self.attempt.output_paths(row) for row in rows]
        texts = [text for row in rows for text in job.rows.texts(row)]
        if takes_task or not on_segment:  # Work that may outlast this run must note the node's own files too.
            texts += [each.partition(" ")[2] for each in job.dependencies.mentions]
        arguments = [self._arguments(row, paths, on_segment) for row, paths in zip(rows, offered, strict=True)]
        context = self.attempt.context(rows) if "context" in job.method_parameters else None
        if context and job.is_batch:
            constants = Arguments(**{name: getattr(arguments[0], name) for name in job.recipe.values})
            context = replace(context, batch_arguments=constants)
        return RowCall(
            rows,
            arguments,
            offered,
            context,
            job.checkpoint(rows) if takes_task or (on_segment and job.tool.repeatable) else None,
            takes_task,
            job.files_of(rows),
            job.known_paths(rows),
            texts,
        )

    def accept(self, answer: Answer) -> list[RowResult]:
        reads = self.job.note_reads(answer.reads)
        self._check_inputs_unchanged(answer.rows, answer.written)
        results = {
            row: self.attempt.collect(row, outputs, offered, answer.rows[0])._replace(reads=reads)
            for row, outputs, offered in zip(answer.rows, answer.outputs, answer.offered, strict=True)
        }
        return [self.job.where.portable(self.job.rows, *each, answer.reads) for each in results.items()]

    def _arguments(self, row: int, offered: dict[str, Any], on_segment: Callable[[str], None] | None) -> Arguments:
        """Where an input and an output share a name, the input has it, and the output's path ends in `_output`."""
        values = self.job.rows.arguments(row)
        if self._has_mutable_values:
            values = copy.deepcopy(values)
        # Where the library opens the images, it opens a shared array's file, which spares a copy.
        if on_segment and not self.job.tool.blockwise and "process_row" in self.job.tool._authored_methods:
            for name in self.job.recipe.node.bindings:
                values[name] = shared_arrays.restored(values[name], on_segment)
        for name in offered.keys() & values.keys():
            values[f"{name}_output"] = offered[name]
        return Arguments(**offered | values)

    def _has_changed_unseen(self) -> bool:
        """A folder is too slow to list after each row, so it is not known which of them saw it change."""
        job = self.job
        if changed := job.dependencies.changed_unseen():
            job.note_change(shown(changed, in_full=True))
            return True
        folders = filter(os.path.isdir, job.constant_files)
        return bool(job.change_since_start()) and any(map(job.scope.fingerprints.has_changed, folders))

    def report(self, status: Status, row: int | None = None, **details: Any) -> None:
        job = self.job
        if not self._emit.is_heard(job.name, status):
            return
        if row is not None:
            details.update(row=job.place_of(row), row_index=job.rows.index[row])
        details.update(total_rows=job.total, rows_done=self._rows_done, result_key=job.key)
        with unobserved():
            self._emit(ProgressEvent(job.name, status, **details))

    def _check_inputs_unchanged(self, rows: list[int], written: set[str]) -> None:
        """Of a file that was `written` meanwhile, the call may have read half, although it is whole again by now."""
        job = self.job
        for path in written.intersection(job.constant_files):
            job.note_change(path)
        for path in dict.fromkeys([path for row in rows for path in job.rows.paths(row)]):
            if path in job.files and (path in written or job.scope.fingerprints.has_changed(path)):
                MEMORY.distrust()
                raise InputChangedError(
                    f"{path} changed while the workflow was running. Run it again. "
                    "If the tool itself opens it for writing, have it open the file read-only."
                )
            if path in job.scope.assets and path not in self._sound_folders:
                self._check_stored(job.scope.assets[path])

    def _check_stored(self, asset: Asset) -> None:
        if damage := damage_of(asset, self.job.scope.storage.memo, is_needed=True):
            raise InputChangedError(
                f"The stored output {asset.path} {damage}. It changed in this run, perhaps because a tool writes to "
                "its input. Call wf.invalidate on the node that made it, and run again."
            )
        if asset.is_folder:  # Slow to list, and the rows of all the objects in an image may share it.
            self._sound_folders.add(asset.path)

    def record(self, rows: list[int], results: list[RowResult]) -> None:
        if not results:
            return
        job = self.job
        is_storable = job.change_since_start(files_only=True) is None
        for row, result in zip(rows, results, strict=True):
            job.done[row] = result
            try:
                if is_storable and is_stable(result.reads):
                    job.row_cache.put(job.row_keys[row], result)
            except Exception as error:
                error.add_note(f"While storing row '{job.rows.index[row]}' of node '{job.name}'.")
                raise
        for row in rows:
            with self._counting:
                self._rows_done += 1
                self.report("row_complete", row)

    def report_progress(self, row: int, message: str | None, current: int | None, maximum: int | None) -> None:
        self.report("row_progress", row, message=message, current=current, maximum=maximum)

    def fail(self, rows: list[int], error: Exception) -> None:
        job = self.job
        files = [*job.rows.paths(rows[0]), *job.constant_files] if len(rows) == 1 else []
        which = f"row '{job.rows.index[rows[0]]}'" if len(rows) == 1 else f"a batch of {len(rows)} rows"
        error.add_note(f"In node '{job.name}', {which}" + (f", reading {', '.join(files)}" if files else "") + ".")
        conceal_error(error)
        with self._lock:
            self.failures += [RowFailure(job.name, job.rows.index[row], error) for row in rows]
            self.failed |= {job.identity_of(row): error for row in rows}
            failure = self.failures[-1]
        self.report("failed", rows[0], message=failure.summary, traceback=failure.traceback)
