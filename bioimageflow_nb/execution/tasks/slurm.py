"""Tasks as Slurm job arrays. `squeue` tells which are alive, and accounting only helps to explain a death."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bioimageflow_nb.execution.config import SlurmConfig
from bioimageflow_nb.execution.tasks.backend import (
    RUNNING,
    THREAD_VARIABLES,
    WORKER_MODULE,
    Backend,
    Death,
    Unreachable,
    log_tail,
)
from bioimageflow_nb.execution.tasks.folder import Round, read_json, write_json

_COMMAND_SECONDS = 300
_SCOPED_PREFIXES = ("SLURM_", "SRUN_", "SQUEUE_", "SACCT_", "SCANCEL_")
_SITE_VARIABLES = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"}
_JOB_VARIABLES = {"TMPDIR", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}
_HOPELESS = re.compile(r"Partition(Config|TimeLimit|NodeLimit)|BadConstraints|Invalid|.*PerJob|launch.failed")
_DEATHS = {
    "OUT_OF_MEMORY": "ran out of memory. Raise mem in SlurmConfig, which was {config.mem!r}",
    "TIMEOUT": "reached its time limit. Raise time in SlurmConfig, which was {config.time!r}, or tasks_per_worker",
    "DEADLINE": "missed its deadline",
    "CANCELLED": "was cancelled",
    "PREEMPTED": "had to make room for another job. Set retries in SlurmConfig",
    "NODE_FAIL": "lost its node. Set retries in SlurmConfig",
    "BOOT_FAIL": "got a node that did not start. Set retries in SlurmConfig",
    "FAILED": "failed",
}
_SILENT = "left the queue, but its results did not show within latency_wait={config.latency_wait} seconds"


class Slurm(Backend[SlurmConfig]):
    """Task `n` is index `n % size` of array `n // size`. The arrays are found by name."""

    outlives_interrupt = True

    def __init__(self, round: Round, config: SlurmConfig) -> None:
        super().__init__(round, config)
        self._file = round.folder / "slurm.json"
        known: dict[str, Any] = read_json(self._file) if self._file.exists() else {"size": len(round.tasks), "jobs": []}
        self._size: int = known["size"]
        self._jobs: list[str] = known["jobs"]  # Each is "id" or "id;cluster".
        self._hopeless_since: float | None = None

    def start(self, workers: int) -> None:
        if "\\" in str(self.round.folder):
            raise ValueError(f"Slurm cannot write logs to {self.round.folder}. Use a tmp_root without a backslash.")
        self._size = self.config.max_array_size or _array_limit()
        script = self.round.folder / "job.sh"
        script.write_text(self._script(), encoding="utf-8")
        self._save()
        for name, first in self._arrays().items():
            options = [
                *self._request(),
                *self.config.sbatch_options,
                f"--job-name={name}",
                f"--array=0-{min(self._size, len(self.round.tasks) - first) - 1}%{workers}",
                f"--output={str(self.round.folder).replace('%', '%%')}/{first}+%a.log",
                "--open-mode=append",
                # One array after the other, so that the throttle holds for all of them together.
                *[f"--dependency=afterany:{job.partition(';')[0]}" for job in self._jobs[-1:]],
            ]
            try:
                self._jobs.append(_slurm("sbatch", "--parsable", *options, str(script), str(first)).split()[-1])
            except Unreachable as error:
                raise RuntimeError(f"Slurm did not accept the job. Check the SlurmConfig.\n{error}") from None
            self._save()

    def alive(self) -> dict[int, str]:
        states = {task: reason if state == "PENDING" else RUNNING for task, state, reason in self._queue()}
        hopeless = next(filter(_HOPELESS.match, set(states.values())), None)
        if hopeless is None or RUNNING in states.values():
            self._hopeless_since = None
        elif self._hopeless_since is None:
            self._hopeless_since = time.monotonic()
        elif time.monotonic() - self._hopeless_since > self.config.latency_wait:
            raise RuntimeError(
                f"Slurm accepted the job but cannot start it, for the reason {hopeless}. "
                f"Ask for less, or for another partition, than {' '.join(self._request())}."
            )
        return states

    def explain(self, tasks: Collection[int]) -> dict[int, Death]:
        reports = []
        # For some minutes the controller remembers how a task ended, even without accounting.
        with contextlib.suppress(Unreachable):
            reports += [(task, state) for task, state, _ in self._queue("--states=all")]
        with contextlib.suppress(Unreachable):
            reports += self._accounts()
        states = dict(reports) | {task: state for task, state in reports if state in _DEATHS}
        return {task: self._death(task, states.get(task, "UNKNOWN")) for task in tasks}

    def cancel(self) -> None:
        # The last first, since the end of one array lets the next one start.
        for name in reversed(self._arrays()):
            with contextlib.suppress(Unreachable):  # The workers also stop by themselves, at their next item.
                _slurm("scancel", *self._cluster(), f"--name={name}")

    def pause(self, elapsed: float) -> float:
        return 1 + elapsed / 10

    def _arrays(self) -> dict[str, int]:
        """The first task of each array, by its name."""
        return {f"{self.round.plan.token}-{first}": first for first in self.round.tasks[:: self._size]}

    def _save(self) -> None:
        write_json(self._file, {"size": self._size, "jobs": self._jobs})

    def _cluster(self) -> list[str]:
        return [f"--clusters={job.partition(';')[2]}" for job in self._jobs[:1] if ";" in job]

    def _request(self) -> list[str]:
        names = ("partition", "time", "mem", "cpus_per_task", "account", "qos", "constraint")
        asked = {name.replace("_", "-"): getattr(self.config, name) for name in names}
        asked["gres"] = self.config.gpus and f"gpu:{self.config.gpus}"
        return [f"--{name}={value}" for name, value in asked.items() if value]

    def _script(self) -> str:
        preamble = self.config.shebang or ""
        python = os.path.expanduser(self.config.python_executable or sys.executable)
        worker = shlex.join([python, "-u", "-X", "faulthandler", "-m", WORKER_MODULE, str(self.round.folder)])
        lines = [
            preamble if preamble.startswith("#!") else f"#!/bin/bash\n{preamble}",
            *(f"export {name}={self.config.cpus_per_task}" for name in THREAD_VARIABLES),
            f"exec {worker} $(($1 + SLURM_ARRAY_TASK_ID))\n",
        ]
        return "\n".join(lines)

    def _queue(self, *options: str) -> list[tuple[int, str, str]]:
        """The number, state and reason of each task that `squeue` lists."""
        arrays = self._arrays()
        names = f"--name={','.join(arrays)}"
        listing = _slurm("squeue", *self._cluster(), "-h", "-r", "-a", names, "-o", "%j|%K|%T|%r", *options)
        rows = re.findall(r"^(\S+)\|(\d+)\|(\w+)\|(.*)$", listing, re.MULTILINE)
        return [(arrays[name] + int(index), state, reason or "None") for name, index, state, reason in rows]

    def _accounts(self) -> list[tuple[int, str]]:
        firsts = {job.partition(";")[0]: number * self._size for number, job in enumerate(self._jobs)}
        listing = _slurm("sacct", *self._cluster(), "-X", "-n", "-P", "--format=JobID,State", "-j", ",".join(firsts))
        rows = re.findall(r"^(\d+)_(\d+)\|(\w+)", listing, re.MULTILINE)
        return [(firsts[job] + int(index), state) for job, index, state in rows if job in firsts]

    def _death(self, task: int, state: str) -> Death:
        array, index = divmod(task, self._size)
        job = self._jobs[array].partition(";")[0] if array < len(self._jobs) else "?"
        what = _DEATHS.get(state, _SILENT).format(config=self.config)
        log: Path = self.round.folder / f"{task - index}+{index}.log"
        return Death(state, f"Task {task} (job {job}_{index}, {state}) {what}. {log_tail(log)}", state in _DEATHS)


def _array_limit() -> int:
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", _slurm("scontrol", "show", "config"))
    if not (limit := min(map(int, limits), default=0)):
        raise RuntimeError("This Slurm allows no job arrays. Use job_type='dask' with dask-jobqueue instead.")
    return limit


def _slurm(*command: str) -> str:
    try:
        done = subprocess.run(
            command, env=_environment(), capture_output=True, text=True, timeout=_COMMAND_SECONDS, check=False
        )
    except FileNotFoundError:
        raise Unreachable(
            f"This machine has no {command[0]}. Run the notebook on the cluster, or use job_type='subprocess'."
        ) from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} did not answer within {_COMMAND_SECONDS} seconds.") from None
    if done.returncode:
        raise Unreachable(done.stderr.strip() or f"{command[0]} exited with code {done.returncode}.")
    return done.stdout


def _environment() -> dict[str, str]:
    """Without what hides rows, and without what belongs to the job that this notebook may itself be."""
    dropped = _JOB_VARIABLES if "SLURM_JOB_ID" in os.environ else set()
    return {
        name: value
        for name, value in os.environ.items()
        if name in _SITE_VARIABLES or not (name.startswith(_SCOPED_PREFIXES) or name in dropped)
    }
