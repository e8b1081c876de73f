"""The bar of a block-wise call that is made in a notebook, outside of any workflow."""

import time

from IPython.display import display

from bioimageflow_nb.widgets.base.model_view import Panel, discard
from bioimageflow_nb.widgets.base.viewer import live_bundle
from bioimageflow_nb.widgets.model.node_progress import NodeProgress
from bioimageflow_nb.widgets.model.workflow_model import REDRAW_SECONDS
from bioimageflow_nb.widgets.run.bars import bar_cells
from bioimageflow_nb.widgets.static.markup import tag


class BlockBar:
    """Shows while the call runs, and is gone when it ends. It has the methods of a tqdm bar."""

    def __init__(self, name: str, total: int, done: int) -> None:
        self._name, self._note = name, ""
        self._progress = NodeProgress("running", total, done, done_before=done, started=time.monotonic())
        self._panel = Panel()
        self._draw()
        self._output = display(live_bundle(self._panel), raw=True, display_id=True)

    def set_postfix_str(self, note: str, *, refresh: bool = False) -> None:
        self._note = note

    def update(self, count: int = 1) -> None:
        self._progress.done += count
        if time.monotonic() - self._progress.updated >= REDRAW_SECONDS:
            self._draw()

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)  # An output cannot be removed, only emptied.
        discard(self._panel)

    def _draw(self) -> None:
        self._progress.updated = time.monotonic()
        note = tag("td", self._note, class_="flow-muted") if self._note else ""
        self._panel.html = tag("table", tag("tr", tag("th", self._name), *bar_cells(self._progress, "block"), note))
