"""Make a node's calls from threads of the kernel, which hand a tool's own code to workers where it needs them."""

import contextlib
import functools
import queue
import warnings
from collections.abc import Callable, Iterator

from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.outputs import OutputChecker
from bioimageflow_nb.core.shm import watching_segments
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.rows import shared_arrays
from bioimageflow_nb.engine.rows.call import RowCall, perform
from bioimageflow_nb.engine.rows.instances import borrowed
from bioimageflow_nb.engine.rows.remote import RemoteTool
from bioimageflow_nb.engine.rows.runner import Calls, RowRunner
from bioimageflow_nb.engine.rows.task import RowTask
from bioimageflow_nb.execution import Cancelled, Monitor, available_cpus, monitored, run_items
from bioimageflow_nb.execution.environments import Occasion, WorkerPool
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.store import RowResult

# Gives what is to be called for a copy of the tool. It is told of the shared memory that the call makes.
type Around = Callable[[ProcessingTool, RowCall, RowTask, list[str]], contextlib.AbstractContextManager[ProcessingTool]]
# Held for each call, so that all the nodes of a run keep to one number of workers.
type Slots = contextlib.AbstractContextManager[object]
UNLIMITED = contextlib.nullcontext()


@contextlib.contextmanager
def local_executor(
    runner: RowRunner, max_workers: int, get_pool: Callable[[], WorkerPool | None], slots: Slots
) -> Iterator["KernelCalls"]:
    job, threads = runner.job, max(1, min(max_workers, runner.most_calls))
    if suspects := job.scope.rows_at_work.of_dead_runs(job.name):
        warnings.warn(
            f"An earlier run died in node '{job.name}', at row {' or '.join(map(repr, suspects))}. Unless you "
            "stopped it yourself, that row may have crashed the tool or used up the memory.",
            stacklevel=1,
        )
    if job.scope.temporary:  # All in one job, and not in one for each row.
        job.scope.temporary.provide(runner.paths_of(runner.calls), only_from_tasks=True)
    remote = None
    if pool := get_pool():
        remote = runner.in_environment(pool)
    elif (max_workers > 1 and not job.tool.thread_safe) or (suspects and not job.tool.needs_library):
        occasion = Occasion(job.name, runner.state, runner.generation, max(1, available_cpus() // threads))
        remote = RemoteTool.beside_kernel(job.recipe, max_workers, occasion, runner.cancel)

    @contextlib.contextmanager
    def around(tool: ProcessingTool, call: RowCall, task: RowTask, segments: list[str]) -> Iterator[ProcessingTool]:
        label = job.rows.index[call.rows[0]]
        with watching_segments(segments.append):
            if remote:
                yield remote.stand_in(tool, label, task, segments.append)
                return
            # A function or a block takes its turn by itself, so that images are read and written meanwhile.
            is_free = tool.thread_safe or "process_row" not in tool._authored_methods
            with in_turn(unless=is_free), job.scope.rows_at_work.noting(job.name, label):
                yield tool

    threads = threads if remote or job.tool.thread_safe else 1
    with borrowed(job.tool, job.recipe.identity.keeper, runner.state, threads) as tools:
        yield KernelCalls(runner, tools, around, slots)


class KernelCalls:
    """Has one thread for each copy of the tool. With `is_spread`, the calls hand their blocks to tasks."""

    def __init__(
        self,
        runner: RowRunner,
        tools: list[ProcessingTool],
        around: Around,
        slots: Slots = UNLIMITED,
        *,
        is_spread: bool = False,
    ) -> None:
        self._runner, self._job = runner, runner.job
        self._idle: queue.SimpleQueue[ProcessingTool] = queue.SimpleQueue()
        for tool in tools:
            self._idle.put(tool)
        self._around, self._slots, self._is_spread = around, slots, is_spread
        self.threads, self._cores_each = len(tools), max(1, available_cpus() // len(tools))
        self._check = OutputChecker(type(runner.job.tool))

    def __call__(self, calls: Calls, on_done: Callable[[list[int], list[RowResult]], None] | None = None) -> list[int]:
        """Returns the rows of the failed groups of independent rows, of which most may be sound."""
        runner, retries = self._runner, []

        def call(rows: list[int]) -> list[RowResult]:
            try:
                with self._job.scope.at_hand(runner.paths_of([rows])), self._slots:
                    if runner.cancel.is_set():
                        raise Cancelled
                    return self._call(rows)
            except Cancelled:
                raise
            except Exception as error:
                if len(rows) > 1 and not self._job.mixes_rows:
                    retries.extend(rows)
                    return []
                runner.fail(rows, error)
                raise

        record, workers = on_done or runner.record, min(self.threads, len(calls))
        run_items(call, calls, on_done=record, workers=workers, cancel=runner.cancel, keep_going=runner.keep_going)
        return sorted(retries)

    def _call(self, rows: list[int]) -> list[RowResult]:
        runner, job = self._runner, self._job
        segments: list[str] = []
        copy = self._idle.get()
        try:
            call = runner.prepare(rows, segments.append)
            progress = functools.partial(runner.report_progress, rows[0])
            task = RowTask(runner.cancel, progress, call.checkpoint, is_spread=self._is_spread)
            folder = (lambda: task.checkpoint_dir) if copy.repeatable else None
            with (
                monitored(Monitor(runner.cancel, progress, self._cores_each, folder)),
                self._around(copy, call, task, segments) as tool,
            ):
                on_error = functools.partial(self._after_error, call)
                answer = perform(call, tool, job.recipe.identity.keeper, self._check, task, on_error)
            return runner.accept(answer)
        except Exception:
            for row in rows if job.is_batch else ():
                runner.attempt.discard(runner.attempt.output_paths(row))
            raise
        finally:
            self._idle.put(copy)
            shared_arrays.unlink_all(segments)

    def _after_error(self, call: RowCall, reads: Reads) -> None:
        if call.checkpoint and not self._job.recipe.identity.is_current():
            call.checkpoint.spoil()
        self._job.note_reads(reads)  # It may have loaded a model all the same.
