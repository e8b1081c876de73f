"""Run a node's rows as tasks of a backend, such that a new kernel finds the tasks that an earlier one submitted."""

import contextlib
import copy
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.distributed.spreading import spreading
from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.attempt import Attempt
from bioimageflow_nb.engine.dependencies import is_stable
from bioimageflow_nb.engine.events import Emitter
from bioimageflow_nb.engine.placement import is_built_in
from bioimageflow_nb.engine.remote import RemoteTool, edited_import_of
from bioimageflow_nb.engine.row_job import RowJob
from bioimageflow_nb.engine.row_runner import RowRunner
from bioimageflow_nb.engine.task_rows import Answer, RowCall, RowCalls, size_of
from bioimageflow_nb.execution import Cancelled, RunnerConfig
from bioimageflow_nb.execution.environments import WorkerPool
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.execution.tasks.executor import NotTried, TaskCounts, TaskDied, run_tasks
from bioimageflow_nb.execution.tasks.pickling import by_value
from bioimageflow_nb.sources import open_source
from bioimageflow_nb.store import RowResult, digest_of
from bioimageflow_nb.store.stamps import Stamps, at_other_times, stamps_of

# An image with more voxels than this in one time point has its blocks spread over tasks. A smaller one is one item.
SPREAD_VOXELS = 2**27


class TaskRunner(RowRunner):
    _spreads = True

    def __init__(self, job: RowJob, emit: Emitter, cancel: threading.Event, site: Site, keep_going: bool) -> None:
        super().__init__(job, emit, cancel, 1, keep_going)
        self._site = site
        self._tasks_shown = ""
        self._own_folder = self._attempt.folder
        self._outdated: list[list[int]] = []
        self._identity = digest_of([job.name, job.row_keys])
        self._bookmark = job.scope.storage.bookmark(job.recipe.id, self._identity)

    @property
    def _folder(self) -> Path:
        return Path(self._attempt.folder).with_name("tasks")

    def run(self, get_pool: Callable[[], WorkerPool | None]) -> None:
        job = self._job
        fields = [*fields_of(job.tool.Inputs).values(), *fields_of(job.tool.Outputs).values()]
        if shared := next((field.name for field in fields if field.is_shared), None):
            raise ValueError(
                f"'{shared}' of node '{job.name}' is in shared memory, which a task of job_type="
                f"{self._site.job_type!r} cannot reach. Declare it as a Path, or call run_on('local') on the node."
            )
        if not self._missing:
            return super().run(get_pool)
        if not job.recipe.shipment and (module := edited_import_of(job.recipe)):
            raise ValueError(
                f"Node '{job.name}' imports {module}, whose file differs from what this kernel has in memory, so a "
                "task would run other code. Reload the module, or restart the kernel."
            )
        # Every try of these rows writes to one attempt, so that tasks which are still running are still of use.
        self._attempt = Attempt(job, self._missing, self._bookmark.keep(self._attempt.folder))
        try:
            with by_value(job.recipe.identity.loose_modules):
                super().run(get_pool)
        finally:
            self._disown_if_changed()
        if not self.failures:
            self._bookmark.remove()
            shutil.rmtree(self._folder, ignore_errors=True)
        return None

    def _choose_place(
        self, get_pool: Callable[[], WorkerPool | None], state: str, generation: str
    ) -> RemoteTool | None:
        self._generation = generation
        return super()._choose_place(get_pool, state, generation) if self._job.recipe.shipment else None

    def _disown_if_changed(self, *, files_only: bool = False) -> None:
        """No later run may take over the answers to other code or constants than the node's key says."""
        if self._job.change_since_start(files_only=files_only):
            self._bookmark.remove()

    def _run_calls(self, calls: list[list[int]]) -> list[int]:
        self._disown_if_changed(files_only=True)
        large = {rows[0] for rows in calls if self._is_large(rows[0])}
        retries = self._run_packed([rows for rows in calls if rows[0] not in large])
        if self._keep_going or not self.failures:
            super()._run_calls([rows for rows in calls if rows[0] in large])
        if self._outdated and (self._keep_going or not self.failures):
            calls, self._outdated = self._outdated, []
            self._bookmark.remove()
            self._attempt = Attempt(self._job, self._job.missing(), self._bookmark.keep(self._own_folder))
            retries += self._run_calls(calls)
        return retries if self._keep_going or not self.failures else []

    def _record(self, rows: list[int], results: list[RowResult] | None) -> None:
        if results and not is_stable(results[0].reads):
            self._bookmark.remove()
            # An earlier run's tasks have read what has changed since, so these rows get new ones.
            if self._attempt.folder != self._own_folder:
                return self._outdated.append(rows)
        return super()._record(rows, results)

    @contextlib.contextmanager
    def _around_call(self, tool: ProcessingTool, rows: list[int], *_: Any) -> Iterator[ProcessingTool]:
        """Only large rows are called in the kernel, which hands their blocks out."""
        backend = {"job_type": self._site.job_type, "job_config": self._site.config, "num_workers": self._site.workers}
        with spreading(self._folder / self._job.checkpoint_key(rows), backend):
            yield self._portable(tool)

    def _is_large(self, row: int) -> bool:
        tool = self._job.tool
        if self._job.is_batch or not (is_built_in(type(tool).__module__) or hasattr(tool, "process_block")):
            return False
        return any(
            _voxels_per_frame(path) > SPREAD_VOXELS for path in (*self._job.rows.paths(row), *self._job.constant_files)
        )

    def _portable(self, tool: ProcessingTool) -> ProcessingTool:
        return self._remote.portable(tool) if self._remote else tool

    def _run_packed(self, calls: list[list[int]]) -> list[int]:
        prepared = {}
        for rows in calls:
            try:
                prepared[rows[0]] = self._prepare(rows)
            except Exception as error:
                self._fail(rows, error)
        if not prepared or (self.failures and not self._keep_going):
            return []
        # Groups of rows, and the single rows that are tried after a group has failed, are numbered alike.
        are_groups = any(len(call.rows) > 1 for call in prepared.values())
        answered: set[int] = set()

        def receive(item: int, answer: Answer) -> None:
            # A group of an earlier run may have begun at the same row and held others.
            if answer.rows == prepared[item].rows:
                answered.add(item)
                self._receive(item, answer)

        keeper = self._job.recipe.identity.keeper
        failures = run_tasks(
            RowCalls(self._portable(keeper.copy_of(self._job.tool)), keeper, self._generation, prepared),
            sorted(prepared),
            folder=self._folder / ("groups" if are_groups else "rows"),
            identity=self._identity,
            job_type=self._site.job_type,
            config=self._site.config,
            workers=self._site.workers,
            on_done=receive,
            on_status=self._show,
            on_step=self._report_progress,
            cancel=self._cancel,
            max_failures=None if self._keep_going or are_groups else 1,
        )
        unanswered = prepared.keys() - answered - {failure.item for failure in failures}
        retries = [row for item in sorted(unanswered) for row in prepared[item].rows]
        for failure in failures:
            rows = prepared[failure.item].rows
            if len(rows) > 1 and not self._job.mixes_rows:
                retries += rows
            elif not isinstance(failure.error, NotTried):
                self._fail(rows, _own_copy(failure.error))
        return retries

    def _prepare(self, rows: list[int]) -> RowCall:
        job = self._job
        offered = [self._attempt.output_paths(row) for row in rows]
        arguments = [
            Arguments(**paths | self._inputs(row, paths, None)) for row, paths in zip(rows, offered, strict=True)
        ]
        context = self._attempt.context(rows) if "context" in job.method_parameters else None
        checkpoint = job.checkpoint(rows) if "task" in job.method_parameters else None
        watched = self._stamps_as_keyed(rows), job.known_paths(rows), self._texts_of(rows, lasting=True)
        return RowCall(rows, arguments, offered, context, checkpoint, *watched)

    def _stamps_as_keyed(self, rows: list[int]) -> Stamps:
        stamps, has_changed = stamps_of(self._job.files_of(rows)), self._job.scope.fingerprints.has_changed
        return {path: None if stamp is None or has_changed(path) else stamp for path, stamp in stamps.items()}

    def _receive(self, _: int, answer: Answer) -> None:
        """While the bookmark lasts, every later try gets this same answer from the journal. So a doubt removes it."""
        try:
            self._await_files(answer.sizes)
            # The task may have run long ago, while a file had another content than it had before and has now.
            written = answer.written | at_other_times(answer.stamps, stamps_of(answer.stamps)).keys()
            if written:
                self._bookmark.remove()
            self._check_inputs_unchanged(answer.rows, written)
            reads = self._job.note_reads(answer.reads)
            results = [
                self._attempt.collect(row, outputs, offered, answer.rows[0])._replace(reads=reads)
                for row, outputs, offered in zip(answer.rows, answer.outputs, answer.offered, strict=True)
            ]
        except Cancelled:
            raise
        except Exception as error:
            self._bookmark.remove()
            self._fail(answer.rows, error)
        else:
            self._record(answer.rows, results)

    def _await_files(self, sizes: dict[str, int | None]) -> None:
        deadline = time.monotonic() + (self._site.config or RunnerConfig()).latency_wait
        for path, size in sizes.items():
            while not (os.path.exists(path) and size_of(path) == size):
                if time.monotonic() > deadline:
                    raise OSError(
                        f"A task wrote {path}, but this machine does not see it whole. Run again; if the shared file "
                        f"system is slow to show new files, raise latency_wait."
                    )
                if self._cancel.wait(0.1):
                    raise Cancelled

    def _show(self, counts: TaskCounts) -> None:
        if str(counts) != self._tasks_shown:
            self._tasks_shown = str(counts)
            self.report("row_progress", message=f"tasks: {counts}")


def _own_copy(error: Exception) -> Exception:
    """The rows of a task that died share its error, and each is to get a note of its own."""
    if not isinstance(error, TaskDied):
        return error
    twin = copy.copy(error)
    twin.__notes__ = []
    return twin


def _voxels_per_frame(path: str) -> int:
    try:
        source = open_source(path)
    except (OSError, ValueError):
        return 0  # It is no image, or its row will say what is wrong with it.
    return math.prod(
        size for size, axis in zip(source.shape, source.axes or "Q" * source.ndim, strict=True) if axis not in "TCS"
    )
