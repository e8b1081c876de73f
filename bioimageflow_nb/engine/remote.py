"""A tool whose own code runs in a worker, while all that the library does around it stays in the kernel."""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any

from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.worker.wire import Shipment
from bioimageflow_nb.engine.events import LOGGER
from bioimageflow_nb.engine.task import Task
from bioimageflow_nb.execution.environments import Caller, WorkerPool


class RemoteTool:
    def __init__(self, node: str, shipment: Shipment, pool: WorkerPool, cancel: threading.Event) -> None:
        self._shipment, self._pool, self._cancel = shipment, pool, cancel
        self._node = node
        self._logger = LOGGER.getChild(f"node.{node}")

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
        stand_in = copy.copy(tool)
        for method in tool._authored_methods:
            setattr(stand_in, method, functools.partial(self._call, method, caller))
        return stand_in

    def _call(self, method: str, caller: Caller, /, *arguments: Any, **keywords: Any) -> Any:
        with self._pool.worker(self._cancel) as worker:
            return worker.call(self._shipment, method, arguments, keywords, caller)

    def _log(self, row: str, level: int, message: str) -> None:
        self._logger.log(level, "%s at '%s': %s", self._node, row, message, extra={"node": self._node, "row": row})
