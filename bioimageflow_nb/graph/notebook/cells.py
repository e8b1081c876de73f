"""One run of a notebook's cell: what each of its lines read, and what it left in variables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.graph.notebook.snapshots import Parts, is_same, item_of, tool_class_of
from bioimageflow_nb.graph.notebook.statements import Statement

if TYPE_CHECKING:
    from bioimageflow_nb.graph.node import Node


@dataclass(eq=False)
class Cell:
    """
    Attributes:
        id: The front end's. Where that sends none, the cell's text.
        rank: Its place in the order in which the cells were first run, which is all that is known of their places.
        time: Its place in the order of all runs.
        found: The variables as it found them.
        reads: Those of them that its lines have used.
        earlier: The `time` and the `reads` of the cell's run before this one.
        unnamed: What it has set before with no line that says so, as by `import *` or `%run`.
        undo: Takes back what it has added to workflows.
        is_over: Whether the cell has since been run again or deleted.
        last_line: The one at which it has failed.
        upper_half: A new cell that had just its first lines, and so may have been split off.
    """

    id: str
    has_id: bool
    count: int | None
    rank: float
    time: int
    names: dict[str, Any]
    found: dict[str, "Variable"] = field(default_factory=dict)
    reads: dict[str, "Read"] = field(default_factory=dict)
    earlier: tuple[int, dict[str, "Read"]] = field(default_factory=lambda: (0, {}))
    unnamed: set[str] = field(default_factory=set)
    lines: list["Line"] = field(default_factory=list)
    variables: dict[str, "Variable"] = field(default_factory=dict)
    nodes: list["Node"] = field(default_factory=list)
    undo: list[Callable[[], None]] = field(default_factory=list)
    is_over: bool = False
    has_failed: bool = False
    last_line: "Line | None" = None
    upper_half: "Cell | None" = None

    @cached_property
    def code(self) -> tuple[str, ...]:
        return tuple(line.statement.code for line in self.lines)

    def __str__(self) -> str:
        return f"cell [{self.count}]" if self.count else "an earlier cell"


@dataclass(eq=False)
class Variable:
    """What one cell left under a name.

    Attributes:
        lines: Those that set or changed it.
        replaced_by: Where cells have no ids, what a later one has set in its place.
    """

    name: str
    cell: Cell
    imprint: Any
    lines: list["Line"]
    replaced_by: "Variable | None" = None

    def __str__(self) -> str:
        return str(self.lines[-1]) if self.lines else f"the cell that sets `{self.name}`"


@dataclass(frozen=True)
class Read:
    """
    Attributes:
        rival: What another cell sets under that name, if Run All may well have given that.
    """

    variable: Variable
    rival: Variable | None = None


@dataclass(eq=False)
class Line:
    """
    Attributes:
        saw: The lines behind the tables that it computed, and behind the workflows that it nested.
    """

    cell: Cell
    statement: Statement
    number: int
    saw: dict["Line", None] = field(default_factory=dict)

    @cached_property
    def reads(self) -> dict[str, tuple[object, ...]]:
        """With what the notebook's functions read, that it calls. A tool's code reads nothing until a run."""
        reads, queue = dict(self.statement.reads), list(self.statement.reads)
        for name in queue:
            found = self.cell.found.get(name)
            lines = self.above(name) or (found.lines if found else [])
            if lines and not tool_class_of(self.cell.names.get(name)):
                queue += lines[-1].statement.reads_later - reads.keys()
                reads |= dict.fromkeys(lines[-1].statement.reads_later, ())
        return reads

    def above(self, name: str) -> list["Line"]:
        """The lines of its cell that have set or changed a variable before it."""
        lines = self.cell.lines[: self.number]
        return [line for line in lines if name in line.statement.sets or name in line.statement.changes]

    def inherits(self, name: str) -> bool:
        """Whether the value comes from another cell."""
        return not any(name in line.statement.sets for line in self.above(name))

    def sources(self, filled: str | None = None) -> Iterator["Line | tuple[Read, tuple[object, ...]]"]:
        """All that it depends on. A list that it merely adds to counts only for that list, named as `filled`."""
        for name, keys in self.reads.items():
            read = self.cell.reads.get(name) if self.inherits(name) else None
            is_container = read is not None and isinstance(read.variable.imprint, Parts)
            if name != filled and name in self.statement.only_fills and is_container:
                continue
            yield from self.above(name)
            if read:
                yield read, () if name == filled else keys

    def __str__(self) -> str:
        text = concealed(self.statement.text)
        return f"{self.cell} (`{text if len(text) <= 70 else text[:69] + '…'}`)"


def agree(old: Variable, new: Variable, keys: tuple[object, ...] = ()) -> bool:
    return is_same(item_of(old.imprint, keys), item_of(new.imprint, keys))
