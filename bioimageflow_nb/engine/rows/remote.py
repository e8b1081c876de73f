"""A tool whose own code runs in a worker, while all that the library does around it stays in the kernel."""

import copy
import dataclasses
import functools
import io
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.monitor import Cancelled, report_step
from bioimageflow_nb.core.observing import Reads, current_reads, unobserved
from bioimageflow_nb.core.shm import unlink_at_exit
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.worker.wire import Shipment
from bioimageflow_nb.engine.events import logger_of
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.rows.task import RowTask
from bioimageflow_nb.execution.environments import Caller, Launch, Occasion, WorkerPool, kernel_pool
from bioimageflow_nb.execution.gpus import VISIBLE_GPUS
from bioimageflow_nb.toolcode.identity.builds import installation
from bioimageflow_nb.toolcode.identity.loaded import differs_from_its_file


class RemoteTool:
    def __init__(self, shipment: Shipment, pool: WorkerPool, occasion: Occasion, cancel: threading.Event) -> None:
        self._shipment, self._pool, self._occasion, self._cancel = shipment, pool, occasion, cancel
        self._node = occasion.node
        self._logger = logger_of(occasion.node)
        self._log_level = self._logger.getEffectiveLevel()
        if occasion.path:  # A tool logs as it would in the kernel, where any logger may want more than the node's.
            levels = (getattr(each, "level", 0) for each in list(logging.root.manager.loggerDict.values()))
            self._log_level = min([logging.root.level, *filter(None, levels)])

    @classmethod
    def beside_kernel(
        cls, recipe: Recipe, workers: int, occasion: Occasion, cancel: threading.Event
    ) -> "RemoteTool | None":
        """In workers of the kernel's own environment. None for a tool that would not be the same there."""
        # A pool of processes finds a cell's functions only in the kernel's `__main__`.
        if recipe.identity.changed_by_runs or recipe.identity.starts_processes or edited_import_of(recipe):
            return None
        needs = getattr(recipe.node.tool, "resources", None)
        pool = kernel_pool(workers, (installation(), occasion.generation), needs.gpu if needs else 0)
        occasion = dataclasses.replace(occasion, path=list(sys.path))
        try:
            remote = cls(_pickled(recipe), pool, occasion, cancel)
            _call(pool, remote._shipment, dataclasses.replace(_plain_caller(occasion, {}), cancel=cancel), "")
        except Cancelled:
            raise
        except Exception as error:
            logger_of(recipe.name).info("%s stays in the kernel, since no worker can take it: %s", recipe.name, error)
            return None
        return remote

    def stand_in(
        self, tool: ProcessingTool, row: str, task: RowTask, on_segment: Callable[[str], None]
    ) -> ProcessingTool:
        """A copy of the tool for one call, whose author's methods are calls to a worker."""
        caller = Caller(
            occasion=self._occasion,
            cancel=self._cancel,
            on_progress=lambda message, current, maximum: task.update(message, current=current, maximum=maximum),
            on_log=functools.partial(self._log, row),
            on_segment=on_segment,
            claim_checkpoint=lambda: str(task.checkpoint_dir),
            log_level=self._log_level,
        )
        return _with_methods(tool, functools.partial(_call, self._pool, self._shipment, caller))

    def portable(self, tool: ProcessingTool) -> ProcessingTool:
        """Like `stand_in`, for a task of a cluster, which starts a worker of its own in the built environment."""
        pool = self._pool
        # The backend gives each task its GPUs.
        variables = {name: value for name, value in pool.launch.variables[0].items() if name != VISIBLE_GPUS}
        own_pool = _PoolOnArrival(pool.spec, pool.installation, Launch((variables,), pool.launch.timeout))
        occasion = self._occasion.node, self._occasion.state, self._occasion.generation
        return _with_methods(tool, functools.partial(_call_in_task, own_pool, self._shipment, occasion))

    def _log(self, row: str, logger: str, level: int, message: str) -> None:
        where = {"node": self._node, "row": row}
        if self._occasion.path:
            logging.getLogger(logger).log(level, "%s", message, extra=where)
        else:
            self._logger.log(level, "%s at '%s': %s", self._node, row, message, extra=where)


def edited_import_of(recipe: Recipe) -> str | None:
    """A module that the tool imports as it runs, and of which another process would find another version on disk."""
    modules = filter(None, map(sys.modules.get, recipe.identity.imported))
    return next((module.__name__ for module in modules if differs_from_its_file(module)), None)


def _pickled(recipe: Recipe) -> Shipment:
    from bioimageflow_nb.execution.tasks.pickling import Pickler, by_value
    from bioimageflow_nb.toolcode.transport.shipping import authored_part

    tool, identity, pickler = recipe.node.tool, recipe.identity, Pickler(file := io.BytesIO())
    # The types of its inputs go along, for the sake of their values. The list of classes is whole by its turn.
    input_types = [field.types for field in fields_of(tool.Inputs).values()]
    with by_value(identity.loose_modules):
        pickler.dump((authored_part(tool), identity.keeper, input_types, pickler.classes))
    packages = (sys.modules[name.partition(".")[0]] for name in identity.imported)
    files = {package.__name__: os.path.abspath(package.__file__) for package in packages if package.__file__}
    name = f"{type(tool).__module__}.{type(tool).__qualname__}"
    return Shipment(name, identity.digest, pickle.dumps((files, file.getvalue())), pickler.classes)


class _PoolOnArrival(WorkerPool):
    def __reduce__(self) -> tuple[Any, ...]:
        return _PoolOnArrival, (self.spec, self.installation, self.launch)


def _with_methods(tool: ProcessingTool, call: Callable[..., Any]) -> ProcessingTool:
    stand_in = copy.copy(tool)
    vars(stand_in)["thread_safe"] = True
    for method in tool._authored_methods:
        setattr(stand_in, method, functools.partial(call, method))
    return stand_in


def _call(
    pool: WorkerPool, shipment: Shipment, caller: Caller, method: str, /, *arguments: Any, **keywords: Any
) -> Any:
    reads = current_reads() or Reads()
    with unobserved(), pool.worker(caller.cancel) as worker:
        return worker.call(shipment, method, arguments, keywords, caller, reads)


def _call_in_task(
    pool: WorkerPool, shipment: Shipment, occasion: tuple[str, str, str], /, *arguments: Any, **keywords: Any
) -> Any:
    with unobserved():
        caller = _plain_caller(Occasion(*occasion), keywords)
    return _call(pool, shipment, caller, *arguments, **keywords)


def _plain_caller(occasion: Occasion, keywords: dict[str, Any]) -> Caller:
    return Caller(
        occasion=occasion,
        cancel=threading.Event(),
        on_progress=report_step,
        on_log=lambda _logger, _level, message: print(message),
        on_segment=unlink_at_exit,
        claim_checkpoint=lambda: str(keywords["task"].checkpoint_dir),
        log_level=logging.WARNING,
    )
