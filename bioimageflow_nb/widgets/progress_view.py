"""Start, follow and stop a run."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import ipywidgets

from bioimageflow_nb.widgets.bars import bar_cells
from bioimageflow_nb.widgets.board_view import BoardView, Panel, node_row, note
from bioimageflow_nb.widgets.markup import NO_MATH, Markup, join, table, tag
from bioimageflow_nb.widgets.states import summary
from bioimageflow_nb.widgets.tally import Tally

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class RunControls(BoardView):
    """A workflow's name and state, and its buttons."""

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-controls")
        board = self._board
        self._title, self._error = Panel(), Panel()
        self._run = _button("Run", "play", "Run all that is not cached", board.run)
        self._run.add_class("flow-primary")
        self._run_to = _button("Run to here", "step-forward", "Run what the selected node needs", self._run_selected)
        self._cancel = _button("Cancel", "stop", "Stop, and keep the finished rows", board.cancel)
        self._refresh = _button("Refresh", "refresh", "Look for changed files and code", board.replan)
        self._follow(ipywidgets.HBox([self._title, self._run, self._run_to, self._cancel, self._refresh]), self._error)

    def _run_selected(self) -> None:
        if self.selected:
            self._board.run(self.selected)

    def _draw(self) -> None:
        board = self._board
        self._title.html = join([tag("b", board.workflow.display_name), tag("span", self._activity(), role="status")])
        self._error.html = note(board.run_error)
        self._run.disabled = self._refresh.disabled = board.is_running
        self._run_to.disabled = board.is_running or board.node(self.selected) is None
        self._cancel.disabled = not board.is_running or board.is_cancelling

    def _activity(self) -> str:
        board = self._board
        if board.is_cancelling:
            return "Stopping after the rows in progress…"
        if board.is_running and board.is_inherited:
            return "A run from before this workflow was made again is still going."
        if board.is_running and board.blocks_kernel:
            return "Running in a cell. Interrupt the kernel to stop."
        if board.is_planning and not board.is_running:
            return "Planning…"
        return "It cannot be planned." if board.plan_error else summary(board.states())


class ProgressView(BoardView):
    """A bar for each node, the rows that failed, and the log. It follows every run, wherever that was started.

    Args:
        workflow: The workflow to follow.
        controls: Whether to show Run, Run to here, Cancel and Refresh.
    """

    def __init__(self, workflow: "Workflow", *, controls: bool = True) -> None:
        super().__init__(workflow, "flow-progress")
        self._bars, self._troubles, self._log = Panel(on_pick=self._board.pick), Panel(), Panel()
        self._follow(*([RunControls(workflow)] if controls else []), self._bars, self._troubles, self._log)

    def _draw(self) -> None:
        board = self._board
        rows = [node_row(name, self.selected, *bar_cells(tally)) for name, tally in board.tallies.items()]
        self._bars.html = tag("table", tag("tbody", *rows)) if rows else note("The next run shows here.", "hint")
        failures = (line for name, tally in board.tallies.items() for line in _failures(name, tally))
        self._troubles.html = join([*(note(notice, "warning") for notice in board.notices), *failures])
        lines = "\n".join(f"{time.strftime('%H:%M:%S', time.localtime(when))}  {text}" for when, text in board.log)
        self._log.html = tag("details", tag("summary", "Log"), tag("pre", lines), class_="flow-log") if lines else ""

    def _still(self) -> Markup:
        rows = [
            (name, tally.status, f"{tally.done:,} / {tally.total:,}") for name, tally in self._board.tallies.items()
        ]
        return tag("div", table(("node", "status", "rows"), rows), class_=NO_MATH)


def _button(label: str, icon: str, tooltip: str, action: Callable[[], None]) -> ipywidgets.Button:
    button = ipywidgets.Button(description=label, icon=icon, tooltip=tooltip)
    button.on_click(lambda _: action())
    return button


def _failures(name: str, tally: Tally) -> Iterator[Markup]:
    for row, message, traceback in tally.failures:
        title = tag("summary", tag("b", name if row is None else f"{name} · {row}"), " ", message)
        yield tag("details", title, tag("pre", traceback), class_="flow-error")
    if tally.failed > len(tally.failures):
        yield note(f"{tally.failed - len(tally.failures):,} more rows of {name} failed: see wf.failures.", "hint")
