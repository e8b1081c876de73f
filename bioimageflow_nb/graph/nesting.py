"""A workflow as one step of another."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.model import MISSING, IOModel, fields_of
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.errors import GraphError
from bioimageflow_nb.graph.interface import Port, WorkflowInput
from bioimageflow_nb.graph.node import ColumnRef, Node, in_order
from bioimageflow_nb.graph.schema import Schema, column_schema

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph

MAX_DEPTH = 32


class WorkflowNode(Node):
    """Made by calling a workflow. Its inputs are the workflow's, and its columns the workflow's outputs.

    Attributes:
        workflow: This node's own copy of the workflow. Edits to it reach no other node.
    """

    def __init__(self, definition: "Graph", owner: "Graph", name: str, *, is_named: bool) -> None:
        self._definition = definition
        super().__init__(BaseTool(), owner, name, is_named=is_named)

    @property
    def workflow(self) -> "Graph":
        return self._definition

    @property
    def tool(self) -> BaseTool:
        """Describes the workflow's inputs as a tool's, for checks and forms. It never runs."""
        definition = self._definition
        definition._as_tool = definition._as_tool or _as_tool(definition)
        return definition._as_tool

    @tool.setter
    def tool(self, _: BaseTool) -> None:
        """It follows from the workflow."""

    @property
    def _table_inputs(self) -> list[str]:
        return [name for name, each in self._definition.inputs.items() if each.kind == "dataframe"]

    def _reached_by(self, port: Port) -> list[tuple[Node, Port]]:
        given = self._definition.inputs.get(str(port))
        return [end for node, inner in targets_of(given) for end in node._reached_by(inner)] if given else []

    def get_output_schema(self) -> Schema:
        return {
            name: (each.source.node.get_output_schema() or {}).get(each.source.column, column_schema())
            for name, each in self._definition.outputs.items()
        }

    def _resolve_schema(self) -> Schema:
        return self.get_output_schema()


def targets_of(given: WorkflowInput) -> list[tuple[Node, Port]]:
    """Where an input is used in its own workflow."""
    nodes = given.owner.nodes.values()
    return [(node, port) for node in nodes for port, name in node.ports.items() if name == given.name]


def scope_of(node: Node) -> tuple["Graph", str]:
    """The outermost workflow around a node, and the node's scoped name in it."""
    graph, name = node._owner, node.name
    while graph._parent:
        holder = next((each for each in graph._parent.nodes.values() if each.workflow is graph), None)
        if holder is None:
            raise GraphError(f"Node '{node.name}' lies in a nested workflow that has been replaced. Look it up again.")
        graph, name = graph._parent, f"{holder.name}/{name}"
    return graph, name


def depth_of(graph: "Graph") -> int:
    inner = (depth_of(node.workflow) for node in graph.nodes.values() if isinstance(node, WorkflowNode))
    return 1 + max(inner, default=0)


def tool_nodes(graph: "Graph") -> Iterator[Node]:
    """The nodes that run a tool, at every level."""
    for node in tuple(graph.nodes.values()):
        yield from tool_nodes(node.workflow) if isinstance(node, WorkflowNode) else (node,)


def snapshot(graph: "Graph") -> "Graph":
    """A copy that shares nothing with the original but the tools."""
    twin = graph._blank()
    copies = {name: copy.copy(node) for name, node in graph.nodes.items()}

    def moved(column: ColumnRef) -> ColumnRef:
        return ColumnRef(copies[column.node.name], column.column)

    for node in in_order(graph.nodes.values()):
        new = copies[node.name]
        new._owner, new._line, new._twins = twin, None, ()
        new.constants = copy.deepcopy(node.constants)
        new.tables = tuple(copies[each.name] for each in node.tables)
        new.bindings = {name: moved(column) for name, column in node.bindings.items()}
        if isinstance(new, WorkflowNode):
            new._definition = snapshot(new._definition)
            new._definition._parent = twin
    twin._nodes = copies
    twin._inputs = {name: dataclasses.replace(each, owner=twin) for name, each in graph.inputs.items()}
    twin._outputs = {name: dataclasses.replace(each, source=moved(each.source)) for name, each in graph.outputs.items()}
    return twin


def _as_tool(graph: "Graph") -> BaseTool:
    members: dict[str, Any] = {"__annotations__": {}}
    for name, given in graph.inputs.items():
        if given.kind == "field":
            members["__annotations__"][name], default = _type_and_default(given)
            members |= {} if default is MISSING else {name: default}
    description = {"Inputs": type("Inputs", (IOModel,), members), "documentation": graph.display_name}
    return type(graph.name, (BaseTool,), description)()


def _type_and_default(given: WorkflowInput) -> tuple[Any, Any]:
    """What an input leaves unsaid follows from the inputs that it feeds."""
    annotations, fallbacks = [], []
    for node, port in targets_of(given):
        if field := fields_of(node.tool.Inputs).get(str(port)):
            annotations.append(field.annotation)
            fallbacks.append(node.constants.get(field.name, field.default))
    annotation = given.annotation
    if annotation is None:
        annotation = annotations[0] if len(set(map(repr, annotations))) == 1 else Any
    if given.default is not MISSING or any(each is MISSING for each in fallbacks):
        return annotation, given.default
    return annotation, next(iter(fallbacks), None)
