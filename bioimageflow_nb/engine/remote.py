"""A tool whose own code runs in a worker, while all that the library does around it stays in the kernel."""

import copy
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

from bioimageflow_nb.core.monitor import report_step
from bioimageflow_nb.core.shm import unlink_at_exit
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.worker.wire import Shipment
from bioimageflow_nb.engine.events import logger_of
from bioimageflow_nb.engine.task import Task
from bioimageflow_nb.execution.environments import Caller, Launch, WorkerPool


class RemoteTool:
    def __init__(self, node: str, shipment: Shipment, pool: WorkerPool, cancel: threading.Event) -> None:
        self._shipment, self._pool, self._cancel = shipment, pool, cancel
        self._node = node
        self._logger = logger_of(node)

    def stand_in(self, tool: ProcessingTool, row: str, task: Task, on_segment: Callable[[str], None]) -> ProcessingTool:
        """A copy of the tool for one call, whose author's methods are calls to a worker."""
        caller = Caller(
            cancel=self._cancel,
            on_progress=lambda message, current, maximum: task.update(message, current=current, maximum=maximum),
            on_log=functools.partial(self._log, row),
            on_segment=on_segment,
            claim_checkpoint=lambda: str(task.checkpoint_dir),
            log_level=self._logger.getEffectiveLevel(),
        )
        return _with_methods(tool, functools.partial(_call, self._pool, self._shipment, caller))

    def portable(self, tool: ProcessingTool) -> ProcessingTool:
        """Like `stand_in`, for a task of a cluster, which starts a worker of its own in the built environment."""
        pool = self._pool
        # A scheduler gives each task its GPUs.
        variables = {name: value for name, value in pool.launch.variables[0].items() if name != "CUDA_VISIBLE_DEVICES"}
        own_pool = _PoolOnArrival(pool.spec, pool.installation, Launch((variables,), pool.launch.timeout))
        return _with_methods(tool, functools.partial(_call, own_pool, self._shipment, None))

    def _log(self, row: str, level: int, message: str) -> None:
        self._logger.log(level, "%s at '%s': %s", self._node, row, message, extra={"node": self._node, "row": row})


class _PoolOnArrival(WorkerPool):
    def __reduce__(self) -> tuple[Any, ...]:
        return _PoolOnArrival, (self.spec, self.installation, self.launch)


def _with_methods(tool: ProcessingTool, call: Callable[..., Any]) -> ProcessingTool:
    stand_in = copy.copy(tool)
    for method in tool._authored_methods:
        setattr(stand_in, method, functools.partial(call, method))
    return stand_in


def _call(
    pool: WorkerPool, shipment: Shipment, caller: Caller | None, method: str, /, *arguments: Any, **keywords: Any
) -> Any:
    caller = caller or Caller(
        cancel=threading.Event(),
        on_progress=report_step,
        on_log=lambda _, message: print(message),
        on_segment=unlink_at_exit,
        claim_checkpoint=lambda: str(keywords["task"].checkpoint_dir),
        log_level=logging.WARNING,
    )
    with pool.worker(caller.cancel) as worker:
        return worker.call(shipment, method, arguments, keywords, caller)
