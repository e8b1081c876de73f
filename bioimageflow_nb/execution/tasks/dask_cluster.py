"""Tasks on a `dask.distributed` cluster, which by itself runs those of a lost worker again."""

from collections.abc import Collection
from typing import Any

from bioimageflow_nb.execution.config import DaskConfig
from bioimageflow_nb.execution.tasks.backend import RUNNING, Backend, Death, Unreachable
from bioimageflow_nb.execution.tasks.folder import Round
from bioimageflow_nb.execution.tasks.worker import run_task


class DaskCluster(Backend[DaskConfig]):
    """The futures are published under the round's token, which keeps them running when their client is gone."""

    def __init__(self, round: Round, config: DaskConfig) -> None:
        super().__init__(round, config)
        self._client = _client_of(config)
        self._name = round.plan.token
        self._futures: list[Any] = self._client.get_dataset(self._name, default=[])

    @classmethod
    def default_workers(cls, config: DaskConfig) -> int:
        return sum(_client_of(config).nthreads().values()) or super().default_workers(config)

    def start(self, workers: int) -> None:
        tasks = list(self.round.tasks)
        self._futures = self._client.map(
            run_task,
            [str(self.round.folder)] * len(tasks),
            tasks,
            key=[f"{self._name}-{task}" for task in tasks],
            resources=self.config.resources,
            priority=self.config.priority,
        )
        self._client.publish_dataset(self._futures, name=self._name)

    def alive(self) -> dict[int, str]:
        if self._client.status == "closed":
            return {}
        try:
            assigned = {key for keys in self._client.processing().values() for key in keys}
        except OSError as error:
            raise Unreachable(f"The Dask scheduler does not answer: {error}") from error
        return {
            task: RUNNING if future.key in assigned else "a suitable worker"
            for task, future in enumerate(self._futures)
            if future.status in ("pending", "lost")
        }

    def explain(self, tasks: Collection[int]) -> dict[int, Death]:
        return {task: _death(task, self._futures[task]) for task in tasks}

    def cancel(self) -> None:
        if self._client.status == "running":
            self._client.cancel(self._futures, force=True)

    def pause(self, elapsed: float) -> float:
        return 0.02 + elapsed / 20

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unpublish_dataset(self._name)
            for future in self._futures:  # While a traceback held them, a lost worker would have them run again.
                future.release()


def _client_of(config: DaskConfig) -> Any:
    if config.client is not None:
        return config.client
    try:
        from distributed import get_client
    except ImportError:
        raise ImportError("job_type='dask' needs distributed: pip install 'bioimageflow-nb[dask]'.") from None
    try:
        return get_client()
    except ValueError:
        raise Unreachable(
            "There is no Dask client. Start a dask.distributed.Client first, or pass DaskConfig(client=...)."
        ) from None


def _death(task: int, future: Any) -> Death:
    if future.status == "error":
        error = future.exception()
        return Death("FAILED", f"Task {task} failed with {type(error).__name__}: {error}")
    if future.status == "finished":
        return Death("COMPLETED", f"Task {task} ended, but its results did not show within latency_wait.", False)
    return Death("CANCELLED", f"Task {task} was cancelled, or its client was closed.")
