"""Settings of a backend, and what this machine offers."""

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from bioimageflow_nb.core.text.urls import is_url, redacted

_MEMORY = re.compile(r"(\d+)([KMGT]?)B?", re.IGNORECASE)
_VARIABLE = re.compile(r"\$(\w+|\{\w+\})")
_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")


@dataclass(frozen=True, kw_only=True)
class RunnerConfig:
    """Settings that every backend understands. Threads use only `tmp_root`.

    Attributes:
        poll_interval: The most seconds between two looks at the tasks. A young run is looked at more often.
        tmp_root: The folder for journals and intermediate arrays, which every worker must see under the same path.
            The default is the system's temporary folder.
        tasks_per_worker: Into how many tasks a worker's share is cut. More tasks even out unequal work.
        retries: How often to submit again what a task left undone by dying. An exception is never retried.
        latency_wait: How many seconds a file that another machine wrote may take to show on this one.
        gpus: The GPUs of one task. Processes take turns at those of this machine. Dask has `resources` in its place.
    """

    poll_interval: float = 10.0
    tmp_root: str | Path | None = None
    tasks_per_worker: int = 1
    retries: int = 0
    latency_wait: float = 120.0
    gpus: int = 0

    def __post_init__(self) -> None:
        self._check_numbers(int, tasks_per_worker=1, retries=0, gpus=0)
        self._check_numbers(float, poll_interval=0.001, latency_wait=0)

    def for_retry(self, deaths: Collection[str]) -> Self:
        """The settings to try again with, after tasks have died in these states."""
        return self

    def _check_numbers(self, kind: type[float], **minimums: float) -> None:
        for name, minimum in minimums.items():
            value = getattr(self, name)
            if not (isinstance(value, int | kind) and minimum <= value < math.inf):
                number = "a whole number" if kind is int else "a number"
                raise ValueError(f"{name} must be {number} of at least {minimum}; got {value!r}.")


def _site(name: str, default: Any = None) -> Any:
    return field(default_factory=lambda: _site_defaults().get(name, default))


def _site_defaults() -> dict[str, Any]:
    import tomllib

    import platformdirs

    defaults: dict[str, Any] = {}
    for folder in platformdirs.site_config_path("bioimageflow-nb"), platformdirs.user_config_path("bioimageflow-nb"):
        if (path := folder / "slurm.toml").is_file():
            try:
                defaults |= tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except tomllib.TOMLDecodeError as error:
                raise ValueError(f"{path} is not valid TOML: {error}.") from None
            known = [each.name for each in fields(SlurmConfig)]
            if unknown := sorted(defaults.keys() - known):
                raise ValueError(f"{path} sets {unknown[0]!r}, which is none of {', '.join(known)}.")
    return defaults


@dataclass(frozen=True, kw_only=True)
class SlurmConfig(RunnerConfig):
    """What each task asks of Slurm. What is left out comes from the user's or the site's `slurm.toml`.

    Attributes:
        tmp_root: Required: a folder that the compute nodes share with this machine.
        partition: As for sbatch, like `account`, `qos` and `constraint`.
        time: The limit of one task, such as `"02:00:00"` or `"1-12"`.
        mem: The memory of one task, such as `"8G"`.
        cpus_per_task: The threads that the function may use. A task runs one item at a time.
        gpus: The GPUs of one task.
        shebang: The start of the job script, such as `"module load cuda"`. It is bash unless it begins with `#!`.
        python_executable: The Python of the compute nodes. The default is this one.
        sbatch_options: Any other options, such as `["--exclude=node7"]`.
        max_array_size: The most tasks in one job array. By default Slurm is asked.
        retry_factor: By how much a retry raises `mem` or `time`, if that is what a task ran out of.
    """

    poll_interval: float = _site("poll_interval", RunnerConfig.poll_interval)
    tmp_root: str | Path | None = _site("tmp_root")  # noqa: RUF009
    tasks_per_worker: int = _site("tasks_per_worker", RunnerConfig.tasks_per_worker)
    retries: int = _site("retries", RunnerConfig.retries)
    latency_wait: float = _site("latency_wait", RunnerConfig.latency_wait)
    partition: str | None = _site("partition")
    time: str | None = _site("time")
    mem: str | None = _site("mem")
    cpus_per_task: int = _site("cpus_per_task", 1)
    gpus: int = _site("gpus", 0)
    account: str | None = _site("account")
    qos: str | None = _site("qos")
    constraint: str | None = _site("constraint")
    shebang: str | None = _site("shebang")
    python_executable: str | Path | None = _site("python_executable")  # noqa: RUF009
    sbatch_options: Sequence[str] = _site("sbatch_options", ())
    max_array_size: int | None = _site("max_array_size")
    retry_factor: float = _site("retry_factor", 2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers(int, cpus_per_task=1)
        self._check_numbers(float, retry_factor=1)
        if self.max_array_size is not None:
            self._check_numbers(int, max_array_size=1)
        for name, pattern, example in ("mem", _MEMORY, "'8G' or '500M'"), ("time", _TIME, "'02:00:00' or '1-12'"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and pattern.fullmatch(value)):
                raise ValueError(f"{name} must be text such as {example}; got {value!r}.")
        if isinstance(self.sbatch_options, str) or not all(str(each).startswith("-") for each in self.sbatch_options):
            raise ValueError(f"sbatch_options must be a list such as ['--exclude=node7']; got {self.sbatch_options!r}.")

    def for_retry(self, deaths: Collection[str]) -> Self:
        """The settings to try again with, after tasks have died in these states.

        >>> retry = SlurmConfig(mem="4G", time="1:30:00", retry_factor=2).for_retry({"TIMEOUT"})
        >>> retry.mem, retry.time
        ('4G', '180')
        """
        mem, time = self.mem, self.time
        if "OUT_OF_MEMORY" in deaths and (size := _MEMORY.fullmatch(mem or "")):
            mem = f"{math.ceil(int(size[1]) * self.retry_factor)}{size[2]}"
        if "TIMEOUT" in deaths and (span := _TIME.fullmatch(time or "")):
            time = str(math.ceil(_minutes(*span.groups()) * self.retry_factor))
        return replace(self, mem=mem, time=time)


def _minutes(days: str | None, clock: str) -> float:
    """Without days, one or two numbers begin with minutes. Otherwise they begin with hours."""
    parts = list(map(int, clock.split(":")))
    units = (1, 1 / 60) if days is None and len(parts) < 3 else (60, 1, 1 / 60)
    return int(days or 0) * 24 * 60 + sum(part * unit for part, unit in zip(parts, units, strict=False))


@dataclass(frozen=True, kw_only=True)
class DaskConfig(RunnerConfig):
    """Where tasks go on a `dask.distributed` cluster, whose workers must see `tmp_root`.

    Attributes:
        client: The client to submit to. The default is the current one.
        resources: The worker resources that one task takes, such as `{"GPU": 1}`.
        priority: Tasks with a higher one go first.
    """

    client: Any = None
    resources: Mapping[str, float] | None = None
    priority: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gpus:
            raise ValueError("Dask hands out GPUs by its workers' resources. Pass resources={'GPU': 1}, and no gpus.")


JOB_TYPES = {"local": RunnerConfig, "subprocess": RunnerConfig, "slurm": SlurmConfig, "dask": DaskConfig}


def config_for(job_type: str, config: RunnerConfig | None) -> RunnerConfig:
    """`config`, checked to suit `job_type`, or that backend's default."""
    if job_type not in JOB_TYPES:
        raise ValueError(
            f"There is no job_type {job_type!r}. Use job_type='local' for threads, or 'subprocess', 'slurm' or 'dask'."
        )
    kind = JOB_TYPES[job_type]
    config = kind() if config is None else config
    if not isinstance(config, kind):
        raise TypeError(f"job_config must be a {kind.__name__} for job_type={job_type!r}; got {config!r}.")
    if job_type == "slurm" and config.tmp_root is None:
        raise ValueError(
            "Slurm needs a folder that the compute nodes share with this machine. "
            "Pass job_config=SlurmConfig(tmp_root=...), or set tmp_root in slurm.toml."
        )
    return config


def tmp_root_of(config: RunnerConfig) -> Path | None:
    """The absolute `tmp_root`, created if need be. `~` and `$USER` let one setting serve a whole site."""
    if config.tmp_root is None:
        return None
    if is_url(config.tmp_root):
        raise ValueError(f"tmp_root must be a folder that all workers share; got {redacted(str(config.tmp_root))}.")
    # Windows would expand nothing after an apostrophe.
    expanded = "'".join(map(os.path.expandvars, os.fspath(config.tmp_root).split("'")))
    root = Path(expanded).expanduser().absolute()
    if (unset := _VARIABLE.search(expanded)) and not root.exists():
        raise ValueError(f"tmp_root is {str(config.tmp_root)!r}, but {unset[0]} is not set. Set it, or spell it out.")
    root.mkdir(parents=True, exist_ok=True)
    return root


def available_cpus() -> int:
    """The number of CPUs that this process may use, which inside a cluster job is fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
