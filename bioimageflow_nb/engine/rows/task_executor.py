"""Run a node's rows as tasks of a backend, such that a new kernel finds the tasks that an earlier one submitted."""

import contextlib
import copy
import dataclasses
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.distributed.spreading import spreading
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.nodes.dependencies import is_stable
from bioimageflow_nb.engine.rows.call import Answer, RowCall, RowCalls, size_of
from bioimageflow_nb.engine.rows.local_executor import KernelCalls
from bioimageflow_nb.engine.rows.remote import edited_import_of
from bioimageflow_nb.engine.rows.runner import Calls, RowRunner
from bioimageflow_nb.execution import Cancelled, RunnerConfig
from bioimageflow_nb.execution.environments import WorkerPool
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.execution.tasks.executor import NotTried, TaskCounts, TaskDied, run_tasks
from bioimageflow_nb.execution.tasks.pickling import by_value
from bioimageflow_nb.sources import open_source
from bioimageflow_nb.store import RowResult, digest_of
from bioimageflow_nb.store.stamps import at_other_times, stamps_of

# An image with more voxels than this in one time point has its blocks spread over tasks. A smaller one is one item.
SPREAD_VOXELS = 2**27


@contextlib.contextmanager
def task_executor(
    runner: RowRunner, site: Site, get_pool: Callable[[], WorkerPool | None], identity: str | None
) -> Iterator["TaskCalls"]:
    """`identity` stands for the work, where that is not all of the node's rows by themselves."""
    job = runner.job
    fields = [*fields_of(job.tool.Inputs).values(), *fields_of(job.tool.Outputs).values()]
    if shared := next((field.name for field in fields if field.is_shared), None):
        raise ValueError(
            f"'{shared}' of node '{job.name}' is in shared memory, which a task of job_type="
            f"{site.job_type!r} cannot reach. Declare it as a Path, or call run_on('local') on the node."
        )
    if not job.recipe.shipment and (module := edited_import_of(job.recipe)):
        raise ValueError(
            f"Node '{job.name}' imports {module}, whose file differs from what this kernel has in memory, so a "
            "task would run other code. Reload the module, or restart the kernel."
        )
    tool = job.recipe.identity.keeper.copy_of(job.tool)
    tool = runner.in_environment(pool).portable(tool) if (pool := get_pool()) else tool
    calls = TaskCalls(runner, site, tool, identity or digest_of(job.work))
    try:
        with by_value(job.recipe.identity.loose_modules), calls.files_in_use:
            yield calls
    finally:
        calls.disown_if_changed()
    if not (runner.failures or calls.keeps_folder):
        calls.clear_up()


class TaskCalls:
    def __init__(self, runner: RowRunner, site: Site, tool: ProcessingTool, identity: str) -> None:
        self._runner, self._job, self._site, self._tool = runner, runner.job, site, tool
        self._tasks_shown = ""
        self._identity = identity
        self.keeps_folder = False
        self.files_in_use = contextlib.ExitStack()
        self._pending = self._job.scope.storage.pending_tasks(self._job.recipe.id, self._identity)
        self._own_folder = runner.attempt.folder
        self._outdated: Calls = []
        self._take_up_attempt()

    def __call__(self, calls: Calls) -> list[int]:
        self.disown_if_changed(files_only=True)
        self.files_in_use.enter_context(self._job.scope.at_hand(self._runner.paths_of(calls)))
        large = {rows[0] for rows in calls if self.is_large(rows[0])}
        retries = self._run_packed([rows for rows in calls if rows[0] not in large])
        if self._runner.may_go_on:
            in_kernel = KernelCalls(self._runner, [self._tool], self._spreading, is_spread=True)
            in_kernel([rows for rows in calls if rows[0] in large], self._record)
        if self._outdated and self._runner.may_go_on:
            calls, self._outdated = self._outdated, []
            self._take_up_attempt()
            retries += self(calls)
        return retries

    def disown_if_changed(self, *, files_only: bool = False) -> None:
        """No later run may take over the answers to other code or constants than the node's key says."""
        if self._job.change_since_start(files_only=files_only):
            self._pending.remove()

    def clear_up(self) -> None:
        self._pending.remove()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def folder(self) -> Path:
        return Path(self._runner.attempt.folder).with_name("tasks")

    def _take_up_attempt(self) -> None:
        """Every try of these rows writes to one attempt, so that tasks which are still running are still of use."""
        self._runner.attempt = self._runner.new_attempt(self._pending.keep(self._own_folder))

    def _record(self, rows: list[int], results: list[RowResult]) -> None:
        if results and not is_stable(results[0].reads):
            self._pending.remove()
            # An earlier run's tasks have read what has changed since, so these rows get new ones.
            if self._runner.attempt.folder != self._own_folder:
                return self._outdated.append(rows)
        return self._runner.record(rows, results)

    @contextlib.contextmanager
    def _spreading(self, tool: ProcessingTool, call: RowCall, *_: Any) -> Iterator[ProcessingTool]:
        """A large row is called in the kernel, which hands its blocks out."""
        backend = RunOptions(job_type=self._site.job_type, job_config=self._site.config, num_workers=self._site.workers)
        with spreading(self.folder / self._job.checkpoint_key(call.rows)[:16], backend):
            yield tool

    def is_large(self, row: int) -> bool:
        job = self._job
        paths = (*job.rows.paths(row), *job.constant_files) if job.tool.blockwise and not job.is_batch else ()
        return any(_voxels_per_frame(path) > SPREAD_VOXELS for path in paths)

    def function(self, calls: Iterable[RowCall]) -> RowCalls:
        """What a task needs to make these calls, apart from themselves."""
        stamps = stamps_of(path for call in calls for path in call.files)
        has_changed = self._job.scope.fingerprints.has_changed
        as_keyed = {path: None if stamp is None or has_changed(path) else stamp for path, stamp in stamps.items()}
        return RowCalls(self._tool, self._job.recipe.identity.keeper, self._runner.generation, {}, as_keyed)

    def _run_packed(self, calls: Calls) -> list[int]:
        runner, prepared = self._runner, {}
        for rows in calls:
            try:
                prepared[rows[0]] = runner.prepare(rows)
            except Exception as error:
                runner.fail(rows, error)
        if not prepared or not runner.may_go_on:
            return []
        # Groups of rows, and the single rows that are tried after a group has failed, are numbered alike.
        are_groups = any(len(call.rows) > 1 for call in prepared.values())
        answered: set[int] = set()

        def receive(item: int, returned: tuple[Answer, dict[str, int | None]]) -> None:
            # A group of an earlier run may have begun at the same row and held others.
            if returned[0].rows == prepared[item].rows:
                answered.add(item)
                self.receive(*returned)

        failures = run_tasks(
            dataclasses.replace(self.function(prepared.values()), calls=prepared),
            sorted(prepared),
            folder=self.folder / ("groups" if are_groups else "rows"),
            identity=self._identity,
            job_type=self._site.job_type,
            config=self._site.config,
            workers=self._site.workers,
            on_done=receive,
            on_status=self.show,
            on_step=runner.report_progress,
            cancel=runner.cancel,
            max_failures=None if runner.keep_going or are_groups else 1,
        )
        unanswered = prepared.keys() - answered - {failure.item for failure in failures}
        retries = [row for item in sorted(unanswered) for row in prepared[item].rows]
        for failure in failures:
            rows = prepared[failure.item].rows
            if len(rows) > 1 and not self._job.mixes_rows:
                retries += rows
            elif not isinstance(failure.error, NotTried):
                runner.fail(rows, own_copy(failure.error))
        return retries

    def receive(self, answer: Answer, sizes: dict[str, int | None]) -> None:
        """While its tasks are noted as pending, every later try gets this same answer. So any doubt ends that."""
        try:
            self._await_files(sizes)
            # The task may have run long ago, while a file had another content than it had before and has now.
            if written := answer.written | at_other_times(answer.stamps, stamps_of(answer.stamps)).keys():
                self._pending.remove()
            results = self._runner.accept(answer._replace(written=written))
        except Cancelled:
            raise
        except Exception as error:
            self._pending.remove()
            self._runner.fail(answer.rows, error)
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
                if self._runner.cancel.wait(0.1):
                    raise Cancelled

    def show(self, counts: TaskCounts) -> None:
        if str(counts) != self._tasks_shown:
            self._tasks_shown = str(counts)
            self._runner.report("row_progress", message=f"tasks: {counts}")


def own_copy(error: Exception) -> Exception:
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
