"""Progress bars for a terminal."""

from typing import Any

from tqdm import tqdm

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.widgets.run.bars import step_text

_NAME = "{desc:<18} "
_AT_WORK = _NAME + "{bar:24} {n}/{total} [{elapsed}<{remaining}]{postfix}"
_ENDED = _NAME + "{bar:24} {n}/{total} [{elapsed}]{postfix}"
_NO_ROWS = _NAME + " " * 24 + " [{elapsed}]{postfix}"


class ProgressBars:
    """Draws a bar for each node. Pass one as `Workflow(on_progress=ProgressBars())`."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}
        self._failing: set[str] = set()

    def __call__(self, event: ProgressEvent | str) -> None:
        if isinstance(event, str):  # What `Workflow.subscribe` says besides.
            return
        name = event.node_name
        if event.status == "started" and name in self._failing:
            self._end(name, "failed")
        if name not in self._bars:
            self._bars[name] = tqdm(desc=name, initial=event.rows_done, bar_format=_NO_ROWS, miniters=0)
        bar = self._bars[name]
        if event.total_rows:
            bar.total, bar.bar_format = event.total_rows, _AT_WORK
        bar.update(max(0, event.rows_done - bar.n))
        if event.status == "row_progress":
            bar.set_postfix_str(step_text(event), refresh=False)
            bar.update(0)  # Draws, unless it just has.
        elif event.status != "started" and event.row_index is None:
            self._end(name, event.status)
        elif event.status == "failed":
            self._failing.add(name)

    def _end(self, name: str, status: str) -> None:
        bar = self._bars.pop(name)
        self._failing.discard(name)
        bar.bar_format = _ENDED if bar.total else _NO_ROWS
        bar.set_postfix_str(status, refresh=False)
        bar.close()

    def _close(self) -> None:
        """A run that stops at a failed row reports no end of that row's node."""
        for name in list(self._failing):
            self._end(name, "failed")
