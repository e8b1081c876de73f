"""The runs in progress in this process. They outlive a workflow whose cell is run again, and never repeat a row."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bioimageflow_nb.core import ProcessingTool
from bioimageflow_nb.engine.events import Listener, ProgressEvent
from bioimageflow_nb.engine.run import Run

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

_lock = threading.Lock()
_activities: list["Activity"] = []
_is_within_run = contextvars.ContextVar("is_within_run", default=False)


class Activity:
    """A run, and the workflows that show it.

    Attributes:
        workflow: The one that started it.
        latest: Of a run in the background, each node's last event, for a view that comes late.
    """

    run: Run

    def __init__(self, workflow: "Workflow", *, in_background: bool = False, is_stepped: bool = False) -> None:
        self.workflow = workflow
        self.latest: dict[str, ProgressEvent] = {}
        self._audience: tuple[Workflow, ...] = (workflow,)
        self._in_background = in_background
        self._is_stepped = is_stepped
        self._ahead: list[Activity] = []
        self._has_ended = threading.Event()

    def listeners(self) -> Iterator[Listener]:
        if self._in_background:
            yield self._remember
        for workflow in self._audience:
            yield from workflow._subscribers
        if self.workflow.on_progress:
            yield self.workflow.on_progress

    def enter(self, run: Run) -> None:
        self.run, self.workflow._failures = run, run.failures
        with _lock:
            # A run that a tool or a callback starts would wait for the run that waits for it.
            self._ahead = [] if _is_within_run.get() else [each for each in _activities if self._overlaps(each)]
            _activities.append(self)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Waits for the earlier runs that have rows in common with this one, which it then finds in the store."""
        token = None if self._is_stepped else _is_within_run.set(True)
        try:
            self._announce()
            while self._ahead and not self.run.cancel.is_set():
                if self._ahead[-1]._has_ended.wait(0.05):
                    self._ahead.pop()
            with self.run.open():
                yield
        finally:
            with _lock:
                _activities.remove(self)
            self._has_ended.set()
            if token:
                _is_within_run.reset(token)
            self._announce()

    def _overlaps(self, other: "Activity") -> bool:
        # One that goes step by step may be waiting for the very cell that starts this one.
        is_beside = other.workflow.storage_path == self.workflow.storage_path and not other._is_stepped
        return is_beside and not _row_recipes(self.run).isdisjoint(_row_recipes(other.run))

    def _remember(self, event: ProgressEvent) -> None:
        self.latest[event.node_name] = event

    def _announce(self) -> None:
        for workflow in self._audience:
            workflow._publish("runs changed")


def activities_of(workflow: "Workflow") -> list[Activity]:
    """Its own, and those of the workflows that it replaces. From now on, its views hear of these too."""
    with _lock:
        for activity in _activities:
            if workflow not in activity._audience and replaces(workflow, activity.workflow):
                activity._audience += (workflow,)
        return [activity for activity in _activities if workflow in activity._audience]


def replaces(new: "Workflow", old: "Workflow") -> bool:
    """It comes from a later run of the same cell. Where that cannot be known, its store and its name tell."""
    is_namesake = (new.storage_path, new.name) == (old.storage_path, old.name)
    if not (new._line and old._line):
        return False
    made, earlier = new._line.cell, old._line.cell
    if made.time <= earlier.time:
        return False
    is_same_line = made.id == earlier.id and new._line.statement.sets == old._line.statement.sets
    return is_same_line or (is_namesake and (earlier.is_over or not earlier.has_id))


def _row_recipes(run: Run) -> set[str]:
    return {recipe.id for recipe in run.recipes.values() if isinstance(recipe.node.tool, ProcessingTool)}
