"""Start, follow and stop a run."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import ipywidgets

from bioimageflow_nb.widgets.base.model_view import ModelView, Panel, button, node_row, note
from bioimageflow_nb.widgets.model.node_progress import NodeProgress
from bioimageflow_nb.widgets.model.states import summary
from bioimageflow_nb.widgets.run.bars import bar_cells
from bioimageflow_nb.widgets.static.markup import Markup, join, table, tag

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class RunControls(ModelView):
    """A workflow's name and state, and its buttons."""

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-controls")
        model = self._model
        self._title, self._error = Panel(), Panel()
        self._run = button("Run", model.run, is_primary=True, icon="play", tooltip="Run all that is not cached")
        self._run_to = button(
            "Run to here", self._run_selected, icon="step-forward", tooltip="Run what the selected node needs"
        )
        self._cancel = button("Cancel", model.cancel, icon="stop", tooltip="Stop, and keep the finished rows")
        self._refresh = button("Refresh", model.refresh, icon="refresh", tooltip="Look for changed files and code")
        self._follow(ipywidgets.HBox([self._title, self._run, self._run_to, self._cancel, self._refresh]), self._error)

    def _run_selected(self) -> None:
        if self.selected:
            self._model.run(self.selected)

    def _draw(self) -> None:
        model = self._model
        self._title.html = join([tag("b", model.workflow.display_name), tag("span", self._activity(), role="status")])
        self._error.html = note(model.run_error)
        self._run.disabled = self._refresh.disabled = model.is_running
        self._run_to.disabled = model.is_running or model.node(self.selected) is None
        self._cancel.disabled = not model.is_running or model.is_cancelling

    def _activity(self) -> str:
        model = self._model
        if model.is_cancelling:
            return "Stopping after the rows in progress…"
        if model.is_running and model.is_inherited:
            return "A run from before this workflow was made again is still going."
        if model.is_running and model.blocks_kernel:
            return "Running in a cell. Interrupt the kernel to stop."
        if model.is_planning and not model.is_running:
            return "Planning…"
        return "It cannot be planned." if model.plan_error else summary(model.states())


class ProgressView(ModelView):
    """A bar for each node, the rows that failed, what was printed, and the log. It follows every run.

    Args:
        workflow: The workflow to follow.
        controls: Whether to show Run, Run to here, Cancel and Refresh.
    """

    def __init__(self, workflow: "Workflow", *, controls: bool = True) -> None:
        super().__init__(workflow, "flow-progress")
        self._bars, self._troubles, self._log = Panel(on_pick=self._model.pick), Panel(), Panel()
        self._printed = Panel()
        buttons = [RunControls(workflow)] if controls else []
        self._follow(*buttons, self._bars, self._troubles, self._printed, self._log)

    def _draw(self) -> None:
        model = self._model
        rows = [node_row(model, name, *bar_cells(progress)) for name, progress in model.progress.items()]
        self._bars.html = tag("table", tag("tbody", *rows)) if rows else note("The next run shows here.", "hint")
        failures = (line for name, each in model.progress.items() for line in _failures(model.titles[name], each))
        warnings = (note(model.titles.within(text), "warning") for text in model.warnings)
        self._troubles.html = join([*warnings, *failures])
        printed = model.transcript and model.transcript.printed
        heading = tag("summary", "What the tools printed")
        self._printed.html = tag("details", heading, tag("pre", printed), class_="flow-log", open="") if printed else ""
        lines = "\n".join(f"{time.strftime('%H:%M:%S', time.localtime(when))}  {text}" for when, text in model.log)
        self._log.html = tag("details", tag("summary", "Log"), tag("pre", lines), class_="flow-log") if lines else ""

    def _still(self) -> Markup:
        titles, at_rest = self._model.titles, {"running": "unfinished", "queued": "not run"}
        rows = [
            (titles[name], at_rest.get(progress.status, progress.status), f"{progress.done:,} / {progress.total:,}")
            for name, progress in self._model.progress.items()
        ]
        return join([table(("node", "status", "rows"), rows), Markup(self._troubles.html)])


def _failures(name: str, progress: NodeProgress) -> Iterator[Markup]:
    for row, message, traceback in progress.failures:
        title = tag("summary", tag("b", name if row is None else f"{name} · {row}"), " ", message)
        yield tag("details", title, tag("pre", traceback), class_="flow-error")
    if progress.failed > len(progress.failures):
        yield note(f"{progress.failed - len(progress.failures):,} more rows of {name} failed: see wf.failures.", "hint")
