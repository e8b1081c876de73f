"""Run a function on every block of an array."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from bioimageflow_nb.blocks.blas import single_threaded_blas
from bioimageflow_nb.blocks.errors import MAX_FAILURES, RunnerError
from bioimageflow_nb.blocks.finished import journal_of_pass
from bioimageflow_nb.blocks.grid import per_axis
from bioimageflow_nb.blocks.job import BlockFunction, Job, check_sources, plan_grid
from bioimageflow_nb.blocks.operation import current_run, reattach, stage
from bioimageflow_nb.blocks.options import RunOptions, check_options, count_workers, is_local
from bioimageflow_nb.blocks.progress import Progress
from bioimageflow_nb.execution import Cancelled, Monitor, RunnerConfig, current_monitor, monitored, run_items
from bioimageflow_nb.execution.config import config_for
from bioimageflow_nb.kernels.regions import Roi
from bioimageflow_nb.sources import SourceLike, as_source
from bioimageflow_nb.store.journal import Journal


@dataclass(frozen=True)
class Runner:
    """Runs blocks on one backend."""

    job_type: str
    config: RunnerConfig

    def run(
        self,
        function: BlockFunction,
        inputs: Sequence[SourceLike],
        outputs: Sequence[SourceLike] = (),
        *,
        block_shape: Sequence[int] | None = None,
        halo: int | Sequence[int] | None = None,
        mask: SourceLike | None = None,
        num_workers: int | None = None,
        block_ids: Sequence[int] | None = None,
        has_return_val: bool = False,
        name: str = "",
        roi: Roi | None = None,
        on_result: Callable[[int, Any], object] | None = None,
        skip_empty: bool = True,
        resume_from: str | Path | None = None,
    ) -> list[Any] | None:
        """Call `function(block, inputs, outputs, mask)` for each block.

        Args:
            function: Gets a `Block`, or a `BlockWithHalo` if there is a `halo`, and the arrays as sources.
            inputs: The arrays to read, all of one shape. Without any, the blocks cover the first output.
            outputs: The arrays to write. A block must write only its own region.
            block_shape: A multiple of the outputs' chunks or shards. By default a safe one is derived.
            halo: How far beyond itself a block reads, for all axes or for each.
            mask: An array of the inputs' shape that is non-zero where there is work to do.
            num_workers: How many threads or tasks run at a time. The default is the CPUs that this process may use.
            block_ids: Run only these blocks, which are numbered in scan order.
            has_return_val: Collect what `function` returns.
            name: The title of the progress bar and of errors.
            roi: Cover only this region. A halo still reads beyond it.
            on_result: Gets `(block_id, value)` for each value that is not `None`, one call at a time and in block
                order. Use it to merge values without keeping them all.
            skip_empty: Whether to leave out the blocks that lie wholly outside `mask`. Their value is `None`.
            resume_from: The folder of this same call, which did not finish. Only the rest is run.

        Returns:
            The value of each block in block order if `has_return_val`, otherwise `None`.

        Raises:
            RunnerError: If `function` raised for some blocks, or their task died.
        """
        if not all(isinstance(arrays, list | tuple) for arrays in (inputs, outputs)) or not (inputs or outputs):
            raise TypeError("inputs and outputs must be lists with at least one array between them, such as [image].")
        options = RunOptions(block_shape=block_shape, mask=mask, num_workers=num_workers, block_ids=block_ids)
        options |= RunOptions(job_type=self.job_type, job_config=self.config, resume_from=resume_from)
        return run_blocks(
            function,
            inputs,
            outputs,
            name=name or "Blocks",
            halo=halo,
            roi=roi,
            has_return_val=has_return_val,
            on_result=on_result,
            skip_empty=skip_empty,
            **options,
        )

    def reattach(self, tmp_folder: str | Path) -> Any:
        """Finish the run in `tmp_folder` on this backend, and return its result. See `blocks.reattach`."""
        return reattach(tmp_folder, job_type=self.job_type, job_config=self.config)

    resume = reattach


@stage
def run_blocks(
    function: BlockFunction,
    inputs: Sequence[SourceLike],
    outputs: Sequence[SourceLike] = (),
    *,
    name: str,
    halo: int | Sequence[int] | None = None,
    roi: Roi | None = None,
    has_return_val: bool = False,
    on_result: Callable[[int, Any], object] | None = None,
    skip_empty: bool = True,
    **options: Unpack[RunOptions],
) -> list[Any] | None:
    """Run one stage of an operation on the backend that `options` name. See `Runner.run`."""
    check_options(options)
    readers, writers = tuple(map(as_source, inputs)), tuple(map(as_source, outputs))
    mask = None if (given := options.get("mask")) is None else as_source(given)
    check_sources(readers, writers, mask)
    first = (readers or writers)[0]
    reach = None if halo is None else per_axis(halo, first.ndim, "halo")
    grid = plan_grid(first, writers, options.get("block_shape"), reach, roi)
    job = Job(function, readers, writers, mask, grid, reach, skip_empty)
    block_ids = job.select(options.get("block_ids"))
    values: list[Any] | None = [] if has_return_val else None

    def deliver(block_id: int, value: Any) -> None:
        if values is not None:
            values.append(value)
        if on_result is not None and value is not None:
            on_result(block_id, value)

    if is_local(options) or (run := current_run.get()) is None:
        with journal_of_pass(writers if values is None and on_result is None else ()) as journal:
            _Execution(job.cached(), block_ids, name, deliver, journal).run(count_workers(options.get("num_workers")))
    else:
        from bioimageflow_nb.blocks.distributed.stage import run_stage

        run_stage(job, block_ids, name, deliver, run, options)
    return values


def get_runner(job_type: str = "local", config: RunnerConfig | None = None) -> Runner:
    """The runner of a backend. `"local"` for threads, `"subprocess"`, `"slurm"` or `"dask"`.

    >>> import numpy as np
    >>> from bioimageflow_nb.blocks import to_roi
    >>> def count(block, inputs, outputs, mask):
    ...     return int(inputs[0][to_roi(block)].sum())
    >>> get_runner("local").run(count, [np.eye(4)], block_shape=(2, 2), has_return_val=True)
    [2, 0, 0, 2]
    """
    return Runner(job_type, config_for(job_type, config))


class _Execution:
    """One pass on threads. Values are handed on in block order, so no result depends on thread timing."""

    def __init__(
        self,
        job: Job,
        block_ids: Sequence[int],
        name: str,
        deliver: Callable[[int, Any], None],
        journal: Journal | None,
    ) -> None:
        self._job = job
        self._journal = journal
        self._total = len(block_ids)
        done = set(journal.read()) if journal else None
        self._block_ids = [each for each in block_ids if each not in done] if done else block_ids
        self._name = name
        self._deliver = deliver
        self._waiting: dict[int, Any] = {}
        self._delivered = 0
        self._errors: dict[int, Exception] = {}

    def run(self, workers: int) -> None:
        monitor = current_monitor()
        cancel = monitor.cancel if monitor else threading.Event()
        workers = min(workers, len(self._block_ids))
        with (
            closing(Progress(self._name, self._total, self._total - len(self._block_ids))) as self._progress,
            single_threaded_blas if workers > 1 or monitor else nullcontext(),
            # An operation that a block's function calls starts no threads and draws no bar of its own.
            monitored(Monitor(cancel, report=lambda *_: None, workers=1)),
        ):
            run_items(self._attempt, self._pending(), on_done=self._record, workers=workers, cancel=cancel)
        if self._errors:
            raise self._failure() from self._errors[min(self._errors)]

    def _pending(self) -> Iterator[int]:
        for block_id in self._block_ids:
            if len(self._errors) >= MAX_FAILURES:
                return
            yield block_id

    def _attempt(self, block_id: int) -> Any:
        try:
            return self._job.run_block(block_id)
        except Cancelled:
            raise
        except Exception as error:
            self._errors[block_id] = error
            return None

    def _record(self, block_id: int, value: Any) -> None:
        self._waiting[block_id] = value
        while self._waiting and (due := self._block_ids[self._delivered]) in self._waiting:
            self._deliver(due, self._waiting.pop(due))
            self._delivered += 1
        if block_id not in self._errors:
            if self._journal:
                self._journal.append(block_id)
            self._progress.advance()

    def _failure(self) -> RunnerError:
        first = min(self._errors)
        untried = self._block_ids[self._delivered :]
        given_up = f", and {len(untried)} more were not tried" if untried else ""
        return RunnerError(
            f"{self._job.describe_failure(self._name, first, self._errors[first])}\n"
            f"{len(self._errors)} of {self._total} blocks failed{given_up}. "
            "This error's failed_block_ids lists those that remain to be done.",
            [*sorted(self._errors), *untried],
        )
