"""What a task of a cluster does with rows. Every task imports this, so it imports little."""

import contextlib
import os
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

from bioimageflow_nb.core.arguments import Arguments, ExecutionContext
from bioimageflow_nb.core.monitor import report_step
from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.observing.keeping import Keeper, begin_generation
from bioimageflow_nb.core.outputs import OutputChecker, call_tool, per_row
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.task import Task
from bioimageflow_nb.store.checkpoints import Checkpoint
from bioimageflow_nb.store.stamps import Stamps, at_other_times, stamps_of, written_since


class RowCall(NamedTuple):
    """One call of a processing method.

    Attributes:
        offered: The output paths of each row.
        files: What it reads, with the stamps under which the kernel saw the content that the rows' keys stand for.
        known: The paths that need not be observed.
        texts: Those among its values, which may name files.
    """

    rows: list[int]
    arguments: list[Arguments]
    offered: list[dict[str, Any]]
    context: ExecutionContext | None
    checkpoint: Checkpoint | None
    files: Stamps
    known: list[str]
    texts: list[str]


class Answer(NamedTuple):
    """
    Attributes:
        sizes: Of the files that the call wrote, by which the kernel knows that it sees them whole.
        stamps: Of the files that it did not find as the kernel had seen them, from before it began.
        written: The files that were written to while it ran.
    """

    rows: list[int]
    outputs: list[list[list[Any]]]
    offered: list[dict[str, Any]]
    sizes: dict[str, int | None]
    stamps: Stamps
    written: set[str]
    reads: Reads


@dataclass(frozen=True)
class RowCalls:
    """The function that tasks map over the first row of each call."""

    tool: ProcessingTool
    keeper: Keeper
    generation: str
    calls: dict[int, RowCall]

    def __call__(self, first_row: int) -> Answer:
        call, check = self.calls[first_row], OutputChecker(type(self.tool))
        extras: dict[str, Any] = {"context": call.context} if call.context else {}
        if call.checkpoint:
            extras["task"] = Task(threading.Event(), report_step, call.checkpoint)
        stamps = stamps_of(call.files)
        begin_generation(self.generation)  # A Dask worker outlives a run.
        with call.checkpoint or contextlib.nullcontext(), self.keeper.calling(self.tool, call.known) as reads:
            reads.note_mentions(call.texts)
            returned = per_row(self.tool, call_tool(self.tool, call.arguments, extras), len(call.rows))
        outputs = [check(each, paths) for each, paths in zip(returned, call.offered, strict=True)]
        named = [value for row in outputs for values in row for value in values if type(value) is str]
        paths = [*(str(path) for each in call.offered for path in each.values()), *filter(os.path.isabs, named)]
        sizes = {path: size_of(path) for path in paths if os.path.exists(path)}
        unexpected = at_other_times(stamps, call.files)
        return Answer(call.rows, outputs, call.offered, sizes, unexpected, written_since(stamps), reads)

    def __repr__(self) -> str:
        return f"{len(self.calls)} calls of {type(self.tool).__name__}"


def size_of(path: str) -> int | None:
    return None if os.path.isdir(path) else os.path.getsize(path)
