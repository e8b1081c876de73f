"""Which cell owns what in a workflow, and how that is taken back when the cell is run again or deleted."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bioimageflow_nb.graph.errors import GraphError
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import REMOVED, Node
from bioimageflow_nb.graph.notebook.cells import Cell, Line
from bioimageflow_nb.graph.notebook.refreshing import Standing
from bioimageflow_nb.graph.notebook.tracking import current_line, current_notebook

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph


@dataclass(eq=False)
class Edit:
    """What a cell has changed in a node, as by `update`, `disable` or `remove`.

    Attributes:
        holder: The node, or the outermost nested workflow around it.
        undone_by: The cell whose run has cost the node this change.
    """

    line: Line
    holder: Node
    undo: Callable[[], None]
    undone_by: Cell | None = None


class Takeover(NamedTuple):
    """A name has gone to a like line of another cell. Until its own cell runs again, that may be a copy or a move."""

    name: str
    loser: Line
    taker: Line


class Ledger:
    """
    Attributes:
        declared_by: The line of each input and output.
        former: Those of the workflows that its variable held before its cell was run again.
    """

    def __init__(self, graph: "Graph") -> None:
        self.graph = graph
        self.declared_by: dict[str, Line | None] = {}
        self.edits: list[Edit] = []
        self.takeovers: list[Takeover] = []
        self.former: list[Ledger] = []
        self._birth = line.cell.time if (line := current_line()) else 0
        self._vacant: dict[str | int, Node] = {}  # The withdrawn nodes whose place none has taken, by name or by id.
        self._complaint = ""

    def lines(self) -> list[Line]:
        """Those that have added to the workflow or changed it, in cells that are known by their ids."""
        made = (node._line for node in self.graph.nodes.values())
        lines = (*made, *self.declared_by.values(), *(edit.line for edit in self.edits))
        return [line for line in lines if line and line.cell.has_id]

    def edits_after(self, cell: Cell) -> list[Edit]:
        return [edit for edit in self.edits if edit.line.cell.rank > cell.rank]

    def add(self, node: Node, replaced: Node | None) -> None:
        if replaced:
            self._note_takeover(node.name, replaced._line, node._line)
            self.withdraw(replaced)
        self.graph._nodes[node.name] = node
        if node._is_named and (gone := self._vacant.get(node.name)):
            self.hand_over(gone, node)

    def declare(self, name: str, line: Line | None) -> None:
        self._note_takeover(name, self.declared_by.get(name), line)
        self.declared_by[name] = line
        if line:
            line.cell.undo.append(functools.partial(self._undeclare, name, line))

    def adopt(self, other: "Ledger") -> None:
        for node in other._vacant.values():
            node._owner = self.graph
        self._vacant = other._vacant | self._vacant
        self.edits, other.edits = [*self.edits, *other.edits], []

    def withdraw(self, node: Node) -> None:
        self._undo(node, self.edits)
        if not node._is_removed:
            self._vacant[_key(node)] = node
            self.graph._take_out(node)
            self.graph._edited()

    def hand_over(self, gone: Node, node: Node) -> None:
        """Make one node of the two, so that the nodes downstream and the user's variables all follow.

        A poor match is never a wrong result: each cell's variables are compared with what they held, afterwards.
        """
        is_newer = node._line and gone._line and node._line.cell.time > gone._line.cell.time
        if not (gone._is_removed and is_newer) or node._is_removed or reads(node, gone):
            return
        graph = self.graph
        names = {name for name, each in node._owner.nodes.items() if each._is_named} if node._owner._is_loose else None
        if names is not None and names.isdisjoint(graph.nodes):
            graph._adopt(node)
        if node._owner is graph and vars(self._vacant.get(_key(gone), node)) is vars(gone):
            del self._vacant[_key(gone)]
            twins = {*gone._twins, gone}
            node._twins = (*{*node._twins, node, *twins},)
            for twin in twins:
                twin.__dict__, twin.__class__ = node.__dict__, type(node)
            graph._schema_epoch = object()
            graph._edited()

    @contextmanager
    def editing(self, node: Node, undo: Callable[[], None]) -> Iterator[None]:
        holder, line = self._holder_of(node), current_line()
        yield
        if line and line.cell.has_id:
            self.edits.append(edit := Edit(line, holder, undo))
            line.cell.undo.append(lambda: holder._owner._ledger._take_back(edit))
        node._owner._schema_epoch = object()
        node._owner._edited()

    def make_way(self, node: Node) -> None:
        """Undo what later cells have changed in a node, before the running cell changes it."""
        if (line := current_line()) and (notebook := current_notebook()):
            if notebook.is_one_pass_since(self._birth):  # Then those that have run before it stand above it.
                for edit in self.edits_after(line.cell):
                    edit.line.cell.rank = line.cell.rank - 1 / (1 + edit.line.cell.time)
            self._undo(self._holder_of(node), self.edits_after(line.cell))

    def note_successor(self, new: "Ledger") -> None:
        if new is not self:
            new.former = [each for each in (*self.former, self) if each.lines()]

    def after_cell(self) -> None:
        """Keep the order that Run All would give, and tell the views if the cell has outdated something."""
        graph = self.graph
        graph._nodes = dict(sorted(graph._nodes.items(), key=lambda item: _rank(item[1]._line)))
        graph._outputs = dict(sorted(graph._outputs.items(), key=lambda item: _rank(self.declared_by.get(item[0]))))
        if graph._subscribers:
            earlier, self._complaint = self._complaint, ""
            try:
                Standing(graph).refuse()
            except GraphError as error:
                self._complaint = str(error)
            if self._complaint != earlier:
                graph._edited()

    def _holder_of(self, node: Node) -> Node:
        return self.graph.nodes.get(scope_of(node)[1].partition("/")[0], node)

    def _note_takeover(self, name: str, loser: Line | None, taker: Line | None) -> None:
        if loser and taker and loser.cell.has_id:
            self.takeovers.append(Takeover(name, loser, taker))

    def _undeclare(self, name: str, line: Line) -> None:
        if self.declared_by.get(name) is line:
            del self.declared_by[name]
            self.graph._inputs.pop(name, None)
            self.graph._outputs.pop(name, None)
            self.graph._edited()

    def _take_back(self, edit: Edit) -> None:
        if edit.undone_by is None:
            self._undo(edit.holder, self.edits[self.edits.index(edit) :])
        self.edits.remove(edit)
        self.graph._edited()

    def _undo(self, node: Node, edits: list[Edit]) -> None:
        notebook = current_notebook()
        for edit in reversed(edits):
            if edit.undone_by is None and vars(edit.holder) is vars(node):
                edit.undo()
                edit.undone_by = (notebook and notebook.running) or edit.line.cell
                self.graph._schema_epoch = object()


def may_take_over(line: Line | None, owner: Line | None, *, is_alike: bool = True) -> bool:
    """Whether a line that uses another cell's name is that cell's line: moved or, where cells have no ids, edited."""
    if not (line and owner) or line.cell is owner.cell:
        return False
    if not (line.cell.has_id or owner.cell.has_id):
        return line.statement.sets == owner.statement.sets
    return is_alike and line.statement.code == owner.statement.code


def advice_on_clash(line: Line | None, owner: Line | None) -> str:
    if line and owner and line.cell is not owner.cell:
        return f"Choose another name. Or have you moved the line here? Run {owner} without it, and then this cell."
    return "Choose another name."


def reads(node: Node, other: Node) -> bool:
    """Whether `other` is upstream of `node`, as in `image = Smooth()(image=image["image"])`."""
    seen, stack = set[int](), [node]
    while stack:
        inputs = {id(vars(each)): each for each in stack.pop()._inputs}
        stack += [inputs[key] for key in inputs.keys() - seen]
        seen |= inputs.keys()
    return id(vars(other)) in seen


def _key(node: Node) -> str | int:
    return node.name.removesuffix(REMOVED) if node._is_named else id(vars(node))


def _rank(line: Line | None) -> float:
    return line.cell.rank if line else 0
