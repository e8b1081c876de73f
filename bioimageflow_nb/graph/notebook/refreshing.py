"""Bring a workflow up to date with the notebook where that is certain, and say which cell to run where it is not."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from bioimageflow_nb.graph.errors import OutdatedCellError
from bioimageflow_nb.graph.nesting import WorkflowNode, tool_nodes
from bioimageflow_nb.graph.node import REMOVED, Node, in_order
from bioimageflow_nb.graph.notebook.cells import Line
from bioimageflow_nb.graph.notebook.outdated import Reason, Review
from bioimageflow_nb.graph.notebook.redefinition import follow_tool
from bioimageflow_nb.graph.notebook.snapshots import nodes_in
from bioimageflow_nb.graph.notebook.tracking import current_line, current_notebook

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph


class Standing:
    """What is out of date in a workflow.

    Attributes:
        nodes: Why, for each such node and for those downstream of it.
        outputs: The same for its outputs.
    """

    def __init__(self, graph: "Graph") -> None:
        self._graph, self._notebook = graph, current_notebook()
        self.nodes: dict[str, Reason] = {}
        self.outputs: dict[str, Reason] = {}
        self._missing: list[Reason] = []
        self._of_all: list[tuple[str, Reason]] = []
        with self._notebook.lock if self._notebook else contextlib.nullcontext():
            if self._notebook:
                self._notebook.catch_up()
            self._review = self._notebook and Review(self._notebook)
            self._judge()

    def refuse(self, names: Iterable[str] | None = None, *, sparing_later: bool = False) -> None:
        """Raise if these nodes, or any, are out of date.

        Args:
            sparing_later: Pass over what the running cell has outdated. Run All would come to that only later.
        """
        running = self._notebook.running if self._notebook and sparing_later else None
        chosen = list(self.nodes) if names is None else [name for name in names if name in self.nodes]
        found = [(f"Node '{name}'", self.nodes[name]) for name in chosen]
        if names is None:
            found += [(f"Output '{name}'", reason) for name, reason in self.outputs.items()]
            found += [("The workflow", reason) for reason in self._missing]
            found = [(what, reason) for what, reason in found if not (running and reason.cause is running)]
        for what, reason in (*found, *self._of_all):
            raise OutdatedCellError(f"{what} is out of date. {reason.text}")

    def _of_line(self, line: Line | None) -> Reason | None:
        return self._review.of_line(line) if self._review else None

    def _judge(self) -> None:
        graph, nodes = self._graph, tuple(self._graph.nodes.values())
        edited = self._judge_edits()
        in_use = {type(node.tool) for node in tool_nodes(graph)}
        for node in in_order(nodes, skip=lambda node: node._is_removed):
            inputs = node._inputs
            reason = (
                next((self.nodes[each.name] for each in inputs if each.name in self.nodes), None)
                or self._of_line(node._line)
                or next((self._gone(each, node._line) for each in inputs if each._is_removed), None)
                or next(self._of_ports(node), None)
                or edited.get(node.name)
                or next(self._of_tools(node, in_use), None)
            )
            if reason:
                self.nodes[node.name] = reason
        for name, output in tuple(graph.outputs.items()):
            line, source = graph._ledger.declared_by.get(name), output.source.node
            gone = self._gone(source, line) if source._is_removed else None
            if reason := self.nodes.get(source.name) or self._of_line(line) or gone:
                self.outputs[name] = reason
        for name, loser, taker in graph._ledger.takeovers:
            lines = (graph._ledger.declared_by.get(name), getattr(graph.nodes.get(name), "_line", None))
            if not (loser.cell.is_over or any(each and each.statement.code == loser.statement.code for each in lines)):
                text = f"Another cell had a copy of the line that makes '{name}', and has changed. Run {loser}."
                self._missing.append(Reason(text, self._notebook.cells.get(taker.cell.id) if self._notebook else None))

    def _judge_edits(self) -> dict[str, Reason]:
        """For the nodes that lack an edit. An edit whose own line is out of date may belong to any node."""
        running, edited = self._notebook.running if self._notebook else None, dict[str, Reason]()
        later = self._graph._ledger.edits_after(running) if running else []
        for edit in sorted(self._graph._ledger.edits, key=lambda edit: edit.line.cell.rank):
            reason, name = self._of_line(edit.line), edit.holder.name.removesuffix(REMOVED)
            if running and ((reason and reason.cause is running) or edit.undone_by is running):
                continue
            if reason and not (edit.undone_by and edit in later):
                self._of_all.append((f"A change to node '{name}'", reason))
            elif edit.undone_by and edit not in later:
                text = f"A change that a cell had made to '{name}' has been undone. Run {edit.line}."
                if edit.holder._is_removed:
                    self._of_all.append((f"A change to node '{name}'", Reason(text)))
                edited.setdefault(name, Reason(text))
        return edited | dict(self._edits_left_behind())

    def _edits_left_behind(self) -> Iterator[tuple[str, Reason]]:
        """Those that cells above the running one made before the workflow was made again. The first comes last."""
        notebook = self._notebook
        edits = (edit for former in self._graph._ledger.former for edit in former.edits)
        for edit in sorted(edits, key=lambda edit: -edit.line.cell.rank):
            line, running = edit.line, notebook and notebook.running
            if notebook and not (running and running.rank <= line.cell.rank) and (reason := self._of_line(line)):
                held = (notebook.now(read.variable) for name, read in line.cell.reads.items() if name in line.reads)
                nodes = [node for each in held if each for node in nodes_in(each.imprint) if node._owner is self._graph]
                names = {edit.holder.name.removesuffix(REMOVED), *(node.name for node in nodes)}
                yield from ((name, Reason(reason.text)) for name in names)

    def _gone(self, node: Node, reader: Line | None) -> Reason:
        maker = node._line and self._notebook and self._notebook.cells.get(node._line.cell.id)
        name = node.name.removesuffix(REMOVED)
        if maker and maker.has_failed:
            return Reason(f"The cell that makes '{name}' has failed. Run {maker.last_line or maker} to its end.")
        advice = f"Run {reader}." if reader else "Give it another input, or remove it with wf.remove()."
        return Reason(f"It needs '{name}', which is no longer in the workflow. {advice}", maker or None)

    def _of_ports(self, node: Node) -> Iterator[Reason]:
        for name in node.ports.values():
            if name not in self._graph.inputs:
                yield Reason(f"No cell declares the input '{name}' now. Run {node._line or 'the line that uses it'}.")
            elif reason := self._of_line(self._graph._ledger.declared_by.get(name)):
                yield reason

    def _of_tools(self, outer: Node, in_use: set[type]) -> Iterator[Reason]:
        for node in tool_nodes(outer.workflow) if isinstance(outer, WorkflowNode) else [outer]:
            # Without ids, two definitions that are both in use may be meant as two.
            if not follow_tool(node, keep=() if outer._line and outer._line.cell.has_id else in_use):
                line = outer._line or "the line that makes the node"
                yield Reason(f"The tool {type(node.tool).__name__} has been defined again. Run {line}.")


def refuse_stale_variables(nodes: Iterable[Node] = ()) -> None:
    """Raise if the running line has got a node from a variable that Run All would have set otherwise."""
    notebook, line = current_notebook(), current_line()
    if notebook and line:
        notebook.catch_up()
        with notebook.lock:
            reason = Review(notebook).of_nodes_read_by(line)
        if reason:
            raise OutdatedCellError(f"This line uses a node that is out of date. {reason.text}")
    for node in nodes:
        if node._is_removed:
            made = f" It was made by {node._line}." if node._line else ""
            raise OutdatedCellError(
                f"Node '{node.name.removesuffix(REMOVED)}' has been removed.{made} If you need it, make it again."
            )


def refuse_if_incomplete(graph: "Graph") -> None:
    """Raise if a workflow that has been made again still lacks what the cells above the running one add to it."""
    notebook, running = current_notebook(), current_line()
    if notebook and running:
        review = Review(notebook)
        lines = (line for former in graph._ledger.former for line in former.lines())
        for line in sorted(lines, key=lambda line: line.cell.rank):
            if line.cell.rank < running.cell.rank and (reason := review.of_line(line)):
                raise OutdatedCellError(f"The workflow lacks what other cells had added to it. {reason.text}")


def note_results(graph: "Graph", nodes: Iterable[Node], outputs: Iterable[str] = ()) -> None:
    """What the running line sets from now on depends on these nodes as they are, and cannot follow them."""
    if line := current_line():
        needed = in_order(nodes)
        names = {node.name for node in needed}
        edits = [edit.line for edit in graph._ledger.edits if edit.holder.name in names]
        lines = [*(node._line for node in needed), *edits, *map(graph._ledger.declared_by.get, outputs)]
        line.saw |= {each: None for each in lines if each and each is not line}
