"""Run a function on every block of an array."""

import numbers
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.blas import single_threaded_blas
from bioimageflow_nb.blocks.errors import MAX_FAILURES, RunnerError
from bioimageflow_nb.blocks.finished import journal_of_pass
from bioimageflow_nb.blocks.grid import per_axis
from bioimageflow_nb.blocks.job import BlockFunction, Job, check_sources, plan_grid
from bioimageflow_nb.blocks.operation import current_run, operation, reattach
from bioimageflow_nb.blocks.progress import Progress
from bioimageflow_nb.execution import (
    Cancelled,
    Monitor,
    RunnerConfig,
    available_cpus,
    current_monitor,
    monitored,
    run_items,
)
from bioimageflow_nb.execution.config import config_for
from bioimageflow_nb.sources import SourceLike, as_source
from bioimageflow_nb.sources.indexing import Roi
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
        check_resumable(self.job_type, resume_from)
        return _run_blocks(
            function,
            inputs,
            outputs,
            block_shape=block_shape,
            halo=halo,
            mask=mask,
            num_workers=num_workers,
            block_ids=block_ids,
            has_return_val=has_return_val,
            name=name or "Blocks",
            roi=roi,
            on_result=on_result,
            skip_empty=skip_empty,
            resume_from=resume_from,
            job_type=self.job_type,
            job_config=self.config,
        )

    def reattach(self, tmp_folder: str | Path) -> Any:
        """Finish the run in `tmp_folder` on this backend, and return its result. See `blocks.reattach`."""
        return reattach(tmp_folder, job_type=self.job_type, job_config=self.config)

    resume = reattach


@operation
def _run_blocks(
    function: BlockFunction, inputs: Sequence[SourceLike], outputs: Sequence[SourceLike], **options: Any
) -> list[Any] | None:
    """`Runner.run` with the backend among its keywords, as all operations have it."""
    readers, writers = tuple(map(as_source, inputs)), tuple(map(as_source, outputs))
    mask = None if options["mask"] is None else as_source(options["mask"])
    check_sources(readers, writers, mask)
    first = (readers or writers)[0]
    halo = None if options["halo"] is None else per_axis(options["halo"], first.ndim, "halo")
    grid = plan_grid(first, writers, options["block_shape"], halo, options["roi"])
    job = Job(function, readers, writers, mask, grid, halo, options["skip_empty"])
    block_ids, name, on_result = job.select(options["block_ids"]), options["name"], options["on_result"]
    values: list[Any] | None = [] if options["has_return_val"] else None

    def deliver(block_id: int, value: Any) -> None:
        if values is not None:
            values.append(value)
        if on_result is not None and value is not None:
            on_result(block_id, value)

    job_type, workers = options["job_type"], count_workers(options["num_workers"])
    if job_type == "local" or (run := current_run.get()) is None:
        with journal_of_pass(writers if values is None and on_result is None else ()) as journal:
            _Execution(job.cached(), block_ids, name, deliver, journal).run(workers)
    else:
        from bioimageflow_nb.blocks.distributed.stage import run_stage

        tasks = None if options["num_workers"] is None and (job_type == "dask" or run.backend) else workers
        run_stage(job, block_ids, name, deliver, run, job_type=job_type, config=options["job_config"], workers=tasks)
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


def check_resumable(job_type: str, resume_from: object) -> None:
    if job_type == "local" and resume_from is not None:
        raise ValueError("Threads keep no journal, so resume_from needs job_type='subprocess', 'slurm' or 'dask'.")


def count_workers(num_workers: int | None) -> int:
    """The workers asked for, or else the share of the cores that the surrounding workflow grants, or else all."""
    if num_workers is None:
        monitor = current_monitor()
        return (monitor and monitor.workers) or available_cpus()
    if not isinstance(num_workers, numbers.Integral) or num_workers < 1:
        raise ValueError(f"num_workers must be a whole number of at least 1; got {num_workers!r}.")
    return int(num_workers)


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
