"""Map a function over item numbers in tasks. Resume, reattach, retries and cancelling are the same on each backend."""

import contextlib
import inspect
import io
import pickle
import secrets
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.monitor import Cancelled
from bioimageflow_nb.core.observing import Reads, current_reads, unobserved
from bioimageflow_nb.execution.config import JOB_TYPES, RunnerConfig, SlurmConfig, config_for
from bioimageflow_nb.execution.tasks import folder as files
from bioimageflow_nb.execution.tasks.backend import Backend, Unreachable
from bioimageflow_nb.execution.tasks.dask_cluster import DaskCluster
from bioimageflow_nb.execution.tasks.folder import Round, RoundPlan
from bioimageflow_nb.execution.tasks.pickling import Pickler
from bioimageflow_nb.execution.tasks.processes import Processes
from bioimageflow_nb.execution.tasks.results import Results
from bioimageflow_nb.execution.tasks.slurm import Slurm
from bioimageflow_nb.execution.tasks.watching import ItemFailure, NotTried, OnStep, TaskCounts, TaskDied, Watch

__all__ = ["ItemFailure", "NotTried", "OtherRunError", "TaskCounts", "TaskDied", "run_tasks"]

_BACKENDS: dict[str, type[Backend[Any]]] = {"subprocess": Processes, "slurm": Slurm, "dask": DaskCluster}
_CAUSED_BY_AN_ITEM = ("FAILED", "OUT_OF_MEMORY")
# When this many rounds in a row finish nothing, it is not single items that kill the tasks.
_BARREN_ROUNDS = 3


class OtherRunError(ValueError):
    """A folder holds the results of something else."""


def run_tasks(
    function: Callable[[int], Any],
    items: Sequence[int],
    *,
    folder: Path,
    identity: str,
    job_type: str,
    config: RunnerConfig | None = None,
    workers: int | None = None,
    on_done: Callable[[int, Any], object],
    on_status: Callable[[TaskCounts], object] = lambda counts: None,
    on_step: OnStep = lambda *step: None,
    cancel: threading.Event | None = None,
    max_failures: int | None = 1,
    in_order: bool = False,
    together: int = 1,
) -> list[ItemFailure]:
    """Call `function` on each item in other processes, and return a failure for each item that got no result.

    Called again on the same folder, it hands on the results that are there, follows the tasks that are still alive,
    and only then submits what remains. The folder is the caller's to remove.

    What the items read counts for the call that is being observed, if there is one.
    A keyboard interrupt leaves Slurm's tasks running, and stops those of the other backends.

    Args:
        function: Travels by cloudpickle, like its results. It may get an item again if a task dies while on it.
        items: Ascending numbers from 0, with gaps or without. A later call may ask for others.
        folder: Where the run lives. Every worker must see it under the same path.
        identity: Stands for what `function` computes from a number. The folder refuses another one.
        job_type: `"subprocess"`, `"slurm"` or `"dask"`.
        config: The settings of that backend.
        workers: How many tasks run at a time. Dask decides that itself, so there it only sets their number.
        on_done: Gets each item and its result as they appear, once, in the calling thread.
        on_status: Gets the counts after each poll.
        on_step: Gets an item that takes long, and what it last reported to its `Monitor`.
        cancel: Set it to stop the tasks. What they have finished is kept.
        max_failures: After how many exceptions a task gives up. With `None` it keeps going, and the items behind one
            that crashes a task are submitted again.
        in_order: Call `on_done` in the order of `items`, and so only up to the first failure.
        together: Items whose numbers give the same quotient by this go to one task.

    Raises:
        Cancelled: If `cancel` was set.
        OtherRunError: If the folder has another `identity`.
    """
    config = config_for(job_type, config)
    if job_type not in _BACKENDS:
        raise ValueError(f"Tasks run on {', '.join(_BACKENDS)}; got job_type={job_type!r}.")
    folder, reads = folder.resolve(), current_reads() or Reads()
    folder.mkdir(parents=True, exist_ok=True)
    with unobserved(), files.holding(folder):
        _claim(folder, identity)
        results = Results(items, on_done, in_order)
        cancel = cancel or threading.Event()
        run = _Run(folder, job_type, workers, max_failures, together, results, on_status, on_step, cancel, reads)
        failures = run.finish(function, items, config)
    return [failures[item] for item in sorted(failures) if results.is_missing(item)]


def _claim(folder: Path, identity: str) -> None:
    if not (record := folder / "run.json").exists():
        files.write_json(record, {"identity": identity})
    elif files.read_json(record)["identity"] != identity:
        raise OtherRunError(f"{folder} holds the results of another function or other inputs. Use a new folder.")


@dataclass(frozen=True)
class _Run:
    folder: Path
    job_type: str
    workers: int | None
    max_failures: int | None
    together: int
    results: Results
    on_status: Callable[[TaskCounts], object]
    on_step: OnStep
    cancel: threading.Event
    reads: Reads

    def finish(
        self, function: Callable[[int], Any], items: Sequence[int], config: RunnerConfig
    ) -> dict[int, ItemFailure]:
        failures: dict[int, ItemFailure] = {}
        for earlier in Round.all_in(self.folder):
            failures |= self._attach(earlier, config)
        for attempt in range(config.retries + 1):
            if attempt:
                deaths = {item: state for item, each in failures.items() if (state := _retryable_state(each.error))}
                failures = {item: each for item, each in failures.items() if item not in deaths}
                config = config.for_retry(set(deaths.values()))
            remaining = (item for item in filter(self.results.is_missing, items) if item not in failures)
            failures |= self._run_past_crashes(function, array("q", remaining), config)
        return failures

    def _run_past_crashes(
        self, function: Callable[[int], Any], items: Sequence[int], config: RunnerConfig
    ) -> dict[int, ItemFailure]:
        failures: dict[int, ItemFailure] = {}
        barren = 0
        while items and barren < _BARREN_ROUNDS:
            count, latest = self.results.count, self._submit(function, items, config)
            barren = barren + 1 if self.results.count == count else 0
            failures |= latest
            items = sorted(item for item, each in latest.items() if self.max_failures is None and _is_bystander(each))
        return {item: each for item, each in failures.items() if self.results.is_missing(item)}

    def _attach(self, round: Round, config: RunnerConfig) -> dict[int, ItemFailure]:
        """Take over an earlier round. Its failures count only if it is still under way, and else get another try."""
        files.check_versions(round.plan.versions)
        watch = Watch(round, self.results, self.on_step, self.reads)
        watch.read(watch.open)
        if not watch.open:
            return {}
        kind = JOB_TYPES[round.plan.job_type]
        try:
            backend = _BACKENDS[round.plan.job_type](round, config if isinstance(config, kind) else kind())
            alive = backend.alive()
        except Unreachable:
            if round.plan.job_type == self.job_type:
                raise
            return {}  # The run has moved on from a scheduler that is gone.
        watch.read(watch.open)
        watch.open &= alive.keys()
        with _in_charge_of(backend):
            if not watch.open:
                return {}
            watch.follow(backend, self.cancel, self.on_status)
        return {} if round.is_cancelled else watch.failures

    def _submit(
        self, function: Callable[[int], Any], items: Sequence[int], config: RunnerConfig
    ) -> dict[int, ItemFailure]:
        if self.cancel.is_set():
            raise Cancelled("The run was cancelled.")
        kind = _BACKENDS[self.job_type]
        workers = self.workers or kind.default_workers(config)
        _write_function(self.folder, function)
        plan = RoundPlan(
            job_type=self.job_type,
            token=f"bioimageflow-{secrets.token_hex(6)}",
            spans=files.split(items, workers * config.tasks_per_worker, self.together),
            max_failures=self.max_failures,
            threads=config.cpus_per_task if self.job_type == "slurm" and isinstance(config, SlurmConfig) else 1,
            versions=files.versions(),
            import_path=files.import_path(),
        )
        round = Round.create(self.folder, plan)
        backend, watch = kind(round, config), Watch(round, self.results, self.on_step, self.reads)
        with _in_charge_of(backend):
            backend.start(workers)
            watch.follow(backend, self.cancel, self.on_status)
        return watch.failures


def _is_bystander(failure: ItemFailure) -> bool:
    """Whether it failed only because another item crashed their task."""
    error = failure.error
    return isinstance(error, TaskDied) and error.state in _CAUSED_BY_AN_ITEM and error.item != failure.item


def _retryable_state(error: Exception) -> str | None:
    """Whoever cancelled a task does not want it back."""
    return error.state if isinstance(error, TaskDied) and error.state != "CANCELLED" else None


@contextlib.contextmanager
def _in_charge_of(backend: Backend[Any]) -> Iterator[None]:
    """Stop the tasks on an error, unless it is one after which they are worth attaching to."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, Unreachable) or (backend.outlives_interrupt and not isinstance(error, Exception)):
            error.add_note("Any jobs that were submitted are still running.")
            raise
        backend.round.cancel()
        backend.cancel()
        backend.close()
        raise
    backend.close()


def _write_function(folder: Path, function: Callable[[int], Any]) -> None:
    try:
        Pickler(pickled := io.BytesIO()).dump(function)
    except (TypeError, pickle.PicklingError) as error:
        error.add_note("The function uses an object that cannot be sent to a task. Create it inside the function.")
        raise
    files.write_atomically(folder / "function.pkl", pickled.getvalue())
    try:
        source = inspect.getsource(inspect.unwrap(function))
    except (OSError, TypeError):
        source = ""
    (folder / "function.txt").write_text(f"{function!r}\n\n{source}", encoding="utf-8")
