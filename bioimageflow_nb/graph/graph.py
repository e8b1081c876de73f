"""The named nodes of one workflow, with its inputs and outputs."""

import copy
import dataclasses
import functools
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

from bioimageflow_nb.core.model import MISSING, Field, fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.checks import faults_of
from bioimageflow_nb.graph.errors import (
    CycleInWorkflowError,
    GraphError,
    OutdatedCellError,
    ValidationError,
    ValidationErrorKind,
)
from bioimageflow_nb.graph.interface import InputKind, Port, WorkflowInput, WorkflowOutput
from bioimageflow_nb.graph.nesting import WorkflowNode, scope_of
from bioimageflow_nb.graph.node import REMOVED, ColumnRef, Node, in_order
from bioimageflow_nb.graph.notebook.ownership import Ledger, advice_on_clash, may_take_over, reads
from bioimageflow_nb.graph.notebook.refreshing import Standing, refuse_stale_variables
from bioimageflow_nb.graph.notebook.snapshots import imprint, is_same
from bioimageflow_nb.graph.notebook.tracking import current_line, current_notebook
from bioimageflow_nb.graph.parameters import converter, explain
from bioimageflow_nb.graph.schema import annotation_schema

if TYPE_CHECKING:
    from bioimageflow_nb.engine.events import ProgressEvent

type News = Literal["edited", "runs changed"] | ProgressEvent
type Subscriber = Callable[[News], None]

_open_graphs: ContextVar[tuple["Graph", ...]] = ContextVar("open_graphs", default=())
_subscribing = threading.Lock()
BOUND = ("constants", "bindings", "tables", "ports", "_table_names", "_edge_ids", "_relative_paths")
current_notebook()  # From now on, the cells that set a node's parameters are known too.


def open_graph() -> "Graph | None":
    """The graph of the innermost `with` block."""
    return next(reversed(_open_graphs.get()), None)


class Graph:
    """The structure of a `Workflow`. A bare `Graph` holds nodes made outside of any, until one adopts them."""

    name = display_name = "workflow"

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._counts: Counter[str] = Counter()
        self._ledger = Ledger(self)
        self._captures: list[list[ValidationError]] = []
        self._subscribers: tuple[Subscriber, ...] = ()
        self._schema_epoch = object()
        self._inputs: dict[str, WorkflowInput] = {}
        self._outputs: dict[str, WorkflowOutput] = {}
        self._ids: dict[str, str] = {}  # An input or an output keeps its id when its cell declares it again.
        # For the copy that a `WorkflowNode` holds: the graph of that node, and this one's inputs as a tool's.
        self._parent: Graph | None = None
        self._as_tool: BaseTool | None = None
        if current_line() and (notebook := current_notebook()):
            notebook.graphs.add(self)

    def __enter__(self) -> Self:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Each node by its name, in the order in which they were added."""
        return MappingProxyType(self._nodes)

    @property
    def inputs(self) -> Mapping[str, WorkflowInput]:
        """What `input` has declared, by name."""
        return MappingProxyType(self._inputs)

    @property
    def outputs(self) -> Mapping[str, WorkflowOutput]:
        """What `output` has published, by name."""
        return MappingProxyType(self._outputs)

    def input(
        self,
        name: str,
        annotation: Any = None,
        *,
        kind: InputKind = "field",
        default: Any = ...,
        id: str | None = None,
    ) -> WorkflowInput:
        """Declare an input. Pass what this returns to tools, in place of a value, a column or a table.

        Args:
            name: Its key in `compute(inputs=...)`, and its keyword where this workflow is called in another.
            annotation: Its type. By default, that of the inputs that it feeds.
            kind: "dataframe" for a whole table.
            default: Without one, each tool that it feeds falls back on the node's constant, or else its own default.
            id: What a saved workflow knows it by.
        """
        default = MISSING if default is ... else default
        if name == "name":
            raise ValueError("An input cannot be called 'name', which names the node. Choose another name.")
        if kind not in ("field", "dataframe") or (kind == "dataframe" and default is not MISSING):
            raise ValueError(f"Input '{name}' must have kind='field', or kind='dataframe' and no default.")
        if annotation is not None and default is not MISSING and default is not None:
            try:
                default = converter(Field(name, annotation))(default)
            except ValueError as error:
                raise ValueError(f"The default of input '{name}' cannot be {default!r:.80}. {explain(error)}") from None
        schema = annotation_schema(annotation) if annotation is not None and kind == "field" else None
        id = self._declare("input", name, id, self._inputs)
        self._inputs[name] = WorkflowInput(id, name, kind, self, annotation, copy.deepcopy(default), schema)
        self._edited()
        return self._inputs[name]

    def output(self, name: str, source: ColumnRef, *, id: str | None = None) -> None:
        """Publish a column. `compute()` returns the published columns, and a nested workflow's node has them."""
        if not isinstance(source, ColumnRef):
            raise TypeError(f"Output '{name}' takes a column, as in node[\"column\"]; got {source!r:.80}.")
        if source.node._is_removed:
            refuse_stale_variables([source.node])
        self._adopt(source.node)
        self._outputs[name] = WorkflowOutput(self._declare("output", name, id, self._outputs), name, source)
        self._edited()

    def expose_input(
        self,
        node: Node | str,
        target: Port,
        *,
        name: str,
        annotation: Any = None,
        kind: InputKind = "field",
        default: Any = ...,
        id: str | None = None,
    ) -> WorkflowInput:
        """Declare an input that feeds a field of a node, or a table at the next position. Its constant is kept."""
        node = self._node(node)
        is_taken = target in node.bindings or target in node._table_names or node._owner is not self
        tables = len(node.tables) + sum(isinstance(port, int) for port in node.ports.keys() - {target})
        if is_taken or (isinstance(target, int) and (target != tables or not hasattr(node.tool, "transform"))):
            raise GraphError(f"Input {target!r} of node '{node.name}' is not free to take an input of '{self.name}'.")
        if annotation is None and (field := fields_of(node.tool.Inputs).get(str(target))):
            annotation = field.annotation
        inputs = dict(self._inputs)
        given = self.input(name, annotation, kind=kind, default=default, id=id)
        with self._editing(node, "ports"):
            ports, node.ports = node.ports, node.ports | {target: name}
            for fault in faults_of(node):
                if fault.field == str(target) or fault.kind is ValidationErrorKind.SOURCE_TOOL_UPSTREAM:
                    self._inputs, node.ports = inputs, ports
                    raise fault
        return given

    def __call__(self, /, name: str | None = None, **inputs: Any) -> WorkflowNode:
        """Add a copy of this workflow to another, as one step. Each input is a constant, a column or a table."""
        from bioimageflow_nb.graph.building import nest

        return nest(self, inputs, name)

    def enable(self, *nodes: Node | str) -> None:
        """Enable nodes, given as such or by name."""
        for node in [self._node(each) for each in nodes]:
            node.enable()

    def disable(self, *nodes: Node | str) -> None:
        """Skip nodes, and all that is downstream of them, until they are enabled again."""
        for node in [self._node(each) for each in nodes]:
            node.disable()

    def remove(self, *nodes: Node | str) -> None:
        """Take nodes out, given as such or by name, with the outputs that they publish. Their stored results stay.

        Raises:
            GraphError: If a node that stays reads one of them.
        """
        chosen = {node.name: node for node in map(self._node, nodes)}
        if inner := [name for name, node in chosen.items() if node._owner is not self]:
            raise GraphError(f"Node '{inner[0]}' lies in a nested workflow. Remove it with node.workflow.remove(node).")
        readers: list[str] = []
        for node in self._in_order():
            if node.name not in chosen and any(each.name in chosen or each.name in readers for each in node.upstream):
                readers.append(node.name)
        if readers:
            raise GraphError(
                f"Other nodes still need {', '.join(map(repr, chosen))}. Give them another input, or remove them "
                f"too: wf.remove({', '.join(map(repr, [*chosen, *readers]))})."
            )
        for node in chosen.values():
            outputs = {name: each for name, each in self._outputs.items() if each.source.node.name == node.name}
            with self._editing(node, undo=functools.partial(self._put_back, node, node.name, outputs)):
                self._outputs = {name: each for name, each in self._outputs.items() if name not in outputs}
                self._take_out(node)

    def validate(self) -> list[ValidationError]:
        """Every fault of the graph as it is now. Nothing runs."""
        try:
            nodes = self._in_order()
            Standing(self).refuse()
        except CycleInWorkflowError as error:
            return [error.to_validation_error(error.nodes[0])]
        except OutdatedCellError as error:
            return [error.to_validation_error(None)]
        return [error for node in nodes for error in errors_of(node)]

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Follow the workflow as its views do. Returns the function that ends the subscription.

        Args:
            subscriber: Called with each `ProgressEvent`, with "edited" when the plan may have changed, and with
                "runs changed" when a run begins or ends. It may be called on a run's thread, and holds that up.
        """

        def unsubscribe() -> None:
            with _subscribing:
                self._subscribers = tuple(each for each in self._subscribers if each is not own)

        own = functools.partial(subscriber)  # One function may be subscribed twice.
        with _subscribing:
            self._subscribers += (own,)
        return unsubscribe

    @contextmanager
    def capture_errors(self) -> Iterator[list[ValidationError]]:
        """Collect the faults of the nodes made in this block in the list that it yields, rather than raise them."""
        self._captures.append([])
        try:
            with self:
                yield self._captures[-1]
        finally:
            self._captures.pop()

    @property
    def _is_loose(self) -> bool:
        return type(self) is Graph

    def _blank(self) -> "Graph":
        """A graph with this one's settings and no nodes."""
        return Graph()

    def _declare(self, kind: str, name: str, id: str | None, alike: Mapping[str, Any]) -> str:
        """The id of a new input or output. A cell that runs again replaces its own."""
        if not (isinstance(name, str) and name) or id == "":
            raise ValueError(f"The name and the id of an {kind} must be text that is not empty; got {name!r}, {id!r}.")
        line, ledger = current_line(), self._ledger
        earlier = alike.get(name) if may_take_over(line, ledger.declared_by.get(name)) else None
        declared: list[WorkflowInput | WorkflowOutput] = [*self._inputs.values(), *self._outputs.values()]
        for other in declared:
            if other is not earlier and (other.name == name or other.id == id):
                clash = f"named '{name}'" if other.name == name else f"with the id '{id}'"
                advice = advice_on_clash(line, ledger.declared_by.get(other.name))
                raise ValueError(f"The workflow '{self.name}' already has an input or output {clash}. {advice}")
        ledger.declare(name, line)
        return id or self._ids.setdefault(f"{kind}/{name}", f"{kind}-{uuid.uuid4().hex}")

    def _in_order(self) -> list[Node]:
        return in_order(tuple(self._nodes.values()), skip=lambda node: node._is_removed)

    def _node(self, node: Node | str) -> Node:
        if isinstance(node, Node):
            if node._is_removed:
                refuse_stale_variables([node])
            if scope_of(node)[0] is not self:
                self._adopt(node)
            return node
        if not isinstance(node, str):
            raise TypeError(f"Expected a node or its name; got {node!r}.")
        outer, _, inner = node.partition("/")
        if inner and isinstance(nested := self._nodes.get(outer), WorkflowNode):
            return nested.workflow._node(inner)
        if node not in self._nodes:
            raise KeyError(f"There is no node '{node}'. {suggest(node, self._nodes, 'nodes')}")
        return self._nodes[node]

    def _report(self, node: Node, fault: GraphError) -> None:
        if not self._captures:
            raise fault
        self._captures[-1].append(fault.to_validation_error(node.name))

    def _adopt(self, node: Node) -> None:
        """Take over a node that was made outside of any workflow, with all that it is connected to."""
        former = node._owner
        if former is self:
            return
        if not former._is_loose:
            refuse_stale_variables()
            raise GraphError(
                f"Node '{node.name}' belongs to another workflow. If you have run the cell that makes the workflow "
                f"again, run the cells that add to it again too."
            )
        for each in former._in_order():
            each._owner = self
            self._add(each, self._name(each))
        self._ledger.adopt(former._ledger)
        former._nodes = {}

    def _name(self, node: Node) -> Node | None:
        """Give a node the name that it will have here. Returns the node that it will replace, if any."""
        if node._is_named and (earlier := self._nodes.get(node.name)):
            is_alike = is_same(imprint(earlier.constants), imprint(node.constants))
            if may_take_over(node._line, earlier._line, is_alike=is_alike) and not reads(node, earlier):
                return earlier
            advice = advice_on_clash(node._line, earlier._line)
            message = f"This workflow already has a node named '{node.name}'. {advice}"
            self._report(node, GraphError(message, kind=ValidationErrorKind.DUPLICATE_NAME))
        if not node._is_named or node.name in self._nodes:
            tool_name = type(node.tool).__name__
            while (name := f"{tool_name}_{self._counts[tool_name] + 1}") in self._nodes:
                self._counts[tool_name] += 1
            node.name = name
        return None

    def _add(self, node: Node, replaced: Node | None) -> None:
        self._ledger.add(node, replaced)
        self._edited()

    def _take_out(self, node: Node) -> None:
        del self._nodes[node.name]
        self._counts.clear()
        node.name, node._is_removed = node.name + REMOVED, True

    def _put_back(self, node: Node, name: str, outputs: dict[str, WorkflowOutput]) -> None:
        if name not in self._nodes:
            node.name, node._is_removed = name, False
            self._nodes[name] = node
            self._outputs |= {name: each for name, each in outputs.items() if name in self._ledger.declared_by}

    def _editing(
        self, node: Node, *attributes: str, undo: Callable[[], None] | None = None
    ) -> AbstractContextManager[None]:
        """Change a node's attributes within this, so that the change belongs to the running cell."""
        if node._is_removed:
            refuse_stale_variables([node])
        ledger = scope_of(node)[0]._ledger
        ledger.make_way(node)
        before = {attribute: getattr(node, attribute) for attribute in attributes}
        return ledger.editing(node, undo or functools.partial(vars(node).update, before))

    def _publish(self, news: News) -> None:
        for subscriber in self._subscribers:
            subscriber(news)

    def _edited(self) -> None:
        self._as_tool = None
        self._publish("edited")
        if self._parent:
            self._parent._schema_epoch = object()
            self._parent._edited()


def errors_of(node: Node) -> list[ValidationError]:
    """The faults of a node, and of all that it holds, as records."""
    errors = []
    for fault in faults_of(node):
        port = 0 if fault.kind is ValidationErrorKind.SOURCE_TOOL_UPSTREAM else fault.field or ""
        errors.append(dataclasses.replace(fault.to_validation_error(node.name), edge_id=node._edge_ids.get(port)))
    if isinstance(node, WorkflowNode):
        errors += [dataclasses.replace(each, path=(node.name, *each.path)) for each in node.workflow.validate()]
    return list(dict.fromkeys(errors))
