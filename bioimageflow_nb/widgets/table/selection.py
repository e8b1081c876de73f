"""The table that linked views share, the rows that are chosen in it, and the one that is being looked at."""

import threading
from collections.abc import Callable
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.tables.columns import FilterRows
from bioimageflow_nb.widgets.image.columns import Images, place_of, stored_table
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.model.states import NotStoredError
from bioimageflow_nb.widgets.model.watch import MADE_AGAIN, Watch
from bioimageflow_nb.widgets.static.value_text import node_expression
from bioimageflow_nb.widgets.table.row_images import Channels, RowImages
from bioimageflow_nb.workflow.inspection import runs_of, stored_result

type Change = Literal["table", "notice", "chosen", "current"]
type Gate = dict[str, Any]
"""The arguments of one `FilterRows`."""


@runtime_checkable
class Linked(Protocol):
    selection: "Selection"


type Rows = pd.DataFrame | Node | Linked


class Selection:
    """What the views of one table have in common. Each has it as `view.selection`.

    Rows are chosen by the very conditions that `line` spells out, so the two cannot disagree. The table of a node is
    read again after each run, and the conditions then choose among its new rows.

    Attributes:
        table: All rows.
        gates: The arguments of each `FilterRows` that the chosen rows pass.
        chosen: Whether each row is chosen, or None while nothing is.
        current: The position in `table` of the row that is being looked at.
        notice: Why the table is not the node's whole and present result.
    """

    def __init__(self, table: pd.DataFrame | Node, image: Channels = None, labels: Images = None) -> None:
        self.node = table if isinstance(table, Node) else None
        self.lock = threading.RLock()
        self.gates: tuple[Gate, ...] = ()
        self.chosen: Array | None = None
        self.current: int | None = None
        self.notice = ""
        self._shown = image, labels
        self._listeners: list[Callable[[Change], None]] = []
        self._watch: Watch | None = None
        self._stamp: object = None
        self._is_outdated = False
        self._reading = threading.RLock()
        if isinstance(table, Node):
            self._read(table)
        else:
            self._take(table.copy(deep=False))

    @classmethod
    def of(cls, table: Rows, image: Channels, labels: Images, view: object) -> "Selection":
        """That of another view, or a new one."""
        if isinstance(table, pd.DataFrame | Node):
            return cls(table, image, labels)
        if not isinstance(table, Linked):
            name, got = type(view).__name__, type(table).__name__
            raise TypeError(f"{name} takes a DataFrame, a node, or a view of a table to link to; got {got}.")
        if image is not None or labels is not None:
            raise TypeError("Linked views show the same images. Give image= and labels= to the first of them.")
        table.selection.catch_up()
        return table.selection

    @property
    def rows(self) -> pd.DataFrame:
        """The chosen rows. While nothing is chosen there are none."""
        self._require_current()
        with self.lock:
            return self.table.iloc[:0] if self.chosen is None else self.table[self.chosen]

    @property
    def line(self) -> str:
        """Python for a step that keeps exactly the chosen rows. A view of a DataFrame writes `node` for its node."""
        line = node_expression(self.node) if self.node and self.gates else "node"
        for gate in self.gates:
            line = f"FilterRows()({line}, {', '.join(f'{name}={value!r}' for name, value in gate.items())})"
        return line if self.gates else ""

    def choose(self, *gates: Gate) -> None:
        """Choose the rows that pass `FilterRows` with each of these sets of arguments. With none, choose nothing."""
        with self.lock:
            self.chosen, self.gates, self.current = self._passing(gates), gates, None
            self._tell("chosen")

    def look_at(self, row: int | None) -> None:
        """Do what a click does, on the row at this position in `table`."""
        with self.lock:
            row = None if row is None else range(len(self.table))[row]
            if row != self.current:
                self.current = row
                self._tell("current")

    def subscribe(self, listener: Callable[[Change], None]) -> None:
        with self.lock:
            if self.node and not self._listeners:
                self._watch = Watch(self._workflow, self.catch_up)
            self._listeners.append(listener)

    def unsubscribe(self, listener: Callable[[Change], None]) -> None:
        with self.lock:
            if listener in self._listeners:
                self._listeners.remove(listener)
                if self._watch and not self._listeners:
                    self._watch.close()

    def catch_up(self) -> None:
        """Read the node's table again if an edit or a run may have changed it. A view does so by itself, soon."""
        with self._reading:
            if not (self.node and (watch := self._watch) and watch.has_news):
                return None
            if watch.is_replaced:
                self._is_outdated = True
                return self._say(f"These rows are {MADE_AGAIN}")
            if runs_of(self._workflow):
                return self._say("A run is going. These rows are brought up to date when it ends.")
            watch.has_news = False
            try:
                self._read(self.node)
            except Exception as error:  # Whatever keeps the workflow from being planned.
                self._is_outdated = True
                self._say(f"These rows are out of date. {error}")

    def _require_current(self) -> None:
        """Catch up, or raise. The page marks rows that are out of date, but code that gets them would not know."""
        self.catch_up()
        with self.lock:
            if self._is_outdated:
                raise NotStoredError(self.notice)

    def __repr__(self) -> str:
        return f"Selection({0 if self.chosen is None else self.chosen.sum():,} of {len(self.table):,} rows)"

    def _read(self, node: Node) -> None:
        self._workflow, name = place_of(node)
        result = stored_result(self._workflow, name, shown_inputs(self._workflow))
        if result is None or not (result.is_complete or result.table.index):
            self._take(stored_table(node)[0])  # Raises, with advice, unless a run has just ended.
            return
        if (stamp := (result.key, result.table.description)) != self._stamp:
            self._take(result.table.to_frame())
        self._stamp, self._is_outdated = stamp, False
        self._say("" if result.is_complete else "Rows that failed or have yet to run are missing.")

    def _take(self, table: pd.DataFrame) -> None:
        images = RowImages(table, self.node, *self._shown)
        with self.lock:
            self.table, self.images, self.current = table, images, None
            try:
                self.chosen = self._passing(self.gates)
            except (ValueError, TypeError):  # The table no longer has such a column.
                self.chosen, self.gates = None, ()
            self._tell("table")

    def _passing(self, gates: tuple[Gate, ...]) -> Array | None:
        return np.logical_and.reduce([FilterRows().passing(self.table, **gate) for gate in gates]) if gates else None

    def _say(self, notice: str) -> None:
        with self.lock:
            if notice != self.notice:
                self.notice = notice
                self._tell("notice")

    def _tell(self, change: Change) -> None:
        for listener in tuple(self._listeners):
            listener(change)
