"""Expand nested workflows and fill in inputs, so that the engine sees only tools, under names such as `outer/tool`."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.model import MISSING, IOModel, fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.graph.errors import BindingError, ValidationErrorKind
from bioimageflow_nb.graph.graph import Graph
from bioimageflow_nb.graph.interface import WorkflowInput
from bioimageflow_nb.graph.nesting import WorkflowNode, scope_of, targets_of
from bioimageflow_nb.graph.node import ColumnRef, Node, in_order, missing_column
from bioimageflow_nb.graph.notebook.refreshing import Standing, note_results, refuse_stale_variables
from bioimageflow_nb.graph.parameters import checked_constant
from bioimageflow_nb.graph.schema import Schema, column_schema
from bioimageflow_nb.graph.table_tool import DataFrameTool, free_name

if TYPE_CHECKING:
    import pandas as pd


class GivenTable(DataFrameTool):
    """A table that was passed to `compute`. Its content keys the nodes downstream, and is no part of the tool."""

    __slots__ = ("frame",)
    volatile = run_in_plan = True

    def __init__(self, frame: "pd.DataFrame") -> None:
        self.frame = frame.copy()

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        return self.frame


class PublishedColumns(DataFrameTool):
    """The outputs of a workflow, lined up as one table."""

    run_in_plan = True

    class Inputs(IOModel):
        columns: dict[str, tuple[int, str]]

    @classmethod
    def resolve_merge_schema(
        cls, upstream_schemas: Sequence[Schema | None], inputs: dict[str, Any] | None = None
    ) -> Schema:
        columns = (inputs or {})["columns"].items()
        return {name: (upstream_schemas[table] or {}).get(column, column_schema()) for name, (table, column) in columns}

    def _narrowed(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> list["pd.DataFrame"]:
        narrowed = [df[[]].copy() for df in dfs]
        for name, (table, column) in arguments.columns.items():
            if column not in dfs[table].columns:
                raise missing_column(f"behind the output {name}", column, dfs[table].columns)
            narrowed[table][name] = dfs[table][column]
        return narrowed

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        return df[list(arguments.columns)]


class _NotGiven(NamedTuple):
    input: str


class FlatGraph:
    """
    Attributes:
        nodes: By scoped name, inputs first. A nested workflow's own name is that of the table of its outputs.
        insides: For each nested workflow, the nodes that it holds at every level.
        outputs: The table of the root's outputs, if it has any.
        lacking: For each node that takes inputs of the root which were not given, their names.
        defaulted: The same for inputs that the node's tool declares optional.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Any] | None = None,
        targets: Sequence[str] = (),
        *,
        may_lack_inputs: bool = False,
    ) -> None:
        """With `targets`, which are scoped names, it lacks the nodes that are out of date and that they do not need."""
        refuse_stale_variables()
        standing = Standing(graph)
        standing.refuse([name.partition("/")[0] for name in targets] or None, sparing_later=True)
        self._own = {name: node for name, node in tuple(graph.nodes.items()) if name not in standing.nodes}
        self._outputs = {name: each for name, each in graph.outputs.items() if name not in standing.outputs}
        self.nodes: dict[str, Node] = {}
        self.insides: dict[str, list[Node]] = {}
        self.outputs: Node | None = None
        self.lacking: dict[str, list[str]] = {}
        self.defaulted: dict[str, list[str]] = {}
        self._graph = graph
        self._published: dict[str, dict[str, ColumnRef]] = {}
        self._copies = Graph()
        self._copies._nodes = self.nodes  # So that a node's checks see the others.
        is_plain = not (graph.inputs or inputs or any(isinstance(each, WorkflowNode) for each in self._own.values()))
        if is_plain:
            # Copies, since a cell may remove or replace the nodes while they run.
            self.nodes |= {name: copy.copy(node) for name, node in self._own.items()}
            self._copies._schema_epoch = graph._schema_epoch
            for node in self.nodes.values():
                node._owner = self._copies
                node.tables = tuple(self.nodes[each.name] for each in node.tables)
                node.bindings = {field: self._column(each, "") for field, each in node.bindings.items()}
        else:
            self._expand(graph, "", self._root_values(inputs or {}, may_lack_inputs), is_enabled=True)
        if self._outputs:
            self.outputs = self._table_of(self._free("outputs"), self._columns_of(graph, ""))

    def node(self, target: Node | str) -> Node:
        """The flat node for a node of the graph at any level, or for a scoped name."""
        if isinstance(target, str):
            name = target
        else:
            name = target.name if target._owner is self._graph else scope_of(target)[1]
        if name not in self.nodes:
            raise KeyError(f"There is no node '{name}'. {suggest(name, self.nodes, 'nodes')}")
        return self.nodes[name]

    def note_use(self, wanted: Iterable[Node]) -> None:
        """The running line of a notebook gets the tables of these flat nodes."""
        names = {node.name.partition("/")[0] for node in in_order(wanted)}
        outputs = self._outputs if self.outputs and self.outputs.name in names else ()
        note_results(self._graph, (self._own[name] for name in names & self._own.keys()), outputs)

    def steps(self) -> list[Node]:
        """Every node that something is run for. The table of a nested workflow is made only where it is read."""
        return in_order(node for name, node in self.nodes.items() if name not in self.insides)

    def terminals(self) -> list[Node]:
        steps = self.steps()
        used = {each.name for node in steps for each in node.upstream}
        return [node for node in steps if node.name not in used]

    def completing(self, targets: Iterable[Node]) -> list[Node]:
        """The nodes of the nested workflows that these targets use, which run whole."""
        own = [self._own[node.name] for node in targets if node.name in self._own]
        used = [node.name for node in (*in_order(own), *targets)] if self.insides else []
        return [node for name in used for node in self.insides.get(name, ()) if node.name not in self.insides]

    def is_step(self, name: str) -> bool:
        """Whether a node runs one of the user's tools, outside of any disabled workflow."""
        node = self.nodes.get(name)
        scopes = (name[:end] for end, letter in enumerate(name) if letter == "/")
        is_ours = node is None or isinstance(node.tool, GivenTable | PublishedColumns)
        return not is_ours and all(self.nodes[scope].enabled for scope in scopes)

    def _free(self, name: str) -> str:
        taken = {*self._graph.nodes, *self.nodes}
        return free_name(name, taken) if name in taken else name

    def _root_values(self, inputs: Mapping[str, Any], may_lack_inputs: bool) -> dict[str, Any]:
        graph, values = self._graph, dict[str, Any]()
        where = f"workflow '{graph.name}'"
        for name in inputs.keys() - graph.inputs.keys():
            message = f"The {where} has no input '{name}'. {suggest(name, graph.inputs, 'inputs')}"
            raise BindingError(message, kind=ValidationErrorKind.UNKNOWN_INPUT, field=name)
        tool_class = type(WorkflowNode(graph, self._copies, graph.name, is_named=True).tool)
        for name, given in graph.inputs.items():
            if name not in inputs:
                if fields_of(tool_class.Inputs)[name].required if given.kind == "field" else targets_of(given):
                    if not may_lack_inputs:
                        message = f"The {where} needs its input '{name}'. Pass inputs={{{name!r}: ...}}."
                        raise BindingError(message, field=name)
                    values[name] = _NotGiven(name)
            elif given.kind == "field":
                values[name] = copy.deepcopy(checked_constant(tool_class, name, inputs[name], where))
            else:
                values[name] = self._given_table(given, inputs[name])
        return values

    def _given_table(self, given: WorkflowInput, frame: Any) -> Node:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            message = f"Input '{given.name}' of workflow '{self._graph.name}' takes a DataFrame; got {frame!r:.80}."
            raise BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH, field=given.name)
        node = Node(GivenTable(frame), self._copies, self._free(given.name.replace("/", "_")), is_named=True)
        return self.nodes.setdefault(node.name, node)

    def _expand(self, graph: Graph, prefix: str, passed: dict[str, Any], *, is_enabled: bool) -> None:
        values = {name: each.default for name, each in graph.inputs.items() if each.default is not MISSING} | passed
        for node in in_order((graph.nodes if prefix else self._own).values()):
            name = prefix + node.name
            inputs = node.constants | {field: self._column(each, prefix) for field, each in node.bindings.items()}
            inputs |= {port: values[key] for port, key in node.ports.items() if isinstance(port, str) and key in values}
            tables: list[Any] = [self.nodes[prefix + each.name] for each in node.tables]
            if isinstance(node, WorkflowNode):
                inputs |= zip(node._table_names, tables, strict=True)
                self._expand_nested(node, name, inputs, is_enabled=is_enabled and node.enabled)
                continue
            for position in sorted(port for port in node.ports if isinstance(port, int)):
                if node.ports[position] in values:
                    tables.insert(position, values[node.ports[position]])
                elif is_enabled:
                    raise BindingError(f"Node '{name}' needs a table for the input '{node.ports[position]}'.")
            if lacking := [each.input for each in (*tables, *inputs.values()) if isinstance(each, _NotGiven)]:
                self.lacking[name] = list(dict.fromkeys(lacking))
                tables = [each for each in tables if isinstance(each, Node)]
                inputs = {field: each for field, each in inputs.items() if not isinstance(each, _NotGiven)}
            if not prefix:
                unfed = (key for port, key in node.ports.items() if key not in values and port not in inputs)
                self.defaulted[name] = list(dict.fromkeys(unfed))
            flat = self.nodes[name] = Node(node.tool, self._copies, name, is_named=True)
            flat.tables, flat.output_templates = tuple(tables), node.output_templates
            flat._enabled = is_enabled and node.enabled
            flat._site, flat._is_temporary = node._site, node._is_temporary
            flat._bind(inputs)
            if lacking:  # Its columns may depend on those inputs, so it keeps the ports that say so.
                flat.ports = {port: key for port, key in node.ports.items() if isinstance(values.get(key), _NotGiven)}

    def _expand_nested(self, node: WorkflowNode, name: str, inputs: dict[str, Any], *, is_enabled: bool) -> None:
        start = len(self.nodes)
        self._expand(node.workflow, f"{name}/", inputs, is_enabled=is_enabled)
        self.insides[name] = list(self.nodes.values())[start:]
        for each in self.insides[name]:
            each._site = each._site or node._site
        columns = self._columns_of(node.workflow, f"{name}/")
        table = self.nodes[name] = self._table_of(name, columns)
        table._enabled = is_enabled
        # A column comes straight from the tool that makes it, so that no other output is part of a key downstream.
        self._published[name] = columns if is_enabled else {}

    def _column(self, column: ColumnRef, prefix: str) -> ColumnRef:
        name = prefix + column.node.name
        return self._published.get(name, {}).get(column.column) or ColumnRef(self.nodes[name], column.column)

    def _columns_of(self, graph: Graph, prefix: str) -> dict[str, ColumnRef]:
        outputs = graph.outputs if prefix else self._outputs
        return {name: self._column(each.source, prefix) for name, each in outputs.items()}

    def _table_of(self, name: str, columns: dict[str, ColumnRef]) -> Node:
        node = Node(PublishedColumns(), self._copies, name, is_named=True)
        node.tables = tuple(dict.fromkeys(each.node for each in columns.values()))
        node.constants = {
            "columns": {key: (node.tables.index(each.node), each.column) for key, each in columns.items()}
        }
        return node
