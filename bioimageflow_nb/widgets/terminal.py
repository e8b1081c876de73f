"""Progress bars for a terminal."""

from typing import Any

from tqdm import tqdm

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.widgets.bars import step_text


class ProgressBars:
    """Draws a bar for each node. Pass one as `Workflow(on_progress=ProgressBars())`."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}

    def __call__(self, event: ProgressEvent) -> None:
        if event.node_name not in self._bars:
            layout = "{desc:<18} {bar:24} {n_fmt}/{total_fmt} [{elapsed}<{remaining}]{postfix}"
            self._bars[event.node_name] = tqdm(
                desc=event.node_name,
                total=event.total_rows or 1,
                initial=event.rows_done,
                bar_format=layout,
                miniters=0,
            )
        bar = self._bars[event.node_name]
        bar.total = event.total_rows or bar.total
        bar.update(max(0, event.rows_done - bar.n))
        if event.status == "row_progress":
            bar.set_postfix_str(step_text(event), refresh=False)
            bar.update(0)  # Draws, unless it just has.
        elif event.status != "started" and event.row_index is None:
            bar.set_postfix_str(event.status, refresh=False)
            self._bars.pop(event.node_name).close()
