"""Show how far a run is: to the monitor of a workflow if there is one, otherwise as a bar."""

import sys
import time
from typing import Any

from bioimageflow_nb.core.views import view_for
from bioimageflow_nb.execution import current_monitor

_QUIET_SECONDS = 1.0


class Progress:
    """Counts finished blocks. A run that ends within a second draws nothing."""

    def __init__(self, name: str, total: int, done: int = 0) -> None:
        self._name = name
        self._total = total
        self._done = done
        self._note = ""
        self._monitor = current_monitor()
        self._started = time.monotonic()
        self._bar: Any = None
        if self._monitor is not None:
            self._monitor.report(name, done, total)

    def advance(self) -> None:
        self._done += 1
        if self._monitor is not None:
            self._monitor.report(self._name, self._done, self._total)
        elif self._bar is not None:
            self._bar.update()
        elif self._is_worth_a_bar():
            self._bar = self._open_bar()

    def show(self, done: int, note: str) -> None:
        """For a run that is polled, where a queue may keep the count still for long."""
        if self._monitor is not None:
            if (done, note) != (self._done, self._note):
                self._monitor.report(f"{self._name}, {note}", done, self._total)
        elif self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._done)
        self._done, self._note = done, note
        if self._monitor is None and self._bar is None and self._is_worth_a_bar():
            self._bar = self._open_bar()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _is_worth_a_bar(self) -> bool:
        return self._done < self._total and time.monotonic() - self._started >= _QUIET_SECONDS

    def _open_bar(self) -> Any:
        if _is_watched_in_a_notebook():
            return view_for("block bar")(self._name, self._total, self._done)
        from tqdm import tqdm

        # `disable=None` draws in a terminal, but not into a log file.
        return tqdm(desc=self._name, total=self._total, initial=self._done, unit="block", miniters=0, disable=None)


def _is_watched_in_a_notebook() -> bool:
    """Only an editor names the cell. A notebook run by a script gets no bar, so its outputs do not depend on timing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return "cellId" in (getattr(shell, "parent_header", None) or {}).get("metadata", {})
