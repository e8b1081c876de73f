"""What a task of a cluster does with rows. Every task imports this, so it imports little."""

import os
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

from bioimageflow_nb.core.arguments import Arguments, ExecutionContext
from bioimageflow_nb.core.outputs import OutputChecker, per_row
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.engine.task import Task
from bioimageflow_nb.execution.monitor import report_step
from bioimageflow_nb.store.checkpoints import Checkpoint


class RowCall(NamedTuple):
    """One call of a processing method. `offered` holds the output paths of each row."""

    rows: list[int]
    arguments: list[Arguments]
    offered: list[dict[str, Any]]
    context: ExecutionContext | None
    checkpoint: Checkpoint | None


class Answer(NamedTuple):
    """`sizes` are those of the files that the call wrote, by which the kernel knows that it sees them whole."""

    rows: list[int]
    outputs: list[list[list[Any]]]
    offered: list[dict[str, Any]]
    sizes: dict[str, int | None]


@dataclass(frozen=True)
class RowCalls:
    """The function that tasks map over the first row of each call."""

    tool: ProcessingTool
    calls: dict[int, RowCall]

    def __call__(self, first_row: int) -> Answer:
        call, check = self.calls[first_row], OutputChecker(type(self.tool))
        extras: dict[str, Any] = {"context": call.context} if call.context else {}
        if call.checkpoint:
            extras["task"] = Task(threading.Event(), report_step, call.checkpoint.claim)
        try:
            if is_batch_tool(type(self.tool)):
                returned = per_row(self.tool, self.tool.process_batch(call.arguments, **extras), len(call.rows))
            else:
                returned = [self.tool.process_row(call.arguments[0], **extras)]
            if call.checkpoint:
                call.checkpoint.remove()
        finally:
            if call.checkpoint:
                call.checkpoint.release()
        outputs = [check(each, paths) for each, paths in zip(returned, call.offered, strict=True)]
        named = [value for row in outputs for values in row for value in values if type(value) is str]
        paths = [*(str(path) for each in call.offered for path in each.values()), *filter(os.path.isabs, named)]
        return Answer(call.rows, outputs, call.offered, {path: size_of(path) for path in paths if os.path.exists(path)})

    def __repr__(self) -> str:
        return f"{len(self.calls)} calls of {type(self.tool).__name__}"


def size_of(path: str) -> int | None:
    return None if os.path.isdir(path) else os.path.getsize(path)
