"""Build a workflow from records that the grammar has accepted."""

import contextlib
import copy
import dataclasses
import graphlib
import importlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import aliases
from bioimageflow_nb.core.model import MISSING
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.errors import (
    BindingError,
    CycleInWorkflowError,
    GraphError,
    ValidationError,
    ValidationErrorKind,
)
from bioimageflow_nb.graph.graph import Graph
from bioimageflow_nb.graph.interface import Port, WorkflowInput, WorkflowOutput
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.toolcode.identity.installed import LIBRARY
from bioimageflow_nb.toolcode.packages.loading import resolve_tool_class
from bioimageflow_nb.toolcode.packages.tool_store import install_package
from bioimageflow_nb.toolcode.transport.packing import as_tool, unpack
from bioimageflow_nb.toolcode.transport.sources import Source
from bioimageflow_nb.workflow.saving.constants import deserialize_constant
from bioimageflow_nb.workflow.saving.grammar import Record
from bioimageflow_nb.workflow.saving.writing import BUILT_IN, COMMON

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


@dataclasses.dataclass
class Reader:
    """
    Attributes:
        errors: Why each node that is left out could not be built. None to raise the first such error.
    """

    make: Callable[..., "Workflow"]
    sources: dict[str, Source]
    auto_install: bool
    errors: list[ValidationError] | None

    def read(self, graph: Record, path: tuple[str, ...] = (), **settings: Any) -> "Workflow":
        workflow = self.make(name=graph["name"], display_name=graph["display_name"], **graph["config"] | settings)
        records = {record["name"]: record for record in graph["nodes"]}
        edges, ports = defaultdict(list), defaultdict(list)
        for edge in graph["edges"]:
            with self._noting(path, edge["target_node"], edge):
                _lookup(records, edge["target_node"], f"Edge '{edge['id']}' ends at", "node")
                edges[edge["target_node"]].append(edge)
        for record in graph["interface"]["inputs"]:
            given = workflow._inputs[record["name"]] = _input(workflow, record)
            for target in record["targets"]:
                with self._noting(path, target["node"]):
                    _lookup(records, target["node"], f"Input '{given.name}' feeds", "node")
                    ports[target["node"]].append((target["port"], given))
        for name in self._order(records, edges, path):
            with self._noting(path, name):
                node = self._node(workflow, records[name], path)
                _connect(node, records[name], edges[name], ports[name])
                workflow._nodes[name] = node
        workflow._nodes = {name: workflow._nodes[name] for name in records if name in workflow._nodes}
        for record in graph["interface"]["outputs"]:
            with self._noting(path, None):
                start = record["source"]
                source = _column(workflow, start["node"], start["column"], f"Output '{record['name']}'")
                schema = copy.deepcopy(record.get("schema"))
                workflow._outputs[record["name"]] = WorkflowOutput(record["id"], record["name"], source, schema)
        return workflow

    def _order(self, records: dict[str, Record], edges: dict[str, list[Record]], path: tuple[str, ...]) -> list[str]:
        sorter = graphlib.TopologicalSorter({name: [edge["source_node"] for edge in edges[name]] for name in records})
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            with self._noting(path, error.args[1][0]):
                raise CycleInWorkflowError(error.args[1][:-1]) from None
        order: list[str] = []
        while ready := sorter.get_ready():
            order += ready
            sorter.done(*ready)
        return [name for name in order if name in records]

    def _node(self, workflow: "Workflow", record: Record, path: tuple[str, ...]) -> Node:
        if record["type"] == "workflow":
            definition = self.read(record["workflow"], (*path, record["name"]))
            definition._parent = workflow
            node: Node = WorkflowNode(definition, workflow, record["name"], is_named=True)
        else:
            node = Node(self._tool(record), workflow, record["name"], is_named=True)
            node.output_templates = dict(record.get("output_templates", {}))
        node._enabled = record.get("enabled", True)
        return node

    def _tool(self, record: Record) -> BaseTool:
        where = f"Node '{record['name']}' needs the tool {record['tool_module']}.{record['tool_class']}, which"
        try:
            found = self._find(record)
        except Exception as error:
            message = f"{where} cannot be loaded. {type(error).__name__}: {error}"
            if isinstance(error, KeyError) and "source_module" in record:
                message += ". If that is an environment variable, set it and load the workflow again."
            raise GraphError(message, kind=ValidationErrorKind.UNKNOWN_TOOL) from error
        try:
            return as_tool(found)
        except Exception as error:
            raise GraphError(f"{where} cannot be made. {type(error).__name__}: {error}") from error

    def _find(self, record: Record) -> Any:
        module, name = record["tool_module"], record["tool_class"]
        package, version = record["tool_package"], record["tool_package_version"]
        if "source_module" in record:
            return unpack(_lookup(self.sources, record["source_module"], "It names", "source"), module, name)
        if package and version:
            if self.auto_install:
                install_package(package, version, None)
            return resolve_tool_class(package, version, module, name)
        if module.partition(".")[0] in (COMMON, LIBRARY):
            return getattr(importlib.import_module(BUILT_IN if module.startswith(COMMON) else module), name)
        aliases.install()
        return getattr(importlib.import_module(module), name)

    @contextlib.contextmanager
    def _noting(self, path: tuple[str, ...], node: str | None, edge: Record | None = None) -> Iterator[None]:
        try:
            yield
        except GraphError as error:
            if self.errors is None:
                if path and not hasattr(error, "__notes__"):
                    error.add_note(f"In the nested workflow '{'/'.join(path)}'.")
                raise
            edge_id = edge["id"] if edge else getattr(error, "edge_id", None)
            self.errors.append(dataclasses.replace(error.to_validation_error(node), path=path, edge_id=edge_id))


def _lookup(known: Any, key: str, opening: str, noun: str) -> Any:
    if key not in known:
        raise BindingError(
            f"{opening} the {noun} '{key}', which is missing or broken. {suggest(key, known, noun + 's')}"
        )
    return known[key]


def _input(workflow: "Workflow", record: Record) -> WorkflowInput:
    default = deserialize_constant(record["default"]) if "default" in record else MISSING
    schema = copy.deepcopy(record.get("schema"))
    return WorkflowInput(record["id"], record["name"], record["kind"], workflow, None, default, schema)


def _column(workflow: Graph, name: str, column: str, reader: str) -> ColumnRef:
    node = _lookup(workflow.nodes, name, f"{reader} reads", "node")
    if isinstance(node, WorkflowNode):
        names = {each.id: each.name for each in node.workflow.outputs.values()}
        column = _lookup(names, column, f"{reader} reads", "output")
    return ColumnRef(node, column)


def _port(node: Node, key: Any) -> Port:
    if isinstance(node, WorkflowNode):
        names = {each.id: each.name for each in node.workflow.inputs.values()}
        return _lookup(names, str(key), f"Node '{node.name}' is given", "input")
    return key


def _connect(node: Node, record: Record, edges: list[Record], ports: list[tuple[Record, WorkflowInput]]) -> None:
    tagged = record["bindings" if isinstance(node, WorkflowNode) else "constants"]
    constants = {_port(node, key): deserialize_constant(each) for key, each in tagged.items()}
    values: dict[Any, Any] = {}
    edge_ids = {}
    for port, given in ports:
        _take(values, _port(node, port.get("name", port.get("id", port.get("index")))), given, node)
    for edge in edges:
        try:
            key = _port(node, edge.get("target_input", edge.get("target_position")))
            if key in constants:
                raise GraphError(f"Input '{key}' of node '{node.name}' has both a constant and an edge. Remove one.")
            _take(values, key, _source(node, key, edge), node)
            edge_ids[key] = edge["id"]
        except GraphError as error:
            vars(error)["edge_id"] = edge["id"]
            raise
    tables = {key: values.pop(key) for key in sorted(key for key in values if isinstance(key, int))}
    if list(tables) != list(range(len(tables))) or (tables and not isinstance(node.tool, DataFrameTool)):
        raise GraphError(f"Node '{node.name}' cannot take tables at the positions {list(tables)}.")
    node.tables = tuple(each for each in tables.values() if isinstance(each, Node))
    node._bind(constants)  # type: ignore[arg-type]
    fallbacks = node.constants
    node._bind(values)
    node.ports |= {key: each.name for key, each in tables.items() if isinstance(each, WorkflowInput)}
    node.constants, node._edge_ids = fallbacks, edge_ids


def _source(node: Node, port: Port, edge: Record) -> Node | ColumnRef:
    reader = f"Edge '{edge['id']}'"
    if edge["type"] == "column":
        return _column(node._owner, edge["source_node"], edge["source_output"], reader)
    if isinstance(port, str) and port not in node._table_inputs:
        raise GraphError(f"{reader} brings a whole table to '{port}' of node '{node.name}', which takes none.")
    return _lookup(node._owner.nodes, edge["source_node"], f"{reader} reads", "node")


def _take(values: dict[Any, Any], port: Port, value: Any, node: Node) -> None:
    if port in values:
        raise GraphError(f"Input {port!r} of node '{node.name}' is connected twice. Remove one connection.")
    values[port] = value
