"""Tasks as processes of this machine. Those that have started outlive a kernel that dies."""

import os
import subprocess
import sys
from collections import deque
from collections.abc import Collection
from pathlib import Path

import psutil

from bioimageflow_nb.execution.config import RunnerConfig
from bioimageflow_nb.execution.gpus import gpu_variables
from bioimageflow_nb.execution.killing import CRASHES, kill_with_children
from bioimageflow_nb.execution.tasks.backend import RUNNING, THREAD_VARIABLES, WORKER_MODULE, Backend, Death, log_tail
from bioimageflow_nb.execution.tasks.folder import Round

_EXIT_SECONDS = 5  # After its sentinel a worker only has to exit, unless a stray thread holds it.
_KILLED = -9
# On Windows, printing "→" to a log would otherwise fail its item.
_DEFAULTS = dict.fromkeys(THREAD_VARIABLES, "1") | {"PYTHONIOENCODING": "utf-8:backslashreplace"}


class Processes(Backend[RunnerConfig]):
    def __init__(self, round: Round, config: RunnerConfig) -> None:
        super().__init__(round, config)
        self._workers = 0
        self._waiting: deque[int] = deque()
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._seats: dict[int, int] = {}  # A task takes over the number, and so the GPUs, of one that has ended.
        self._exit_codes: dict[int, int] = {}
        self._inherited = {int(file.stem): int(file.read_text() or 0) for file in round.folder.glob("[0-9]*.pid")}

    def start(self, workers: int) -> None:
        self._workers = workers
        self._waiting.extend(self.round.tasks)

    def alive(self) -> dict[int, str]:
        for task, process in list(self._running.items()):
            if process.poll() is not None:
                self._exit_codes[task] = self._running.pop(task).returncode
        while self._waiting and len(self._running) < self._workers:
            self._launch(self._waiting.popleft())
        self._inherited = {task: pid for task, pid in self._inherited.items() if self._is_worker(pid, task)}
        running = dict.fromkeys([*self._running, *self._inherited], RUNNING)
        return dict.fromkeys(self._waiting, "a free worker") | running

    def explain(self, tasks: Collection[int]) -> dict[int, Death]:
        return {
            task: Death("FAILED", f"Task {task} {_ending(self._exit_codes.get(task))} {log_tail(self._log(task))}")
            for task in tasks
        }

    def cancel(self) -> None:
        self._waiting.clear()
        own = [process.pid for process in self._running.values() if process.poll() is None]
        for pid in (*own, *(pid for task, pid in self._inherited.items() if self._is_worker(pid, task))):
            kill_with_children(pid)

    def pause(self, elapsed: float) -> float:
        return 0.01 if elapsed < 10 else 0.1

    def close(self) -> None:
        for process in self._running.values():
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _launch(self, task: int) -> None:
        taken = {self._seats[other] for other in self._running}
        seat = self._seats[task] = min(set(range(self._workers)) - taken)
        with self._log(task).open("ab") as log:
            self._running[task] = subprocess.Popen(
                [sys.executable, "-u", "-X", "faulthandler", "-m", *self._arguments(task)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_DEFAULTS | dict(os.environ) | gpu_variables(seat, self.config.gpus),
                # Out of reach of the kernel's Ctrl-C, on POSIX and on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        (self.round.folder / f"{task}.pid").write_text(str(self._running[task].pid))

    def _is_worker(self, pid: int, task: int) -> bool:
        """The system may have given the number to another process since."""
        try:
            return psutil.Process(pid).cmdline()[-3:] == self._arguments(task)
        except psutil.Error:
            return False

    def _arguments(self, task: int) -> list[str]:
        return [WORKER_MODULE, str(self.round.folder), str(task)]

    def _log(self, task: int) -> Path:
        return self.round.folder / f"{task}.log"


def _ending(code: int | None) -> str:
    if code == _KILLED:
        return "was killed, as happens when memory runs out: try fewer workers."
    if code is None:
        return "ended before it was done."
    if code < 0 or code in CRASHES:
        return f"crashed with {CRASHES.get(code) or f'signal {-code}'}."
    return f"exited with code {code} before it was done."
