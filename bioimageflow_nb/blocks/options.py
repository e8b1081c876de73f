"""The one value in which run options travel, from a user's call down to the runner."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from bioimageflow_nb.execution import RunnerConfig, available_cpus, current_monitor
from bioimageflow_nb.execution.config import config_for
from bioimageflow_nb.sources import SourceLike


class RunOptions(TypedDict, total=False):
    """The keywords that every block-wise function takes.

    Attributes:
        mask: An array of the input's shape. Only voxels where it is non-zero count.
        num_workers: The number of threads, or of tasks at a time. The default is the CPUs that this process may use.
        block_shape: The shape of a block. By default a small array is one block, and a large one gets a safe shape.
        job_type: Where blocks run. `"local"` for threads, `"subprocess"`, `"slurm"` or `"dask"`.
        job_config: Settings of the backend, such as the folder for temporary arrays.
        block_ids: Process only these blocks, for instance the `failed_block_ids` of a `RunnerError`.
        resume_from: The folder of this same call, which did not finish, such as the `tmp_folder` of a `RunnerError`.
    """

    mask: SourceLike | None
    num_workers: int | None
    block_shape: Sequence[int] | None
    job_type: str
    job_config: RunnerConfig | None
    block_ids: Sequence[int] | None
    resume_from: str | Path | None


def check_options(options: RunOptions) -> None:
    """Refuse a misspelt keyword or a bad value, also where the direct path would not look at it."""
    for keyword in options:
        if keyword not in RunOptions.__optional_keys__:
            known = ", ".join(sorted(RunOptions.__optional_keys__))
            raise TypeError(f"Unexpected keyword {keyword!r}. The keywords of all block-wise functions are {known}.")
    config_for(options.get("job_type", "local"), options.get("job_config"))
    count_workers(options.get("num_workers"))
    if is_local(options) and options.get("resume_from") is not None:
        raise ValueError("Threads keep no journal, so resume_from needs job_type='subprocess', 'slurm' or 'dask'.")


def refuse_block_ids(options: RunOptions, name: str) -> None:
    """For an operation whose answer in one block depends on the others."""
    if options.get("block_ids") is not None:
        raise ValueError(f"{name} needs every block of the input, so it cannot take block_ids.")


def is_local(options: RunOptions) -> bool:
    return options.get("job_type", "local") == "local"


def count_workers(num_workers: int | None) -> int:
    """The workers asked for, or else the share of the cores that the surrounding workflow grants, or else all."""
    if num_workers is None:
        monitor = current_monitor()
        return (monitor and monitor.workers) or available_cpus()
    if not isinstance(num_workers, numbers.Integral) or num_workers < 1:
        raise ValueError(f"num_workers must be a whole number of at least 1; got {num_workers!r}.")
    return int(num_workers)
