"""The named nodes of one workflow."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Self

from bioimageflow_nb.core.suggest import suggest
from bioimageflow_nb.graph.checks import faults_of
from bioimageflow_nb.graph.errors import CycleInWorkflowError, GraphError, ValidationError, ValidationErrorKind
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.statements import Statement

_open_graphs: ContextVar[tuple["Graph", ...]] = ContextVar("open_graphs", default=())


def open_graph() -> "Graph | None":
    """The graph of the innermost `with` block."""
    return next(reversed(_open_graphs.get()), None)


class Graph:
    """The structure of a `Workflow`. A bare `Graph` holds nodes made outside of any, until one adopts them."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._counts: Counter[str] = Counter()
        self._made_by: dict[Statement, Node] = {}
        self._captures: list[list[ValidationError]] = []
        self._edit_listeners: list[Callable[[], None]] = []
        self._schema_epoch = object()

    def __enter__(self) -> Self:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Each node by its name, in the order in which they were added."""
        return MappingProxyType(self._nodes)

    def enable(self, *nodes: Node | str) -> None:
        """Enable nodes, given as such or by name."""
        for node in [self._node(each) for each in nodes]:
            node.enable()

    def disable(self, *nodes: Node | str) -> None:
        """Skip nodes, and all that is downstream of them, until they are enabled again."""
        for node in [self._node(each) for each in nodes]:
            node.disable()

    def validate(self) -> list[ValidationError]:
        """Every fault of the graph as it is now. Nothing runs."""
        try:
            nodes = in_order(self._nodes.values())
        except CycleInWorkflowError as error:
            return [error.to_validation_error(error.nodes[0])]
        return list(dict.fromkeys(fault.to_validation_error(node.name) for node in nodes for fault in faults_of(node)))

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

    def _node(self, node: Node | str) -> Node:
        if isinstance(node, Node):
            self._adopt(node)
            return node
        if not isinstance(node, str):
            raise TypeError(f"Expected a node or its name; got {node!r}.")
        if node not in self._nodes:
            raise KeyError(f"There is no node '{node}'. {suggest(node, self._nodes, 'nodes')}")
        return self._nodes[node]

    def _terminals(self) -> list[Node]:
        used = {each.name for node in self._nodes.values() for each in node.upstream}
        return [node for name, node in self._nodes.items() if name not in used]

    def _report(self, node: Node, fault: GraphError) -> None:
        if not self._captures:
            raise fault
        self._captures[-1].append(fault.to_validation_error(node.name))

    def _adopt(self, node: Node) -> None:
        """Take over a node that was made outside of any workflow, with all that it is connected to."""
        former = node.workflow
        if former is self:
            return
        if not former._is_loose:
            raise GraphError(
                f"Node '{node.name}' belongs to another workflow. If you have run the cell that makes the workflow "
                f"again, run the cells that add to it again too."
            )
        for each in in_order(former._nodes.values()):
            each.workflow = self
            replaced = self._name(each)
            self._add(each, replaced)

    def _name(self, node: Node) -> Node | None:
        """Give a node the name that it will have here. Returns the node that it will replace, if any."""
        earlier = self._made_by.get(node._statement) if node._statement else None
        # In `image = Smooth()(image=image["image"])`, the earlier node is an input of the new one.
        if earlier and all(each.name != earlier.name for each in in_order(node.upstream)):
            node.name = earlier.name
            return earlier
        if node._is_named and node.name in self._nodes:
            message = f"This workflow already has a node named '{node.name}'. Choose another name."
            self._report(node, GraphError(message, kind=ValidationErrorKind.DUPLICATE_NAME))
        if not node._is_named or node.name in self._nodes:
            tool_name = type(node.tool).__name__
            while (name := f"{tool_name}_{self._counts[tool_name] + 1}") in self._nodes:
                self._counts[tool_name] += 1
            node.name = name
        return None

    def _add(self, node: Node, replaced: Node | None) -> Node:
        if replaced is None:
            self._nodes[node.name] = node
        else:
            # The two objects become one node, so the nodes downstream and the user's variables all follow.
            vars(replaced).update(vars(node))
            node.__dict__ = replaced.__dict__
            self._schema_epoch = object()
        if node._statement:
            self._made_by[node._statement] = self._nodes[node.name]
        self._edited()
        return self._nodes[node.name]

    def _edited(self) -> None:
        for listener in tuple(self._edit_listeners):
            listener()
