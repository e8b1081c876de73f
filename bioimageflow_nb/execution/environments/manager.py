"""The pools of workers, one for each environment."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec
from bioimageflow_nb.core.monitor import Cancelled
from bioimageflow_nb.execution.environments.building import Installation, build, check_config
from bioimageflow_nb.execution.environments.worker import Worker
from bioimageflow_nb.execution.gpus import gpu_variables


@dataclass(frozen=True)
class Launch:
    """
    Attributes:
        variables: What each worker adds to its environment variables. There are as many workers as entries.
        timeout: How long a worker may be silent during a call, in seconds.
    """

    variables: tuple[Mapping[str, str], ...]
    timeout: float | None = None


class WorkerPool:
    """Starts each worker when it is first needed, and again if it has died."""

    def __init__(self, spec: EnvironmentSpec, installation: Installation, launch: Launch) -> None:
        self.spec, self.installation, self.launch = spec, installation, launch
        self._workers: dict[int, Worker] = {}
        self._free = list(reversed(range(len(launch.variables))))
        self._changed = threading.Condition()
        weakref.finalize(self, _stop_all, self._workers)

    @contextmanager
    def worker(self, cancel: threading.Event) -> Iterator[Worker]:
        with self._changed:
            while not self._free:
                if cancel.is_set():
                    raise Cancelled
                self._changed.wait(0.1)
            number = self._free.pop()
        try:
            yield self._started(number)
        finally:
            with self._changed:
                self._free.append(number)
                self._changed.notify()

    def stop(self) -> None:
        _stop_all(self._workers)

    def _started(self, number: int) -> Worker:
        worker = self._workers.get(number)
        if worker is None or not worker.is_alive:
            if worker is not None:
                worker.stop()
            title = self._title(number)
            variables = self.installation.variables() | dict(self.launch.variables[number])
            worker = self._workers[number] = Worker(title, self.installation.python, variables, self.launch.timeout)
        return worker

    def _title(self, number: int) -> str:
        return f"Worker {number} of the environment '{self.spec.name}'"


class _KernelInstallation(Installation):
    def variables(self) -> dict[str, str]:
        return {**os.environ, "MPLBACKEND": "agg"}  # A worker has neither a notebook nor a screen to draw on.


class _KernelPool(WorkerPool):
    def _title(self, number: int) -> str:
        return f"Worker {number}"


_kernel_pools: dict[int, tuple[object, WorkerPool]] = {}  # By the GPUs of each worker.
_kernel_lock = threading.Lock()


def kernel_pool(workers: int, software: object, gpus: int = 0) -> WorkerPool:
    """Workers of this process's own environment. They stay warm, with what they have loaded, while `software` does."""
    with _kernel_lock:
        for outdated in [each for each, (made_for, _) in _kernel_pools.items() if made_for != software]:
            del _kernel_pools[outdated]  # It ends once no run uses it.
        variables = tuple(gpu_variables(number, gpus) for number in range(workers))
        key = gpus if any(variables) else 0
        _, pool = _kernel_pools.get(key, (software, None))
        if pool is None or pool.launch.variables[:workers] != variables:
            pool = _KernelPool(GENERAL_ENV, _KernelInstallation(sys.executable, {}), Launch(variables))
            _kernel_pools[key] = software, pool
        return pool


def release_kernel_pool() -> None:
    """Its workers end once no run uses them."""
    _kernel_pools.clear()


def _stop_all(workers: dict[int, Worker]) -> None:
    while workers:
        workers.popitem()[1].stop()


class WetlandsEnvManager:
    """Builds environments on first use and keeps their workers until it is told to stop them. It is thread-safe.

    It takes the settings of `configure_wetlands`, which override those of the process.
    """

    def __init__(self, **config: Any) -> None:
        check_config(config)
        self._config = config
        self._pools: dict[str, WorkerPool] = {}
        self._building: dict[str, threading.Lock] = {}

    def is_running(self, env_name: str) -> bool:
        """Whether the environment has been launched and not stopped. It says nothing of its workers' health."""
        return env_name in self._pools

    def running_environments(self) -> tuple[str, ...]:
        return tuple(sorted(self._pools))

    def stop(self, env_name: str) -> bool:
        """End an environment's workers, and so free their models. Returns whether it was running."""
        pool = self._pools.pop(env_name, None)
        if pool is not None:
            pool.stop()
        return pool is not None

    def shutdown_all(self) -> None:
        for name in self.running_environments():
            self.stop(name)

    def _pool(
        self, spec: EnvironmentSpec, launch: Launch, report: Callable[[str], None], cancel: threading.Event
    ) -> WorkerPool:
        with self._building.setdefault(spec.name, threading.Lock()):
            pool = self._pools.get(spec.name)
            is_built = pool is not None and pool.spec == spec and os.path.exists(pool.installation.python)
            if pool is None or not is_built or pool.launch != launch:
                installation = pool.installation if pool and is_built else build(spec, self._config, report, cancel)
                # The pool before ends once no run uses it.
                pool = self._pools[spec.name] = WorkerPool(spec, installation, launch)
            return pool
