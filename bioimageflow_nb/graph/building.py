"""What happens when a tool is called, or a node is edited."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from typing import Any

from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.graph.checks import faults_of, warn_of_unverified
from bioimageflow_nb.graph.errors import BindingError, ValidationErrorKind
from bioimageflow_nb.graph.graph import Graph, open_graph
from bioimageflow_nb.graph.node import ColumnRef, Node, in_order
from bioimageflow_nb.graph.parameters import checked_constant
from bioimageflow_nb.graph.statements import current_statement


def add_node(tool: BaseTool, tables: Sequence[Node], inputs: Mapping[str, Any], name: str | None) -> Node:
    """Make a node in the workflow of the open `with` block, or else in that of its inputs."""
    tool_name = type(tool).__name__
    if isinstance(tool, ProcessingTool) and tool.Outputs is None:
        raise TypeError(f"{tool_name} must declare its columns in `class Outputs(IOModel)`.")
    if name is not None and not (isinstance(name, str) and name and "/" not in name):
        raise ValueError(f"A node's name must be text that is not empty and has no '/'; got {name!r}.")
    for table in tables:
        if not isinstance(table, Node):
            message = f"{tool_name} takes whole nodes by position and constants by keyword; got {table!r:.80}."
            raise BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH)

    node = Node(tool, Graph(), name or tool_name, is_named=name is not None)
    node.tables = tuple(tables)
    _bind(node, inputs)
    graphs = [each.workflow for each in _inputs_of(node)]
    graph = node.workflow = open_graph() or min(graphs, key=lambda each: each._is_loose, default=node.workflow)
    for each in _inputs_of(node):
        graph._adopt(each)
    node._statement = current_statement(tool_name, name)
    replaced = graph._name(node)
    _check(node)
    return graph._add(node, replaced)


def update_node(node: Node, inputs: Mapping[str, Any]) -> None:
    edited = copy.copy(node)
    _bind(edited, inputs)
    for each in _inputs_of(edited):
        node.workflow._adopt(each)
    in_order([edited])  # Raises on a cycle.
    _check(edited)
    node.constants, node.bindings = edited.constants, edited.bindings
    node.workflow._schema_epoch = object()
    node.workflow._edited()


def _inputs_of(node: Node) -> list[Node]:
    # Not `node.upstream`: nodes from different graphs may still share a name.
    return [*node.tables, *(column.node for column in node.bindings.values())]


def _bind(node: Node, inputs: Mapping[str, Any]) -> None:
    """The dicts are replaced and never changed, so a copy of a node is a snapshot of it."""
    constants = {name: value for name, value in node.constants.items() if name not in inputs}
    bindings = {name: column for name, column in node.bindings.items() if name not in inputs}
    for name, value in inputs.items():
        if isinstance(value, Node | ColumnRef):
            bindings[name] = ColumnRef(value, name) if isinstance(value, Node) else value
            continue
        constants[name] = value
        # A faulty value stays as it was given, for the checks to report.
        with contextlib.suppress(BindingError):
            constants[name] = copy.deepcopy(checked_constant(type(node.tool), name, value, node.name))
    node.constants, node.bindings = constants, bindings


def _check(node: Node) -> None:
    for fault in faults_of(node):
        node.workflow._report(node, fault)
    warn_of_unverified(node)
