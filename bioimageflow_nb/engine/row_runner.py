"""Call a `ProcessingTool` on the rows that the cache lacks, and journal each as it ends."""

import contextlib
import copy
import functools
import itertools
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.observing import Reads, unobserved
from bioimageflow_nb.core.outputs import OutputChecker, call_tool, per_row
from bioimageflow_nb.core.secrets import conceal_error, concealed
from bioimageflow_nb.core.shm import watching_segments
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine import shared_arrays
from bioimageflow_nb.engine.attempt import Attempt
from bioimageflow_nb.engine.dependencies import is_stable, shown
from bioimageflow_nb.engine.errors import InputChangedError
from bioimageflow_nb.engine.events import Emitter, ProgressEvent, Status
from bioimageflow_nb.engine.instances import borrowed
from bioimageflow_nb.engine.memory import MEMORY
from bioimageflow_nb.engine.placement import is_built_in, takes_turns
from bioimageflow_nb.engine.remote import RemoteTool
from bioimageflow_nb.engine.row_job import RowJob
from bioimageflow_nb.engine.task import Task
from bioimageflow_nb.execution import Cancelled, Monitor, available_cpus, monitored, run_items
from bioimageflow_nb.execution.environments import Occasion, WorkerPool
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.store import Asset, ReadSet, RowResult
from bioimageflow_nb.store.assets import damage_of
from bioimageflow_nb.store.stamps import stamps_of, written_since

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
    _spreads = False

    def __init__(
        self,
        job: RowJob,
        emit: Emitter,
        cancel: threading.Event,
        workers: int,
        keep_going: bool,
    ) -> None:
        self.failures: list[RowFailure] = []
        self._job = job
        self._emit = emit
        self._cancel = cancel
        self._keep_going = keep_going
        self._missing = job.missing()
        self._rows_done = len(job.done) - len(self._missing)
        size = max(1, len(self._missing)) if job.mixes_rows else _BATCH_ROWS if job.is_batch else 1
        self._calls = [list(rows) for rows in itertools.batched(self._missing, size)]
        self._max_workers = workers
        self._workers = max(1, min(workers, len(self._calls)))
        self._cores_each = max(1, available_cpus() // self._workers)
        self._attempt = Attempt(job, self._missing)
        self._check_outputs = OutputChecker(type(job.tool))
        self._has_mutable_values = any(isinstance(each, list | dict | set) for each in job.recipe.values.values())
        self._instances: list[ProcessingTool] = []
        self._remote: RemoteTool | None = None
        self._sound_folders: set[str] = set()
        self._lock = threading.Lock()
        # A user's tool may draw random numbers, so that the blocks of two tries would not make one image.
        self._is_repeatable = is_built_in(type(job.tool).__module__)
        # The library's own tools open the file of a shared array, which spares them a copy.
        self._takes_shared_arrays = not is_built_in(
            (job.tool.process_batch if job.is_batch else job.tool.process_row).__module__
        )

    def run(self, get_pool: Callable[[], WorkerPool | None]) -> None:
        """Fill in `job.done`. The rows that fail are listed in `failures`."""
        self.report("started")
        job = self._job
        generation = job.refresh_memory()
        # A copy of the tool may keep a model that any constant has chosen, or any file has held.
        state = generation + job.recipe.id + "".join(job.constant_files.values())
        if self._missing:
            self._remote = self._choose_place(get_pool, state, generation)
        if takes_turns(job.tool) and not self._remote:
            self._workers, self._cores_each = 1, available_cpus()
        with borrowed(job.tool, job.recipe.identity.keeper, state, self._workers) as self._instances:
            try:
                retries = self._run_calls(self._calls)
                self._run_calls([[row] for row in retries])
            finally:
                if self._missing and self._has_changed_unseen():
                    job.row_cache.take_back()
                job.row_cache.close()
        if not self.failures:
            self._attempt.remove_scratch()
            job.scope.rows_at_work.forget(job.name)

    def _choose_place(
        self, get_pool: Callable[[], WorkerPool | None], state: str, generation: str
    ) -> RemoteTool | None:
        """None where the tool is called in this process."""
        job = self._job
        if suspects := job.scope.rows_at_work.of_dead_runs(job.name):
            warnings.warn(
                f"An earlier run died in node '{job.name}', at row {' or '.join(map(repr, suspects))}. Unless you "
                "stopped it yourself, that row may have crashed the tool or used up the memory.",
                stacklevel=1,
            )
        if job.recipe.shipment and (pool := get_pool()):
            return RemoteTool(job.recipe.shipment, pool, Occasion(job.name, state, generation), self._cancel)
        is_apart = self._max_workers > 1 and takes_turns(job.tool)
        if is_apart or (suspects and not is_built_in(type(job.tool).__module__)):
            occasion = Occasion(job.name, state, generation, self._cores_each)
            return RemoteTool.beside_kernel(job.recipe, self._max_workers, occasion, self._cancel)
        return None

    def _has_changed_unseen(self) -> bool:
        """A folder is too slow to list after each row, so it is not known which of them saw it change."""
        job = self._job
        if changed := job.dependencies.changed_unseen():
            job.note_change(shown(changed, in_full=True))
            return True
        folders = filter(os.path.isdir, job.constant_files)
        return bool(job.change_since_start()) and any(map(job.scope.fingerprints.has_changed, folders))

    def report(self, status: Status, row: int | None = None, **details: Any) -> None:
        job = self._job
        if not self._emit.is_heard(job.name, status):
            return
        if row is not None:
            details.update(row=row, row_index=job.rows.index[row])
        details.update(total_rows=len(job.done), rows_done=self._rows_done, result_key=job.key)
        with unobserved():
            self._emit(ProgressEvent(job.name, status, **details))

    def _run_calls(self, calls: list[list[int]]) -> list[int]:
        """Returns the rows of the failed groups of independent rows, of which most may be sound."""
        retries: list[int] = []

        def call(rows: list[int]) -> list[RowResult] | None:
            try:
                return self._call(rows)
            except Cancelled:
                raise
            except Exception as error:
                if len(rows) > 1 and not self._job.mixes_rows:
                    retries.extend(rows)
                    return None
                self._fail(rows, error)
                raise

        run_items(
            call, calls, on_done=self._record, workers=self._workers, cancel=self._cancel, keep_going=self._keep_going
        )
        return sorted(retries) if self._keep_going or not self.failures else []

    def _call(self, rows: list[int]) -> list[RowResult]:
        job = self._job
        offered = [self._attempt.output_paths(row) for row in rows]
        segments: list[str] = []
        try:
            inputs = [paths | self._inputs(row, paths, segments) for row, paths in zip(rows, offered, strict=True)]
            stamps = stamps_of(job.files_of(rows))
            returned, reads = self._invoke(rows, [Arguments(**values) for values in inputs], segments)
            self._check_inputs_unchanged(rows, written_since(stamps))
            return [
                self._attempt.collect(row, self._check_outputs(each, paths), paths, rows[0])._replace(reads=reads)
                for row, each, paths in zip(rows, returned, offered, strict=True)
            ]
        except Exception:
            for paths in offered if job.is_batch else ():
                self._attempt.discard(paths)
            raise
        finally:
            shared_arrays.unlink_all(segments)

    def _inputs(self, row: int, offered: dict[str, Any], segments: list[str] | None) -> dict[str, Any]:
        """Where an input and an output share a name, the input has it, and the output's path ends in `_output`."""
        values = self._job.rows.arguments(row)
        if self._has_mutable_values:
            values = copy.deepcopy(values)
        if segments is not None and self._takes_shared_arrays:
            for name in self._job.recipe.node.bindings:
                values[name] = shared_arrays.restored(values[name], segments.append)
        for name in offered.keys() & values.keys():
            values[f"{name}_output"] = offered[name]
        return values

    def _invoke(
        self, rows: list[int], arguments: list[Arguments], segments: list[str]
    ) -> tuple[list[Any], tuple[ReadSet, ...]]:
        job = self._job
        progress = functools.partial(self._report_progress, rows[0])
        takes_task = "task" in job.method_parameters
        checkpoint = job.checkpoint(rows) if takes_task or self._is_repeatable else None
        task = Task(self._cancel, progress, checkpoint, is_spread=self._spreads)
        folder = (lambda: task.checkpoint_dir) if self._is_repeatable else None
        extras: dict[str, Any] = {"task": task} if takes_task else {}
        if "context" in job.method_parameters:
            extras["context"] = self._attempt.context(rows)
        instance, reads = self._instances.pop(), Reads()
        try:
            with (
                checkpoint or contextlib.nullcontext(),
                monitored(Monitor(self._cancel, progress, self._cores_each, folder)),
                self._around_call(instance, rows, task, segments) as tool,
            ):
                try:
                    with job.recipe.identity.keeper.calling(instance, job.known_paths(rows)) as reads:
                        reads.note_mentions(self._texts_of(rows, lasting=takes_task))
                        returned = call_tool(tool, arguments, extras)
                finally:
                    if checkpoint and not job.recipe.identity.is_current():
                        checkpoint.spoil()
                    with self._lock:
                        sets = job.note_reads(reads)
                if task.gave_up:
                    raise Cancelled
                return per_row(tool, returned, len(rows)), sets
        finally:
            self._instances.append(instance)

    def _texts_of(self, rows: list[int], *, lasting: bool) -> list[str]:
        """Those that may name files. Work that is `lasting` beyond this run must note the node's own too."""
        if self._is_repeatable:
            return []
        shared = [each.partition(" ")[2] for each in self._job.dependencies.mentions] if lasting else []
        return [*shared, *(text for row in rows for text in self._job.rows.texts(row))]

    @contextlib.contextmanager
    def _around_call(
        self, tool: ProcessingTool, rows: list[int], task: Task, segments: list[str]
    ) -> Iterator[ProcessingTool]:
        label = self._job.rows.index[rows[0]]
        with watching_segments(segments.append):
            if self._remote:
                yield self._remote.stand_in(tool, label, task, segments.append)
                return
            # A function or a block takes its turn by itself, so that images are read and written meanwhile.
            is_free = not takes_turns(tool) or "process_row" not in tool._authored_methods
            with in_turn(unless=is_free), self._job.scope.rows_at_work.noting(self._job.name, label):
                yield tool

    def _check_inputs_unchanged(self, rows: list[int], written: set[str]) -> None:
        """Of a file that was `written` meanwhile, the call may have read half, although it is whole again by now."""
        job = self._job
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
        if damage := damage_of(asset, self._job.scope.storage.memo):
            raise InputChangedError(
                f"The stored output {asset.path} {damage}. It changed in this run, perhaps because a tool writes to "
                "its input. Call wf.invalidate on the node that made it, and run again."
            )
        if asset.is_folder:  # Slow to list, and the rows of all the objects in an image may share it.
            self._sound_folders.add(asset.path)

    def _record(self, rows: list[int], results: list[RowResult] | None) -> None:
        if results is None:
            return
        job = self._job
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
            self._rows_done += 1
            self.report("row_complete", row)

    def _report_progress(self, row: int, message: str | None, current: int | None, maximum: int | None) -> None:
        self.report("row_progress", row, message=message, current=current, maximum=maximum)

    def _fail(self, rows: list[int], error: Exception) -> None:
        job = self._job
        files = [*job.rows.paths(rows[0]), *job.constant_files] if len(rows) == 1 else []
        which = f"row '{job.rows.index[rows[0]]}'" if len(rows) == 1 else f"a batch of {len(rows)} rows"
        error.add_note(f"In node '{job.name}', {which}" + (f", reading {', '.join(files)}" if files else "") + ".")
        conceal_error(error)
        with self._lock:
            self.failures += [RowFailure(job.name, job.rows.index[row], error) for row in rows]
            failure = self.failures[-1]
        self.report("failed", rows[0], message=failure.summary, traceback=failure.traceback)
