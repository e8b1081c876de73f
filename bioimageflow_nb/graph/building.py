"""What happens when a tool or a workflow is called, or a node is edited."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.graph.checks import faults_of, warn_of_unverified
from bioimageflow_nb.graph.errors import BindingError, GraphError, ValidationErrorKind
from bioimageflow_nb.graph.graph import BOUND, Graph, open_graph
from bioimageflow_nb.graph.interface import WorkflowInput
from bioimageflow_nb.graph.nesting import MAX_DEPTH, WorkflowNode, depth_of, snapshot
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.notebook.refreshing import Standing, note_results, refuse_stale_variables
from bioimageflow_nb.graph.notebook.tracking import current_line


def add_node(tool: BaseTool, tables: Sequence[Any], inputs: Mapping[str, Any], name: str | None) -> Node:
    """Make a node in the workflow of the open `with` block, or else in that of its inputs."""
    tool_name = type(tool).__name__
    if isinstance(tool, ProcessingTool) and tool.Outputs is None:
        raise TypeError(f"{tool_name} must declare its columns in `class Outputs(IOModel)`.")
    for table in tables:
        if not isinstance(table, Node | WorkflowInput):
            message = f"{tool_name} takes whole nodes by position and constants by keyword; got {table!r:.80}."
            raise BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH)
    node = Node(tool, Graph(), name or tool_name, is_named=name is not None)
    node.tables = tuple(table for table in tables if isinstance(table, Node))
    node.ports = {number: table.name for number, table in enumerate(tables) if isinstance(table, WorkflowInput)}
    if isinstance(tool, ProcessingTool) and "output_templates" not in getattr(tool.Inputs, "_names", ()):
        inputs = dict(inputs)
        node.output_templates = _templates(inputs.pop("output_templates", None) or {})
    node._bind(inputs)
    return _place(node, name, [*tables, *inputs.values()])


def _templates(given: Any) -> dict[str, str]:
    if not (isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values())):
        raise TypeError(f"output_templates must look like {{'mask': '{{image.stem}}_mask.tif'}}; got {given!r:.80}.")
    return dict(given)


def nest(definition: Graph, inputs: Mapping[str, Any], name: str | None) -> WorkflowNode:
    """Make a node of a copy of a workflow."""
    if depth_of(definition) >= MAX_DEPTH:
        raise GraphError(f"Workflows nest at most {MAX_DEPTH} deep, and '{definition.name}' is that deep already.")
    Standing(definition).refuse()
    note_results(definition, definition.nodes.values(), [*definition.inputs, *definition.outputs])
    node = WorkflowNode(snapshot(definition), Graph(), name or definition.name, is_named=name is not None)
    node._bind(inputs)
    parent = node.workflow._parent = _home_of(node, inputs.values())
    if parent is definition or parent._is_loose:
        raise GraphError(
            f"Calling the workflow '{definition.name}' makes it a step of another, so call it inside "
            f"`with another_workflow:`. To run it, use compute(inputs={{...}})."
        )
    return _place(node, name, list(inputs.values()))  # type: ignore[return-value]


def update_node(node: Node, inputs: Mapping[str, Any]) -> None:
    with node._owner._editing(node, *BOUND):
        edited = copy.copy(node)
        edited._bind(inputs)
        _gather(edited, inputs.values())
        in_order([edited])  # Raises on a cycle.
        _check(edited)
        vars(node).update({name: getattr(edited, name) for name in BOUND})


def _place(node: Node, name: str | None, values: list[Any]) -> Node:
    if name is not None and not (isinstance(name, str) and name and "/" not in name):
        raise ValueError(f"A node's name must be text that is not empty and has no '/'; got {name!r}.")
    if gone := [each for each in node._inputs if each._is_removed]:
        refuse_stale_variables(gone)
    graph = node._owner = _home_of(node, values)
    _gather(node, values)
    node._line = current_line()
    replaced = graph._name(node)
    _check(node)
    graph._add(node, replaced)
    if node._line:
        node._line.cell.nodes.append(node)
    return node


def _home_of(node: Node, values: Iterable[Any]) -> Graph:
    graphs = [each._owner for each in node._inputs]
    graphs += [each.owner for each in values if isinstance(each, WorkflowInput)]
    return open_graph() or min(graphs, key=lambda each: each._is_loose, default=node._owner)


def _gather(node: Node, values: Iterable[Any]) -> None:
    for each in values:
        if isinstance(each, WorkflowInput) and each.owner is not node._owner:
            refuse_stale_variables()
            raise BindingError(
                f"The input '{each.name}' belongs to the workflow '{each.owner.name}', and node '{node.name}' to "
                f"another. Declare an input of that workflow, and pass it on."
            )
    for each in node._inputs:
        node._owner._adopt(each)


def _check(node: Node) -> None:
    for fault in faults_of(node):
        node._owner._report(node, fault)
    warn_of_unverified(node)
