"""What the executor needs of a place where tasks run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bioimageflow_nb.execution.config import RunnerConfig, available_cpus
from bioimageflow_nb.execution.tasks.folder import Round

RUNNING = ""
"""The state of a live task that is not waiting. That of any other says what it waits for."""

WORKER_MODULE = "bioimageflow_nb.execution.tasks.worker"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_TAIL_BYTES = 2000


class Unreachable(RuntimeError):
    """The scheduler does not answer, which says nothing about its tasks."""


@dataclass(frozen=True)
class Death:
    """How a task ended without its sentinel.

    Attributes:
        state: In Slurm's words, such as `"TIMEOUT"`.
        explanation: What happened and what to do, in sentences that begin with the task.
        is_certain: False if the task may have succeeded, and its journal is only slow to show.
    """

    state: str
    explanation: str
    is_certain: bool = True


class Backend[Config: RunnerConfig](ABC):
    """The tasks of one round. A new instance finds those that an earlier one has started."""

    outlives_interrupt = False

    def __init__(self, round: Round, config: Config) -> None:
        self.round = round
        self.config = config

    @classmethod
    def default_workers(cls, config: Config) -> int:
        return available_cpus()

    @abstractmethod
    def start(self, workers: int) -> None:
        """Submit every task, to run `workers` at a time."""

    @abstractmethod
    def alive(self) -> dict[int, str]:
        """The state of each task that is running or still may."""

    @abstractmethod
    def explain(self, tasks: Collection[int]) -> dict[int, Death]:
        """What is known about each of these tasks, which are no longer alive."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the tasks that are alive."""

    @abstractmethod
    def pause(self, elapsed: float) -> float:
        """The seconds until the next poll, for a round of this age."""

    def close(self) -> None:  # noqa: B027
        """Let go of a round that has ended."""


def log_tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read().decode(errors="replace").strip()
    except FileNotFoundError:
        return "It left no log. If it did start, its machine cannot write to tmp_root, which must be a shared folder."
    return f"Its log {path} ends:\n{tail}" if tail else f"Its log {path} is empty."
