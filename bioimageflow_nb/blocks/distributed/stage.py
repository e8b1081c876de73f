"""One pass over the blocks, as tasks."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.distributed.digest import digest
from bioimageflow_nb.blocks.distributed.run_folder import RunFolder
from bioimageflow_nb.blocks.distributed.shipping import ShippedJob, check_reachable, creation_times
from bioimageflow_nb.blocks.errors import MAX_FAILURES, RunnerError
from bioimageflow_nb.blocks.job import Job
from bioimageflow_nb.blocks.options import RunOptions, count_workers
from bioimageflow_nb.blocks.progress import Progress
from bioimageflow_nb.execution import current_monitor
from bioimageflow_nb.execution.config import config_for
from bioimageflow_nb.execution.tasks.executor import (
    ItemFailure,
    NotTried,
    OtherRunError,
    TaskCounts,
    TaskDied,
    run_tasks,
)


def run_stage(
    job: Job,
    block_ids: Sequence[int],
    name: str,
    deliver: Callable[[int, Any], None],
    run: RunFolder,
    options: RunOptions,
) -> None:
    job_type, workers = options["job_type"], options.get("num_workers")
    if workers is not None or not (job_type == "dask" or run.backend):  # Those two choose a number themselves.
        workers = count_workers(workers)
    for output in job.outputs:
        check_reachable(output, "output", is_written=True)
    monitor = current_monitor()

    def show(counts: TaskCounts) -> None:
        if job_type == "slurm" and monitor is None and not run.has_work:  # A kernel that dies cannot say it later.
            print(
                f"Submitted to Slurm. After a restart, go on with blocks.reattach({str(run.path)!r})", file=sys.stderr
            )
        run.has_work = True
        progress.show(counts.items_done, f"tasks: {counts}")

    with closing(Progress(name, len(block_ids))) as progress:
        try:
            failures = run_tasks(
                ShippedJob(job),
                block_ids,
                folder=run.next_stage(),
                identity=_identity(job, name, run),
                job_type=job_type,
                config=config_for(job_type, options.get("job_config")),
                workers=workers,
                on_done=deliver,
                on_status=show,
                cancel=monitor.cancel if monitor else None,
                max_failures=MAX_FAILURES,
                in_order=True,
            )
        except OtherRunError:
            raise ValueError(
                f"An input or the output of {name!r} was replaced after the run in {run.path} began, so its finished "
                "blocks no longer count. Leave resume_from out to start afresh."
            ) from None
    if failures:
        first = next(each for each in failures if not isinstance(each.error, NotTried))
        raise _report(job, name, first, failures, len(block_ids), run.path) from first.error


def _identity(job: Job, name: str, run: RunFolder) -> str:
    """The run's folder has checked the arguments. This adds what may change behind a path."""
    sources = [*job.inputs, *job.outputs, *([] if job.mask is None else [job.mask])]
    # A workflow names the folder by the content of the inputs, which a `touch` or a new copy leaves as it is.
    watched = job.outputs if run.backend else sources
    return digest(
        [name, job.grid, [(each.shape, str(each.dtype)) for each in sources], list(map(creation_times, watched))]
    )


def _report(job: Job, name: str, first: ItemFailure, failures: list[ItemFailure], total: int, run: Path) -> RunnerError:
    deaths = list(dict.fromkeys(each.error for each in failures if isinstance(each.error, TaskDied)))
    if isinstance(first.error, TaskDied):
        lines = [f"{name} did not finish."]
    else:
        lines = [job.describe_failure(name, first.item, first.error)]
    lines += {death.state: str(death) for death in reversed(deaths)}.values()  # One of each kind
    died = f", and {len(deaths)} of the tasks died" if deaths else ""
    lines.append(f"{len(failures)} of {total} blocks remain to be done{died}. The run's folder is {run}.")
    return RunnerError("\n".join(lines), [each.item for each in failures], run)
