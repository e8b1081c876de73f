"""A tool with its inputs bound: one step of a workflow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.suggest import suggest
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.errors import ColumnNotFoundError, CycleInWorkflowError
from bioimageflow_nb.graph.schema import PASSTHROUGH, Schema, declared_columns
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.graph.graph import Graph
    from bioimageflow_nb.graph.statements import Statement


@dataclass(frozen=True)
class ColumnRef:
    """One column of a node's table, written `node["column"]`."""

    node: "Node"
    column: str

    def __repr__(self) -> str:
        return f"{self.node.name}[{self.column!r}]"


class Node:
    """Made by calling a tool. It holds no data: `compute` returns its table.

    Attributes:
        name: Unique in its workflow.
        tool: The tool that it runs.
        constants: The values that were given for inputs.
        bindings: The columns that were given for inputs.
        tables: The nodes whose whole tables a `DataFrameTool` gets.
        workflow: The workflow that it belongs to.
    """

    __iter__ = None  # Otherwise Python would iterate by asking for the columns 0, 1, 2...

    def __init__(self, tool: BaseTool, workflow: "Graph", name: str, *, is_named: bool) -> None:
        self.name = name
        self.tool = tool
        self.workflow = workflow
        self.constants: dict[str, Any] = {}
        self.bindings: dict[str, ColumnRef] = {}
        self.tables: tuple[Node, ...] = ()
        self._enabled = True
        self._is_named = is_named
        self._statement: Statement | None = None
        self._schema: tuple[object, Schema | None] = (None, None)

    @property
    def enabled(self) -> bool:
        """A disabled node is skipped, with every node downstream of it. Its stored results stay."""
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._enabled = bool(enabled)
        self.workflow._edited()

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    @property
    def upstream(self) -> tuple["Node", ...]:
        """The nodes that this one reads, each once."""
        nodes = (*self.tables, *(column.node for column in self.bindings.values()))
        return tuple({node.name: node for node in nodes}.values())

    def __getitem__(self, column: str) -> ColumnRef:
        if not isinstance(column, str):
            raise TypeError(f"A column of '{self.name}' is picked by its name; got {column!r}.")
        # While errors are captured, the node that binds the column reports it.
        if not self.workflow._captures and (error := self._missing_column(column)):
            raise error
        return ColumnRef(self, column)

    def update(self, **inputs: Any) -> "Node":
        """Change some inputs, to constants or to columns. A faulty change raises, and leaves the node as it was."""
        from bioimageflow_nb.graph.building import update_node

        update_node(self, inputs)
        return self

    def compute(self, **options: Any) -> "pd.DataFrame":
        """Run what this node needs and return its table. The options are those of `Workflow.compute`."""
        from bioimageflow_nb.workflow.workflow import compute_node

        return compute_node(self, **options)

    def get_output_schema(self) -> Schema | None:
        """The columns of this node's table, or None if they are known only after a run."""
        if not isinstance(self.tool, DataFrameTool):
            return declared_columns(type(self.tool))
        epoch = self.workflow._schema_epoch
        if self._schema[0] is not epoch:
            for node in in_order([self], skip=lambda node: node._schema[0] is epoch):
                node._schema = (epoch, node._resolve_schema())
        return self._schema[1]

    def _resolve_schema(self) -> Schema | None:
        if not isinstance(self.tool, DataFrameTool):
            return declared_columns(type(self.tool))
        schema = self.tool.resolve_merge_schema([node._schema[1] for node in self.tables], dict(self.constants))
        return None if schema is None or PASSTHROUGH in schema else schema

    def _missing_column(self, column: str, field: str | None = None) -> ColumnNotFoundError | None:
        schema = self.get_output_schema()
        return None if schema is None or column in schema else missing_column(self.name, column, schema, field)

    def __repr__(self) -> str:
        inputs = [node.name for node in self.tables]
        inputs += [f"{name}={value!r}" for name, value in (self.bindings | self.constants).items()]
        return f"<Node {self.name}: {type(self.tool).__name__}({', '.join(inputs)})>"

    def _repr_html_(self) -> str:
        from bioimageflow_nb.widgets.static import node_html

        return node_html(self)


def missing_column(node: str, column: str, columns: Iterable[str], field: str | None = None) -> ColumnNotFoundError:
    message = f"Node '{node}' has no column '{column}'. {suggest(column, columns, 'columns')}"
    return ColumnNotFoundError(message, field=field, upstream=node)


def in_order(targets: Iterable[Node], skip: Any = None) -> list[Node]:
    """The targets and all that they need, each after its inputs. `skip(node)` leaves a node and its inputs out."""
    ordered: dict[str, Node] = {}
    path: dict[str, None] = {}
    # No recursion: a chain may be longer than Python's stack.
    stack = [(node, False) for node in reversed(list(targets))]
    while stack:
        node, is_leaving = stack.pop()
        if is_leaving:
            del path[node.name]
            ordered[node.name] = node
        elif node.name in path:
            names = list(path)
            raise CycleInWorkflowError(names[names.index(node.name) :][::-1])
        elif node.name not in ordered and not (skip and skip(node)):
            path[node.name] = None
            stack += [(node, True), *((each, False) for each in reversed(node.upstream))]
    return list(ordered.values())
