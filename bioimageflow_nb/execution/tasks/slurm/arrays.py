"""Tasks as Slurm job arrays. `squeue` tells which are alive, and accounting only helps to explain a death."""

import bisect
import contextlib
import math
import os
import re
import shlex
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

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
from bioimageflow_nb.execution.tasks.slurm import commands
from bioimageflow_nb.execution.tasks.slurm.reasons import Waiting, has_no_other_jobs, remedy_for

# A held job is pending too, but shows as what has put it on hold.
_WAITING_STATES = ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD")
# Each task of an array counts against a limit on submitted jobs.
_QUEUE_IS_FULL = re.compile(r"\w*SubmitJob\w*|MaxJobCount|job queue full|Resource temporarily unavailable")
_OWN_LIMITS = ("AssocMaxSubmitJobLimit", "QOSMaxSubmitJobPerUserLimit")
_NO_ANSWER = re.compile(r"timed out|Unable to contact|did not answer|Zero Bytes|temporarily disabled")
_UNFIT_OPTIONS = ("-W", "--wait", "--test-only", "--wrap", "-Q", "--quiet")
_CEILING_SECONDS = 120  # Other jobs end too, so the room that was found under a limit is tried anew after this.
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


class _Row(NamedTuple):
    task: int
    state: str
    waiting: Waiting


class Slurm(Backend[SlurmConfig]):
    """Each array holds consecutive tasks, and is found by its name, which ends in the first of them.

    All arrays are submitted at once if the site allows that, so that they need no kernel. Otherwise each poll adds
    what fits. An instance that has only attached to a round adds none: the next round takes what is left.
    """

    outlives_interrupt = True

    def __init__(self, round: Round, config: SlurmConfig) -> None:
        super().__init__(round, config)
        self._file = round.folder / "slurm.json"
        known: dict[str, Any] = read_json(self._file) if self._file.exists() else {"size": len(round.tasks), "jobs": []}
        self._size: int = known["size"]
        self._firsts: list[int] = known.get("firsts", list(round.tasks[:: self._size]))
        self._jobs: list[str] = known["jobs"]  # Each is "id" or "id;cluster".
        self._unsubmitted = range(0)
        self._unconfirmed = 0  # The tasks of an sbatch that got no answer, and so may have been accepted.
        self._workers = 0
        self._limit = ""  # As Slurm named it in its last refusal.
        self._ceiling, self._ceiling_until = math.inf, 0.0
        self._stuck_since: float | None = None

    def start(self, workers: int) -> None:
        if "\\" in str(self.round.folder):
            raise ValueError(f"Slurm cannot write logs to {self.round.folder}. Use a tmp_root without a backslash.")
        for option in self.config.sbatch_options:
            if option.partition("=")[0] in _UNFIT_OPTIONS:
                raise ValueError(f"With {option}, a job could not be followed. Take it out of sbatch_options.")
        self._size, self._workers = self.config.max_array_size or _array_limit(), workers
        self._firsts, self._unsubmitted = [], self.round.tasks
        (self.round.folder / "job.sh").write_text(self._script(), encoding="utf-8")
        try:
            # One array after the other, so that the throttle holds for all of them together.
            while self._unsubmitted and self._submit(min(self._size, len(self._unsubmitted)), after=self._jobs[-1:]):
                pass
        except Unreachable as error:
            raise _refusal(error) from None

    def alive(self) -> dict[int, str]:
        self._confirm()
        rows = self._queue()
        waiting = {row.task: row.waiting for row in rows if row.state in _WAITING_STATES}
        states = {row.task: row.waiting.reason if row.task in waiting else RUNNING for row in rows}
        before = self._unsubmitted
        self._top_up(len(rows))
        states |= {task: self._limit if task in self._unsubmitted else "None" for task in before}
        is_shut_out = bool(before) and before == self._unsubmitted and not rows
        self._give_up_if_stuck(set() if RUNNING in states.values() else set(waiting.values()), is_shut_out)
        return states

    def explain(self, tasks: Collection[int]) -> dict[int, Death]:
        reports = []
        # For some minutes the controller remembers how a task ended, even without accounting.
        with contextlib.suppress(Unreachable):
            reports += [(row.task, row.state) for row in self._queue("--states=all")]
        with contextlib.suppress(Unreachable):
            reports += self._accounts()
        states = dict(reports) | {task: state for task, state in reports if state in _DEATHS}
        return {task: self._death(task, states.get(task, "UNKNOWN")) for task in tasks}

    def cancel(self) -> None:
        # The last first, since the end of one array lets the next one start.
        for first in reversed(self._firsts):
            with contextlib.suppress(Unreachable):  # The workers also stop by themselves, at their next item.
                commands.run("scancel", *self._cluster(), f"--name={self._name(first)}")

    def pause(self, elapsed: float) -> float:
        return 1 + elapsed / 10

    def _submit(self, count: int, after: Collection[str] = ()) -> bool:
        """Submit the next tasks as one array. False if a limit on the number of jobs has no room for them."""
        first = self._unsubmitted[0]
        if first not in self._firsts[-1:]:
            self._firsts.append(first)
            self._save()  # Beforehand, so that the array is found even if the kernel dies during sbatch.
        options = [
            *self._request(),
            *self.config.sbatch_options,
            *self._cluster(),
            f"--job-name={self._name(first)}",
            f"--array=0-{count - 1}%{self._workers}",
            f"--output={str(self.round.folder).replace('%', '%%')}/{first}+%a.log",
            "--open-mode=append",
            *[f"--dependency=afterany:{job.partition(';')[0]}" for job in after],
        ]
        try:
            printed = commands.run("sbatch", "--parsable", *options, str(self.round.folder / "job.sh"), str(first))
        except Unreachable as error:
            if limit := _QUEUE_IS_FULL.search(str(error)):
                self._limit = limit[0]
                return False
            if not _NO_ANSWER.search(str(error)):
                raise _refusal(error) from None
            self._unconfirmed = count
            raise
        self._note_submitted(printed.split()[-1], count)
        return True

    def _note_submitted(self, job: str, count: int) -> None:
        self._jobs.append(job)
        self._unsubmitted = self._unsubmitted[count:]
        self._save()

    def _confirm(self) -> None:
        """Two jobs for one task would write to one journal."""
        if self._unconfirmed:
            name = f"--name={self._name(self._unsubmitted[0])}"
            listing = commands.run("squeue", *self._cluster(), "-h", "-a", "--states=all", name, "-o", "%F")
            if job := re.search(r"^\d+$", listing, re.MULTILINE):
                clusters = [each.partition("=")[2] for each in self._cluster()]
                self._note_submitted(";".join([job[0], *clusters]), self._unconfirmed)
            self._unconfirmed = 0

    def _top_up(self, queued: int) -> None:
        """Only Slurm's refusals tell the limit. No more are queued than may run, so the arrays need no order."""
        if time.monotonic() > self._ceiling_until:
            self._ceiling = math.inf
        most = int(min(self._workers, self._ceiling))
        count = min(most - queued, len(self._unsubmitted))
        if count < min(most // 4, len(self._unsubmitted)):
            return  # A few large arrays are easier on the controller than many small ones.
        while (count := min(count, self._size, most - queued, len(self._unsubmitted))) > 0:
            if self._submit(count):
                queued += count
            elif not (count := count // 2):
                self._ceiling, self._ceiling_until = max(queued, 1), time.monotonic() + _CEILING_SECONDS

    def _give_up_if_stuck(self, waiting: Collection[Waiting], is_shut_out: bool) -> None:
        """A reason must last for `latency_wait`, since some show for a moment while Slurm is reconfigured."""
        cluster, request = self._cluster(), " ".join([*self._request(), *self.config.sbatch_options])
        remedies = ((each.reason, remedy_for(each, cluster)) for each in waiting)
        stuck = next(((reason, remedy) for reason, remedy in remedies if remedy), None)
        if is_shut_out and self._limit in _OWN_LIMITS and has_no_other_jobs(cluster):
            stuck = self._limit, "You may submit no further job. Set another account or qos."
        if stuck is None:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
        elif time.monotonic() - self._stuck_since > self.config.latency_wait:
            raise RuntimeError(
                f"The job waits, but Slurm cannot start it, for the reason {stuck[0]}. {stuck[1]} "
                f"It asked for {request}."
            )

    def _name(self, first: int) -> str:
        return f"{self.round.plan.token}-{first}"

    def _save(self) -> None:
        write_json(self._file, {"size": self._size, "firsts": self._firsts, "jobs": self._jobs})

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

    def _queue(self, *options: str) -> list[_Row]:
        """Each task that `squeue` lists."""
        arrays = {self._name(first): first for first in self._firsts}
        names, columns = f"--name={','.join(arrays)}", "%j|%K|%T|%P|%D|%r"
        listing = commands.run("squeue", *self._cluster(), "-h", "-r", "-a", names, "-o", columns, *options)
        rows = re.findall(r"^(\S+)\|(\d+)\|(\w+)\|(\S*)\|(\d+)\S*?\|(.*)$", listing, re.MULTILINE)
        return [
            _Row(arrays[name] + int(index), state, Waiting(reason or "None", partition, int(nodes)))
            for name, index, state, partition, nodes, reason in rows
        ]

    def _accounts(self) -> list[tuple[int, str]]:
        firsts = {job.partition(";")[0]: first for job, first in zip(self._jobs, self._firsts, strict=False)}
        options = "-X", "-n", "-P", "--format=JobID,State", "-j", ",".join(firsts)
        listing = commands.run("sacct", *self._cluster(), *options)
        rows = re.findall(r"^(\d+)_(\d+)\|(\w+)", listing, re.MULTILINE)
        return [(firsts[job] + int(index), state) for job, index, state in rows if job in firsts]

    def _death(self, task: int, state: str) -> Death:
        array = bisect.bisect_right(self._firsts, task) - 1
        index = task - self._firsts[array]
        job = self._jobs[array].partition(";")[0] if array < len(self._jobs) else "?"
        what = _DEATHS.get(state, _SILENT).format(config=self.config)
        log: Path = self.round.folder / f"{task - index}+{index}.log"
        return Death(state, f"Task {task} (job {job}_{index}, {state}) {what}. {log_tail(log)}", state in _DEATHS)


def _refusal(error: Exception) -> RuntimeError:
    return RuntimeError(f"Slurm did not accept the job. Check the SlurmConfig.\n{error}")


def _array_limit() -> int:
    settings = commands.run("scontrol", "show", "config")
    if not (limit := min(map(int, re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", settings)), default=0)):
        raise RuntimeError("This Slurm allows no job arrays. Use job_type='dask' with dask-jobqueue instead.")
    return limit
