"""One call of a processing method, in the kernel or in a task. Every task imports this, so it imports little."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bioimageflow_nb.core.arguments import Arguments, ExecutionContext
from bioimageflow_nb.core.columns import values_in
from bioimageflow_nb.core.monitor import Cancelled, report_step
from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.observing.folders import with_watched_paths
from bioimageflow_nb.core.observing.keeping import Keeper, begin_generation
from bioimageflow_nb.core.outputs import OutputChecker, call_tool, per_row
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.rows.task import RowTask
from bioimageflow_nb.store.running.checkpoints import Checkpoint
from bioimageflow_nb.store.stamps import Stamps, at_other_times, stamps_of, written_since


class RowCall(NamedTuple):
    """
    Attributes:
        offered: The output paths of each row.
        files: Its inputs from outside the workflow.
        known: The paths that need not be observed.
        texts: Those among its values, which may name files.
    """

    rows: list[int]
    arguments: list[Arguments]
    offered: list[dict[str, Any]]
    context: ExecutionContext | None
    checkpoint: Checkpoint | None
    takes_task: bool
    files: list[str]
    known: list[str]
    texts: list[str]


class Answer(NamedTuple):
    """
    Attributes:
        stamps: Of the call's files, from before it began.
        written: Those of them that were written to while it ran.
    """

    rows: list[int]
    outputs: list[Sequence[list[Any]]]
    offered: list[dict[str, Any]]
    stamps: Stamps
    written: set[str]
    reads: Reads


def perform(
    call: RowCall,
    tool: ProcessingTool,
    keeper: Keeper,
    check: OutputChecker,
    task: RowTask,
    on_error: Callable[[Reads], object] = bool,
) -> Answer:
    """`on_error` gets what a call that fails has read, before its checkpoint is left for the next try."""
    extras: dict[str, Any] = {"context": call.context} if call.context else {}
    if call.takes_task:
        extras["task"] = task
    stamps, reads = stamps_of(call.files), None
    with call.checkpoint or contextlib.nullcontext():
        try:
            with keeper.calling(tool, call.known) as reads:
                reads.note_mentions(call.texts)
                arguments = with_watched_paths(call.arguments, set(call.files), reads) if call.files else call.arguments
                if call.context and call.context.batch_arguments:
                    constants = with_watched_paths(call.context.batch_arguments, set(call.files), reads)
                    extras["context"] = replace(call.context, batch_arguments=constants)
                returned = call_tool(tool, arguments, extras)
            if task.gave_up:
                raise Cancelled
            rows = zip(per_row(tool, returned, len(call.rows)), call.offered, strict=True)
            outputs = [check(each, paths) for each, paths in rows]
        except BaseException:
            on_error(reads or Reads())
            raise
    return Answer(call.rows, outputs, call.offered, stamps, written_since(stamps), reads)


@dataclass(frozen=True)
class RowCalls:
    """The function that tasks map over the first row of each call.

    Attributes:
        as_keyed: The stamps under which the kernel saw the content that the rows' keys stand for. An answer keeps only
            the stamps that differ from these.
    """

    tool: ProcessingTool
    keeper: Keeper
    generation: str
    calls: dict[int, RowCall]
    as_keyed: Stamps

    def __call__(self, first_row: int) -> tuple[Answer, dict[str, int | None]]:
        """With the sizes of the files that it wrote, by which the kernel knows that it sees them whole."""
        begin_generation(self.generation)  # A Dask worker outlives a run.
        call = self.calls[first_row]
        task = RowTask(threading.Event(), report_step, call.checkpoint)
        answer = perform(call, self.tool, self.keeper, OutputChecker(type(self.tool)), task)
        named = [value for row in answer.outputs for values in values_in(row) for value in values if type(value) is str]
        paths = [*(str(path) for each in call.offered for path in each.values()), *filter(os.path.isabs, named)]
        answer = answer._replace(stamps=at_other_times(answer.stamps, self.as_keyed))
        return answer, {path: size_of(path) for path in paths if os.path.exists(path)}

    def __repr__(self) -> str:
        return f"{len(self.calls)} calls of {type(self.tool).__name__}"


def size_of(path: str) -> int | None:
    return None if os.path.isdir(path) else os.path.getsize(path)
