"""Whether what a line made is still what Restart and Run All would make and, if not, which cell to run."""

from collections.abc import Iterator
from dataclasses import dataclass

from bioimageflow_nb.graph.notebook.cells import Cell, Line, Read, Variable, agree
from bioimageflow_nb.graph.notebook.snapshots import Parts, item_of, nodes_in, tool_class_of
from bioimageflow_nb.graph.notebook.tracking import Notebook

_NO_IDS = (
    " This front end does not say which cell is running, so a variable that is set again may be an edit. "
    "If both are meant, give each a name of its own."
)

type _Question = tuple[Line, str | None, bool]
"""A line, the variable that it is asked about, and whether that is a tool."""


@dataclass(frozen=True)
class Reason:
    """
    Attributes:
        cause: The cell whose run has outdated the line.
    """

    text: str
    cause: Cell | None = None


class Review:
    """Of the notebook as it is at one moment."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._verdicts: dict[_Question, Reason | None] = {}

    def of_line(self, line: Line | None) -> Reason | None:
        """The reason that lies furthest upstream, so that the user runs each cell once."""
        return self._verdict((line, None, False)) if line else None

    def of_nodes_read_by(self, line: Line) -> Reason | None:
        """For a line that is running: whether its variables hold the nodes that Run All would give it."""
        for source in line.sources():
            if not isinstance(source, Line) and nodes_in(item_of(source[0].variable.imprint, source[1])):
                for step in self._of_read(line, *source, is_tool=False):
                    if reason := step if isinstance(step, Reason) else self._verdict(step):
                        return reason
        return None

    def _verdict(self, first: _Question) -> Reason | None:
        # No recursion: a chain may be longer than Python's stack.
        stack = [] if first in self._verdicts else [(first, self._judge(*first))]
        self._verdicts.setdefault(first, None)
        while stack:
            question, steps = stack[-1]
            step = next(steps, None)
            if step is None or isinstance(step, Reason):
                self._verdicts[question] = step
                stack.pop()
            elif step not in self._verdicts:
                self._verdicts[step] = None
                stack.append((step, self._judge(*step)))
        return self._verdicts[first]

    def _judge(self, line: Line, name: str | None, is_tool: bool) -> Iterator[_Question | Reason]:
        """Yields what has to be judged first, and a reason as soon as it has one."""
        half = line.cell.upper_half
        if (
            half
            and line.number < len(half.code)
            and (now := self._notebook.cells.get(half.id))
            and now.code != half.code
        ):
            text = f"{str(now).capitalize()} has changed, and may have been split from {line.cell}."
            yield Reason(f"{text} Run {line.cell.lines[-1]}.", now)
        for source in line.sources(name):
            if isinstance(source, Line):
                yield from self._after((source, name, is_tool))
            else:
                yield from self._of_read(line, *source, is_tool=is_tool)
        for other in tuple(line.saw):
            if other.cell.is_over and other.cell.id != line.cell.id:
                cause = self._notebook.cells.get(other.cell.id)
                change = f"has been run again, as {cause}" if cause else "has been deleted"
                yield Reason(f"Something was taken from the nodes of {other.cell}, which {change}. Run {line}.", cause)
            elif not other.cell.is_over:
                yield from self._after((other, None, False))

    def _after(self, question: _Question) -> Iterator[_Question | Reason]:
        yield question
        if reason := self._verdicts[question]:
            yield reason

    def _of_read(
        self, line: Line, read: Read, keys: tuple[object, ...], *, is_tool: bool
    ) -> Iterator[_Question | Reason]:
        notebook, old, name = self._notebook, read.variable, read.variable.name
        if read.rival and (rival := notebook.now(read.rival)):
            if old.cell.id == line.cell.id:
                problem = f"`{name}` held what the same cell had left in it."
            else:
                problem = f"`{name}` came from {old.cell}, and another cell sets it too."
            other = "" if old.cell.id == line.cell.id else f" If {old.cell} is the one above it, run that instead."
            yield Reason(f"{problem} Run {rival}, and then {line}.{other}")
        new, cause = notebook.now(old), notebook.cells.get(old.cell.id)
        if new is None or (new.cell.id == line.cell.id and old.cell.id != line.cell.id):
            yield self._unset(line, old, cause)
            return
        if new.cell is line.cell:
            return
        is_defined = bool(new.lines) and new.lines[-1].statement.is_definition
        holds_tool = tool_class_of(new.imprint.kind if isinstance(new.imprint, Parts) else new.imprint) is not None
        for each in new.lines:
            yield from self._after((each, name, holds_tool))
        # Nodes follow a tool that is defined again. A subclass or an instance of it does not.
        is_followed = is_defined and not is_tool and tool_class_of(old.imprint) and old.imprint in notebook.new_tools
        if not (agree(old, new, keys) or is_followed):
            first = "" if notebook.is_latest(new) or new.cell is notebook.running else f"{new}, and then "
            hint = _NO_IDS if old.replaced_by and not new.cell.has_id else ""
            yield Reason(f"{str(new.cell).capitalize()} has changed `{name}`. Run {first}{line}.{hint}", new.cell)

    def _unset(self, line: Line, old: Variable, cause: Cell | None) -> Reason:
        if cause and (cause.has_failed or cause is self._notebook.running):
            state = "failed before it set" if cause.has_failed else "has not yet set"
            advice = f"Run {cause.last_line or cause} to its end."
            return Reason(f"{str(cause).capitalize()} {state} `{old.name}`. {advice}", cause)
        if others := [each for each in self._notebook.setters(old.name) if each.cell.id != line.cell.id]:
            advice = f"Run {others[-1]}, and then {line}. If another is the last above it, run that instead."
            return Reason(f"`{old.name}` came from {old.cell}, and now only other cells set it. {advice}")
        change = f"{cause} no longer sets it" if cause else "that cell has been deleted"
        return Reason(f"`{old.name}` came from {old}, and {change}. Run {line} without it, or delete that cell.", cause)
