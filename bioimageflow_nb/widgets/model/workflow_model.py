"""The live state that all views of one workflow share: its plan, its run and the selected node.

Its subscription only notes that something happened, so views cost a run next to nothing. One background thread
plans, and another adds up the events and redraws the views, one to five times a second. Both end when idle.
"""

import dataclasses
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar

from bioimageflow_nb.engine.errors import WorkflowCancelledError
from bioimageflow_nb.engine.events import ProgressEvent, describe
from bioimageflow_nb.engine.handle import RunHandle
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.graph import News
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.graph.wiring import wiring_of
from bioimageflow_nb.widgets.model.debouncer import Debouncer
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.model.node_progress import Failure, NodeProgress
from bioimageflow_nb.widgets.model.states import NodeState, describe_error, is_table_step, plan_states
from bioimageflow_nb.widgets.model.transcript import Transcript
from bioimageflow_nb.widgets.static.titles import Titles
from bioimageflow_nb.workflow.inspection import RunView, last_failures, node_named, runs_of

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

REDRAW_SECONDS = 0.2
_LOG_LINES = 200
_STATUS_IN_RUN = {"running": "running", "completed": "cached", "cached": "cached", "failed": "failed"}


class WorkflowModel:
    """Listens to a workflow for as long as a view is subscribed.

    Attributes:
        lock: Held while the state changes and while views draw it.
        selected: A scoped name, such as `outer/inner`.
        unfolded: The scoped names of the nested workflows whose nodes show.
        progress: Of the nodes of the present run, or of the last.
        log: When something happened, and what.
        notices: What the tools warned of in the last run.
        transcript: What the last run printed and warned, if a view began it.
        titles: What the views call the nodes.
        plan_error: What `plan` raised.
        run_error: What kept a run that a view started from starting or ending, if no node reported it.
        blocks_kernel: Whether the present run holds the kernel's main thread, so that no click can arrive.
        edits: How often the workflow has been edited.
        plans: How often it has been planned.
        starts: How many runs have begun.
    """

    _models: ClassVar[weakref.WeakValueDictionary[int, "WorkflowModel"]] = weakref.WeakValueDictionary()

    def __init__(self, workflow: "Workflow") -> None:
        self.workflow = workflow
        self.lock = threading.RLock()
        self.selected: str | None = None
        self.unfolded: frozenset[str] = frozenset()
        self.progress: dict[str, NodeProgress] = {}
        self.log: deque[tuple[float, str]] = deque(maxlen=_LOG_LINES)
        self.notices: list[str] = []
        self.transcript: Transcript | None = None
        self.titles = Titles()
        self.plan_error = self.run_error = ""
        self.blocks_kernel = False
        self.edits = self.plans = self.starts = 0
        self._views: list[Callable[[], None]] = []
        self._inbox: deque[ProgressEvent | frozenset[RunView]] = deque()
        self._last_rows: dict[str, ProgressEvent] = {}
        self._with_steps: set[str] = set()
        self._runs: frozenset[RunView] = frozenset()
        self._run_tables: dict[str, Result] = {}
        self._planned: dict[str, NodeState] = {}
        # How often the plan has been outdated, and how many of those times the one at hand takes in.
        self._changes = self._planned_changes = 0
        self._edits_before_run = 0
        self._is_refreshed = False
        self._planner = Debouncer(self._plan, delay=0.02)
        self._painter = Debouncer(self.redraw, delay=REDRAW_SECONDS)

    @classmethod
    def of(cls, workflow: "Workflow") -> "WorkflowModel":
        return cls._models.get(id(workflow)) or cls._models.setdefault(id(workflow), cls(workflow))

    def subscribe(self, draw: Callable[[], None]) -> None:
        with self.lock:
            if not self._views:
                self._attach()
            self._views.append(draw)
            self._read_inbox()
            self.titles = Titles.of(self.workflow)
            draw()

    def unsubscribe(self, draw: Callable[[], None]) -> None:
        with self.lock:
            if draw in self._views:
                self._views.remove(draw)
                if not self._views:
                    self._detach()

    @property
    def is_running(self) -> bool:
        return bool(self._runs)

    @property
    def is_cancelling(self) -> bool:
        return self.is_running and all(run.is_cancelling for run in self._runs)

    @property
    def is_inherited(self) -> bool:
        """Whether a run is going that began before the workflow was made again."""
        return any(run.started_by is not self.workflow for run in runs_of(self.workflow))

    @property
    def is_planning(self) -> bool:
        return self._planned_changes != self._changes

    @property
    def warnings(self) -> list[str]:
        """Of the last run. At its end a run warns of its notices and its failed rows, which are shown anyway."""
        heard = self.transcript.warnings if self.transcript else []
        return list(dict.fromkeys([*self.notices, *(text for text in heard if "see wf.failures" not in text)]))

    def states(self) -> dict[str, NodeState]:
        """The plan, with what a run has done since laid over it."""
        return {name: self.state(name) for name in tuple(self.workflow.nodes)}

    def shown(self) -> list[str]:
        """The scoped name of each node that is not folded away."""
        return list(wiring_of(self.workflow, self.unfolded) if self.unfolded else self.workflow.nodes)

    def node(self, name: str | None) -> Node | None:
        try:
            return None if name is None else node_named(self.workflow, name)
        except KeyError:
            return None

    def result_of_last_run(self, name: str) -> Result | None:
        """Of a table tool, unless the workflow has been edited since. The store lacks one that has holes."""
        with self.lock:
            self._read_inbox()
            return self._run_tables.get(name) if self.edits == self._edits_before_run else None

    def select(self, name: str | None) -> None:
        """Selecting a node within nested workflows unfolds them."""
        if name is not None:
            node_named(self.workflow, name)
            self.unfolded |= {name[:end] for end, letter in enumerate(name) if letter == "/"}
        self.selected = name
        self.redraw()

    def pick(self, name: str) -> None:
        """Select what was clicked. A run also has steps that are no node, such as the table of the outputs."""
        self.select(name if self.node(name) else None)

    def unfold(self, names: Iterable[str]) -> None:
        self.unfolded = frozenset([names] if isinstance(names, str) else names)
        self.redraw()

    def run(self, *targets: str) -> None:
        """Start a run in the background. A row that fails does not stop the others."""
        if runs_of(self.workflow):
            return
        self.run_error = ""
        try:
            with Transcript(lambda: self._painter.request(can_wait=True)).listening():
                handle = self.workflow.start(*targets, inputs=shown_inputs(self.workflow), on_error="continue")
            handle.add_done_callback(self._on_result)
        except Exception as error:
            self.run_error = describe_error(error)
        self.redraw()

    def cancel(self) -> None:
        self.workflow.cancel()
        self.redraw()

    def refresh(self) -> None:
        """The user may have mended whatever made a row fail, so the plan now counts for more than the last run."""
        self._is_refreshed = True
        self.workflow._publish("edited")

    def replan(self) -> None:
        """Look at the files and the tools' code again."""
        self._changes += 1
        self._planner.request()
        self._painter.request()

    def wait_for_plan(self, timeout: float) -> bool:
        return self._planner.idle.wait(timeout)

    def redraw(self) -> None:
        with self.lock:
            self._read_inbox()
            self.titles = Titles.of(self.workflow)
            for draw in tuple(self._views):
                # One view may have closed another.
                if draw in self._views:
                    draw()

    def _attach(self) -> None:
        self._unsubscribe = self.workflow.subscribe(self._on_news)
        runs = runs_of(self.workflow)
        for row in () if runs else last_failures(self.workflow):
            progress = self.progress.setdefault(row.node, NodeProgress("failed"))
            progress.fail(Failure(row.row, row.summary, row.traceback))
        self._inbox.append(runs)
        self._inbox.extend(event for run in runs for event in run.latest_events)
        if self.is_inherited:
            self._edits_before_run = -1
        self.replan()

    def _detach(self) -> None:
        self._unsubscribe()
        self._models.pop(id(self.workflow), None)

    def _on_news(self, news: News) -> None:
        if isinstance(news, ProgressEvent):
            self._on_event(news)
        elif news == "edited":
            self._on_edit()
        else:
            self._on_run()

    def _on_edit(self) -> None:
        self.edits += 1
        self.run_error = ""
        self.replan()

    def _on_event(self, event: ProgressEvent) -> None:
        """Runs for each row. Where rows report nothing but their end, only the last one's event is kept."""
        name = event.node_name
        if event.status == "row_complete" and name not in self._with_steps:
            self._last_rows[name] = event
            if not self._painter.is_wanted:
                self._painter.request(can_wait=True)
            return
        if event.status == "row_progress" and event.row_index is not None:
            self._with_steps.add(name)
        if last := self._last_rows.pop(name, None):
            self._inbox.append(last)
        self._inbox.append(event)
        self._painter.request(can_wait=event.status in ("row_complete", "row_progress"))

    def _on_run(self) -> None:
        runs = runs_of(self.workflow)
        self._last_rows = {}
        self._inbox.append(runs)
        if runs:
            self._edits_before_run, self.run_error = self.edits, ""
            self.transcript, self._is_refreshed = Transcript.current(), False
            self.blocks_kernel = threading.current_thread() is threading.main_thread()
            self._painter.request()
        else:
            self.replan()

    def _on_result(self, handle: RunHandle) -> None:
        try:
            handle.result()
        except WorkflowCancelledError:
            pass
        except BaseException as error:
            with self.lock:
                self._read_inbox()
                if not any(progress.failures for progress in self.progress.values()):
                    self.run_error = describe_error(error)
            self._painter.request()

    def _plan(self) -> None:
        changes = self._changes
        planned = plan_states(self.workflow) if self._views else ({}, "")
        with self.lock:
            (self._planned, self.plan_error), self._planned_changes = planned, changes
            self.plans += 1
            self.redraw()

    def _read_inbox(self) -> None:
        for _ in range(len(self._inbox)):
            news = self._inbox.popleft()
            if isinstance(news, frozenset):
                self._follow(news)
                continue
            progress = self.progress.get(news.node_name) or self.progress.setdefault(news.node_name, NodeProgress())
            progress.add(news)
            if news.status not in ("row_progress", "row_complete"):
                self.log.append((news.timestamp, describe(news)))
        for name, event in self._last_rows.copy().items():
            if name in self.progress:
                self.progress[name].count(event)

    def _follow(self, runs: frozenset[RunView]) -> None:
        if runs and not self._runs:
            self.progress, self.notices, self._run_tables = {}, [], {}
        for run in runs - self._runs:
            self.starts += 1
            self.progress |= {name: NodeProgress() for name in run.node_names}
        for run in self._runs - runs:
            results = run.results
            self.notices += [f"{name}: {text}" for name, each in results.items() for text in each.notices]
            self._run_tables |= {name: each for name, each in results.items() if is_table_step(self.node(name))}
        for progress in () if runs else self.progress.values():
            if progress.status == "running":
                progress.end("failed" if progress.failures else "cancelled")
            elif progress.status == "queued":
                progress.end("not run")
        self._runs = runs

    def _folded(self, name: str) -> NodeState:
        """A nested workflow is one card, which shows when any of its nodes runs or has failed."""
        inside = {each: self.state(each) for each in self.progress if each.startswith(f"{name}/")}
        for status in ("running", "failed"):
            for each, state in inside.items():
                if state.status == status:
                    return dataclasses.replace(state, reason=f"{each}: {state.reason}" if state.reason else each)
        is_done = self.is_running and inside and all(state.status == "cached" for state in inside.values())
        return NodeState("cached") if is_done else self._planned.get(name, NodeState())

    def state(self, name: str) -> NodeState:
        if isinstance(self.node(name), WorkflowNode):
            return self._folded(name)
        planned, progress = self._planned.get(name, NodeState()), self.progress.get(name)
        status = _STATUS_IN_RUN.get(progress.status) if progress else None
        if not (progress and status):
            return planned
        if status == "failed" and self._is_refreshed:
            may_fail = planned.status != "cached" and planned.rows_to_run != 0
            reason = "; ".join(filter(None, [planned.reason, "failed in the last run" if may_fail else ""]))
            return dataclasses.replace(planned, reason=reason)
        # An edit that left the finished rows cached did not reach the node, so it has not mended the failed ones.
        still_fails = status == "failed" and planned.rows_to_run and 0 < progress.done == planned.rows_cached
        if self.edits != self._edits_before_run and not (status == "running" or still_fails):
            return planned
        is_outdated = self.is_running or self.is_planning
        if status == "failed" and (is_outdated or planned.status != "cached"):
            reason = progress.failures[0].message if progress.failures else planned.reason
            return dataclasses.replace(planned, status=status, reason=reason, is_cause=True)
        return NodeState(status, "", progress.total or planned.rows_total, progress.done) if is_outdated else planned
