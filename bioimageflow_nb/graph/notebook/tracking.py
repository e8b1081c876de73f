"""Follow the cells of an IPython shell as they are run, run again and deleted.

JupyterLab sends a cell's id with its code, and the ids of the cells deleted since the last run. IPython hands on the
first, and ipykernel keeps the request with the second. No front end says where a cell stands.
"""

import itertools
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.graph.notebook.cells import Cell, Line, Read, Variable, agree
from bioimageflow_nb.graph.notebook.snapshots import (
    Identity,
    Parts,
    counterparts,
    imprint,
    is_same,
    nodes_in,
    tool_class_of,
)
from bioimageflow_nb.graph.notebook.statements import statements_of

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph


def current_notebook() -> "Notebook | None":
    """None in a script, whose statements run only once."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_ipython and get_ipython()
    if shell and "_bioimageflow_notebook" not in vars(shell):
        shell._bioimageflow_notebook = Notebook(shell)
    return shell._bioimageflow_notebook if shell else None


def current_line() -> Line | None:
    """The line of a cell that this call comes from. None for a widget's button, and on another thread."""
    notebook = current_notebook()
    return notebook.line_at(traceback.walk_stack(sys._getframe())) if notebook else None


class Notebook:
    """
    Attributes:
        cells: The last run of each cell that has not been deleted.
        new_tools: For a tool's class, what its definition gave when it was run again.
        graphs: Those that cells have made.
    """

    def __init__(self, shell: Any) -> None:
        self.cells: dict[str, Cell] = {}
        self.running: Cell | None = None
        self.new_tools: weakref.WeakKeyDictionary[type, Any] = weakref.WeakKeyDictionary()
        self.graphs: weakref.WeakSet[Graph] = weakref.WeakSet()
        self.lock = threading.RLock()
        self._shell = shell
        self._clock = itertools.count(1)
        self._depth = 0
        self._before: dict[str, int] = {}
        self._latest: dict[str, Variable] = {}
        self._vacated: list[Variable] = []
        # Stands for the cells that ran before this library was imported.
        self._prelude = Cell("", not self._is_interactive(), None, 0, 0, shell.user_ns)
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)
        if result := shell.displayhook.exec_result:
            self._begin(result.info)

    def line_at(self, frames: Iterable[tuple[FrameType, int]]) -> Line | None:
        """The running cell's line among these frames, which go from the innermost out."""
        if (cell := self.running) is None:
            return None
        cell.count = cell.count or getattr(self._shell.displayhook.exec_result, "execution_count", None)
        numbers = [at for frame, at in frames if frame.f_code.co_name == "<module>" and frame.f_globals is cell.names]
        lines = [line for line in cell.lines if numbers and numbers[-1] in line.statement.lines]
        if len(lines) > 1:  # Statements that share a line cannot be told apart, so the last stands for all.
            for line in lines[:-1]:
                line.saw = lines[-1].saw
                line.saw[line] = None
        for line in cell.lines[: lines[-1].number + 1] if lines else ():
            self._note_reads(line)
        return lines[-1] if lines else None

    def now(self, variable: Variable) -> Variable | None:
        """What Run All would give the lines that read a variable. None if that is not certain."""
        while variable.replaced_by:
            variable = variable.replaced_by
        if not variable.cell.is_over:
            return variable
        cell = self.cells.get(variable.cell.id)
        if cell and (variable.name in cell.variables or cell.has_failed or cell is self.running):
            return cell.variables.get(variable.name)
        others = [each for each in self.setters(variable.name) if not _derives_from(each, variable.cell)]
        return others[0] if others and all(agree(others[0], each) for each in others) else None

    def setters(self, name: str) -> list[Variable]:
        found = (cell.variables.get(name) for cell in (self._prelude, *self.cells.values()))
        return [each for each in found if each and not each.replaced_by]

    def is_latest(self, variable: Variable) -> bool:
        """Whether Python's variable holds this now."""
        return self._latest.get(variable.name) is variable

    def is_one_pass_since(self, time: int) -> bool:
        """Whether no cell has failed or run twice since then, as in Run All."""
        cells = [cell for cell in self.cells.values() if cell.time >= time and not cell.has_failed]
        return self.running is not None and len(cells) == self.running.time - time + 1

    def catch_up(self) -> None:
        """Take in what the running cell has done so far."""
        if line := current_line():
            with self.lock:
                self._note_variables(line.cell, line.cell.lines[: line.number])

    def _is_interactive(self) -> bool:
        """nbconvert and its like take no input, and run each cell once."""
        return bool(self._request().get("content", {}).get("allow_stdin", True))

    def _request(self) -> dict[str, Any]:
        return getattr(self._shell, "parent_header", None) or {}

    def _begin(self, info: Any) -> None:
        self._depth += 1
        if self._depth > 1:  # A magic such as `%%capture` runs a cell within the cell.
            return
        with self.lock:
            time = next(self._clock)
            given = info.cell_id or (None if self._is_interactive() else f"run {time}")
            cell = Cell(given or info.raw_cell, bool(given), None, time, time, self._shell.user_ns, dict(self._latest))
            if earlier := self.cells.get(cell.id):
                cell.rank, cell.earlier = earlier.rank, (earlier.time, earlier.earlier[1] | earlier.reads)
                cell.unnamed = earlier.unnamed | {name for name, each in earlier.variables.items() if not each.lines}
            statements = statements_of(self._shell.transform_cell(info.raw_cell))
            cell.lines = [Line(cell, statement, number) for number, statement in enumerate(statements)]
            # Only ids, or `del image` would free nothing.
            self._before = {name: id(value) for name, value in cell.names.copy().items()}
            for name in {name for each in statements for name in (*each.reads, *each.reads_later)}:
                if name in cell.names and name not in self._latest:
                    unseen = Variable(name, self._prelude, imprint(cell.names[name]), [])
                    cell.found[name] = self._latest[name] = self._prelude.variables[name] = unseen
            for deleted in self._request().get("metadata", {}).get("deletedCells", ()):
                self._withdraw(deleted)
            if info.cell_id and not earlier:
                self._trace_descent(cell)
            self.running = cell
            self._withdraw(cell.id)
            self.cells[cell.id] = cell

    def _end(self, result: Any) -> None:
        if not self._depth:  # Nothing announces an empty cell.
            if not (result and not result.info.raw_cell.strip()):
                return
            self._begin(result.info)
        self._depth -= 1
        if self._depth or (cell := self.running) is None:
            return
        with self.lock:
            cell.count, done = result and result.execution_count, cell.lines
            if not (result and result.success):
                trace = getattr(result and result.error_in_exec, "__traceback__", None)
                failed = self.line_at(reversed(list(traceback.walk_tb(trace))))
                cell.has_failed, cell.last_line = True, failed
                done = done[: failed.number if failed else 0]
            for line in done:
                self._note_reads(line)
            self.running = None
            self._note_variables(cell, done)
            self._latest |= cell.variables
            self._before, cell.found = {}, {}
        for graph in list(self.graphs):
            graph._ledger.after_cell()

    def _trace_descent(self, cell: Cell) -> None:
        """JupyterLab gives merged cells a new id, and the upper half of a split one too, and reports neither."""
        rest, parts = cell.code, list[Cell]()
        others = sorted((each for each in self.cells.values() if each.code), key=lambda each: -len(each.code))
        while part := next(
            (each for each in others if each not in parts and each.code == rest[: len(each.code)]), None
        ):
            rest, parts = rest[len(part.code) :], [*parts, part]
        if len(parts) > 1 and not rest:
            cell.rank = parts[0].rank
            for part in parts:
                self._withdraw(part.id)
        for other in others:
            if 0 < len(cell.code) < len(other.code) and other.code[: len(cell.code)] == cell.code:
                other.upper_half = cell

    def _withdraw(self, id: str) -> None:
        if cell := self.cells.pop(id, None):
            cell.is_over = True
            while cell.undo:
                cell.undo.pop()()
            for node in cell.nodes:
                if node._line and node._line.cell is cell:
                    node._owner._ledger.withdraw(node)
            self._vacated += cell.variables.values()
            cell.nodes = []

    def _note_reads(self, line: Line) -> None:
        cell = line.cell
        for name in line.reads.keys() - cell.reads.keys():
            if name in cell.found and name in self._before and line.inherits(name):
                cell.reads[name] = Read(cell.found[name], self._rival(cell, cell.found[name]))

    def _rival(self, cell: Cell, found: Variable) -> Variable | None:
        """Python gives a cell what was set last, and Run All what is set above it."""
        time, earlier = cell.earlier[0], cell.earlier[1].get(found.name)
        is_own = _derives_from(found, cell)
        if earlier is None:
            above = [each for each in self.setters(found.name) if each.cell.rank < cell.rank]
            between = [each for each in above if found.cell.rank < each.cell.rank or self._builds_on(each, found)]
            expected = max(between, key=lambda each: each.cell.rank, default=None) if cell.has_id else None
        elif earlier.rival:
            has_answered = found.cell.time == cell.time - 1 and not is_own  # By running one of the two, then this.
            expected = None if has_answered else self.now(earlier.rival)
        else:
            expected = self.now(earlier.variable)
            if expected and expected.cell.time > time and not (is_own or self._builds_on(expected, found)):
                return None  # Both have run since, as in Run All.
        if found.cell.id == cell.id and (expected is None or expected.cell.id == cell.id):
            expected = next(iter(self.setters(found.name)), None)
        if expected is None or expected is found or expected.cell.id == cell.id:
            return None
        return expected if found.cell.id == cell.id or not agree(found, expected) else None

    def _builds_on(self, variable: Variable, other: Variable) -> bool:
        """Whether its cell reads the other and sets it again, and so stands below."""
        read = variable.cell.reads.get(variable.name)
        return read is not None and self.now(read.variable) is other

    def _note_variables(self, cell: Cell, done: list[Line]) -> None:
        names = cell.unnamed.union(*(line.statement.sets for line in done))
        hidden = self._shell.user_ns_hidden
        names |= {name for name, value in cell.names.copy().items() if self._before.get(name) != id(value)}
        changed = {name for line in done for name in line.statement.changes}
        for name in (names | cell.reads.keys()) & cell.names.keys() - hidden.keys():
            value = cell.names[name]
            lines = [line for line in done if name in line.statement.sets or name in line.statement.changes]
            held = imprint(value)
            if name not in names:
                before = cell.reads[name].variable.imprint
                # A workflow keeps track of its own changes.
                is_data = isinstance(held, Identity) and not isinstance(value, (ModuleType, *map(type, self.graphs)))
                if not (is_data and name in changed) and (not isinstance(before, Parts) or is_same(before, held)):
                    continue
                lines = lines or [line for line in done if name in line.reads]
            elif lines and lines[-1].statement.is_definition and not tool_class_of(value):
                statement = lines[-1].statement  # A function is the same if its code and its defaults are.
                held = (statement.code, [imprint(cell.names.get(each)) for each in statement.reads])
            variable = cell.variables.setdefault(name, Variable(name, cell, held, lines))
            variable.imprint, variable.lines = held, lines
            self._replace_unidentified(variable)
        self._vacated = [variable for variable in self._vacated if not self._hand_over(variable)]

    def _replace_unidentified(self, new: Variable) -> None:
        """A cell with no id may be an edit of any that set the same variable, so what that made is not certain."""
        old = self._latest.get(new.name)
        if old is None or old.cell.has_id or old.cell.is_over or old.replaced_by or new.name in new.cell.reads:
            return
        old.replaced_by = new
        self._note_new_tool(old, new)
        kept = [each.imprint for each in (new, *old.cell.variables.values()) if not each.replaced_by]
        held = {id(vars(node)) for each in kept for node in nodes_in(each)}
        for node in nodes_in(old.imprint):
            if node._line and node._line.cell is old.cell and id(vars(node)) not in held:
                node._owner._ledger.withdraw(node)

    def _hand_over(self, old: Variable) -> bool:
        """Let what a variable holds now take the place of what it held. False if no cell has set it again yet."""
        if (new := self.now(old)) is None:
            return not (nodes_in(old.imprint) or tool_class_of(old.imprint) or self._graph_in(old))
        self._note_new_tool(old, new)
        for gone, node in counterparts(old.imprint, new.imprint):
            gone._owner._ledger.hand_over(gone, node)
        if (former := self._graph_in(old)) and (latter := self._graph_in(new)):
            former._ledger.note_successor(latter._ledger)
        return True

    def _graph_in(self, variable: Variable) -> "Graph | None":
        is_object = isinstance(variable.imprint, Identity)
        return next((graph for graph in self.graphs if is_object and variable.imprint.get() is graph), None)

    def _note_new_tool(self, old: Variable, new: Variable) -> None:
        are_defined = all(each.lines and each.lines[-1].statement.is_definition for each in (old, new))
        tool = new.cell.names.get(new.name)
        if are_defined and tool_class_of(old.imprint) and tool_class_of(tool) is new.imprint is not old.imprint:
            self.new_tools[old.imprint] = tool


def _derives_from(variable: Variable, cell: Cell) -> bool:
    """Whether an earlier run of the cell had a hand in the value, as after `image = smooth(image)`."""
    while variable.cell.id != cell.id:
        if (read := variable.cell.reads.get(variable.name)) is None:
            return False
        variable = read.variable
    return True
