"""A tool with its inputs bound: one step of a workflow."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import BaseTool, ProcessingTool, is_batch_tool
from bioimageflow_nb.core.views import html_of
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.graph.errors import BindingError, ColumnNotFoundError, CycleInWorkflowError
from bioimageflow_nb.graph.interface import Port, WorkflowInput
from bioimageflow_nb.graph.parameters import checked_constant, relative_paths_in
from bioimageflow_nb.graph.schema import PASSTHROUGH, Schema, declared_columns
from bioimageflow_nb.graph.table_tool import DataFrameTool, overrides

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.graph.graph import Graph
    from bioimageflow_nb.graph.notebook.cells import Line

REMOVED = " (removed)"  # Ends the name of a node that has left its workflow, where another may take that name.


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
        output_templates: File names in place of the tool's, by output, as the keyword of that name gives them.
    """

    __iter__ = None  # Otherwise Python would iterate by asking for the columns 0, 1, 2...

    def __init__(self, tool: BaseTool, workflow: "Graph", name: str, *, is_named: bool) -> None:
        self.name = name
        self.tool = tool
        self._owner = workflow
        self.constants: dict[str, Any] = {}
        self.bindings: dict[str, ColumnRef] = {}
        self.tables: tuple[Node, ...] = ()
        self.ports: dict[Port, str] = {}  # The workflow's inputs that it gets, by field or by a table's position.
        self.output_templates: dict[str, str] = {}
        self._table_names: tuple[str, ...] = ()
        self._edge_ids: dict[Port, str] = {}
        self._relative_paths: frozenset[str] = frozenset()  # Those that were given from the working folder.
        self._enabled = True
        self._site: Site | None = None
        self._is_temporary = False
        self._is_named = is_named
        self._line: Line | None = None
        self._is_removed = False
        self._twins: tuple[Node, ...] = ()  # The nodes whose place it has taken. They share its attributes.
        self._schema: tuple[object, Schema | None] = (None, None)

    @property
    def workflow(self) -> "Graph":
        """The workflow that it belongs to."""
        return self._owner

    @property
    def enabled(self) -> bool:
        """A disabled node is skipped, with every node downstream of it. Its stored results stay."""
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        with self._owner._editing(self, "_enabled"):
            self._enabled = bool(enabled)

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    @property
    def upstream(self) -> tuple["Node", ...]:
        """The nodes that this one reads, each once."""
        return tuple({node.name: node for node in self._inputs}.values())

    @property
    def _inputs(self) -> list["Node"]:
        """Unlike `upstream`, this keeps nodes apart that share a name, as those of different graphs may."""
        return [*self.tables, *(column.node for column in self.bindings.values())]

    def __getitem__(self, column: str) -> ColumnRef:
        if not isinstance(column, str):
            raise TypeError(f"A column of '{self.name}' is picked by its name; got {column!r}.")
        # While errors are captured, the node that binds the column reports it.
        if not (self._owner._captures or self._is_removed) and (error := self._missing_column(column)):
            raise error
        return ColumnRef(self, column)

    def update(self, **inputs: Any) -> "Node":
        """Change some inputs, to constants or to columns. A faulty change raises, and leaves the node as it was."""
        from bioimageflow_nb.graph.building import update_node

        update_node(self, inputs)
        return self

    def run_on(
        self, job_type: str, job_config: RunnerConfig | None = None, *, max_workers: int | None = None
    ) -> "Node":
        """Run this node's rows elsewhere than the workflow's: "local", "subprocess", "slurm" or "dask".

        Its results stay the same, and stay cached. `max_workers` is how many tasks or threads run at a time.
        """
        if isinstance(self.tool, DataFrameTool):
            raise TypeError(f"Node '{self.name}' works on whole tables, and so always runs in the kernel.")
        site = Site(job_type, job_config, max_workers)
        site.checked()
        with self._owner._editing(self, "_site"):
            self._site = site
        return self

    def temporary(self, enabled: bool = True) -> "Node":
        """Keep this node's files only until the nodes that read them are done. Those stay cached.

        Whatever needs a file later gets it made again, so the tool must give the same file each time. A file over
        1 GiB is deleted only if the tool is declared `repeatable`. A table that `compute` returns has its files until
        the next run, while `peek` and `trace` name them whether they are there or not.

        All of the node's files exist at once for a while if nodes run one at a time, if a batch or a table tool reads
        them, or if a cluster makes them again. A later tool may return such a file's path as it is, but not a link to
        it or a path inside it.
        """
        tool = self.tool
        outputs = fields_of(tool.Outputs).values() if isinstance(tool, ProcessingTool) else ()
        if enabled and (not any(each.holds_paths for each in outputs) or any(each.is_shared for each in outputs)):
            raise TypeError(
                f"Node '{self.name}' cannot be temporary, since it is no step that writes files row by row."
            )
        if enabled and isinstance(tool, ProcessingTool) and is_batch_tool(type(tool)) and not tool.independent_rows:
            raise TypeError(
                f"Node '{self.name}' cannot be temporary, since it makes the files of all its rows at once."
            )
        with self._owner._editing(self, "_is_temporary"):
            self._is_temporary = bool(enabled)
        return self

    def compute(self, **options: Any) -> "pd.DataFrame":
        """Run what this node needs and return its table. The options are those of `Workflow.compute`."""
        from bioimageflow_nb.workflow.single_node import compute_node

        return compute_node(self, **options)

    def get_output_schema(self) -> Schema | None:
        """The columns of this node's table, or None if they are known only after a run."""
        if not isinstance(self.tool, DataFrameTool):
            return self._declared_schema()
        epoch = self._owner._schema_epoch
        if self._schema[0] is not epoch:
            for node in in_order([self], skip=lambda node: node._schema[0] is epoch):
                node._schema = (epoch, node._resolve_schema())
        return self._schema[1]

    @property
    def _table_inputs(self) -> list[str]:
        """The inputs that take a whole table by name, as only a nested workflow's do."""
        return []

    def _reached_by(self, port: Port) -> list[tuple["Node", Port]]:
        """The inputs of tools at which a value for this input ends up."""
        return [(self, port)]

    def _bind(self, inputs: Mapping[str, Any]) -> None:
        """The dicts are replaced and never changed, so a copy of a node is a snapshot of it."""

        def kept(earlier: Mapping[Any, Any]) -> dict[Any, Any]:
            return {name: value for name, value in earlier.items() if name not in inputs}

        self.constants, self.bindings = kept(self.constants), kept(self.bindings)
        self.ports, self._edge_ids = kept(self.ports), kept(self._edge_ids)
        tables = kept(dict(zip(self._table_names, self.tables, strict=False)))
        for name, value in inputs.items():
            if isinstance(value, WorkflowInput):
                self.ports[name] = value.name
            elif isinstance(value, Node) and name in self._table_inputs:
                tables[name] = value
            elif isinstance(value, Node | ColumnRef):
                self.bindings[name] = ColumnRef(value, name) if isinstance(value, Node) else value
            else:
                self.constants[name] = value
                # A faulty value stays as it was given, for the checks to report.
                with contextlib.suppress(BindingError):
                    self.constants[name] = copy.deepcopy(checked_constant(type(self.tool), name, value, self.name))
                    self._relative_paths = self._relative_paths.union(relative_paths_in(value, self.constants[name]))
        if self._table_inputs:
            self._table_names, self.tables = tuple(tables), tuple(tables.values())

    def _declared_schema(self) -> Schema | None:
        opener = getattr(self.tool, "opened_by", None)
        may_add = opener is None or self.constants.get(opener) or opener in self.bindings or opener in self.ports
        return None if may_add and getattr(self.tool, "open_output", None) else declared_columns(type(self.tool))

    def _resolve_schema(self) -> Schema | None:
        if not isinstance(self.tool, DataFrameTool):
            return self._declared_schema()
        if self.ports and overrides(type(self.tool), "resolve_outputs", "resolve_merge_schema"):
            return None
        upstream = [node._schema[1] for node in self.tables] + [None for port in self.ports if isinstance(port, int)]
        schema = self.tool.resolve_merge_schema(upstream, dict(self.constants))
        return None if schema is None or PASSTHROUGH in schema else schema

    def _missing_column(self, column: str, field: str | None = None) -> ColumnNotFoundError | None:
        schema = self.get_output_schema()
        return None if schema is None or column in schema else missing_column(self.name, column, schema, field)

    def __repr__(self) -> str:
        inputs = [node.name for node in self.tables]
        inputs += [f"{name}={value!r}" for name, value in (self.bindings | self.constants).items()]
        return concealed(f"<Node {self.name}: {type(self.tool).__name__}({', '.join(inputs)})>")

    def _repr_html_(self) -> str:
        return html_of(self)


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
