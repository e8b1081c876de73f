"""Which cards a workflow has, and what each reads, when some of its nested workflows are unfolded."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import Node

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph

type Wiring = dict[str, dict[str, str]]
"""For each scoped name, inputs first: the names that it reads from, with the columns as a label."""

type _Feed = tuple[str, str]
"""A scoped name and one of its columns, or "" for its whole table."""


def wiring_of(graph: "Graph", unfolded: Collection[str] = ()) -> Wiring:
    """An unfolded workflow keeps its own card, after those of its nodes, where it stands for its outputs."""
    return _wiring(graph, unfolded, "", {})


def _wiring(graph: "Graph", unfolded: Collection[str], prefix: str, given: Mapping[str, _Feed]) -> Wiring:
    wiring: Wiring = {}
    for node in graph._in_order():
        name, feeds = prefix + node.name, _feeds(node, prefix, given)
        if isinstance(node, WorkflowNode) and name in unfolded:
            wiring |= _wiring(node.workflow, unfolded, f"{name}/", feeds)
            outputs = node.workflow.outputs.values()
            wiring[name] = _labelled((f"{name}/{each.source.node.name}", each.source.column) for each in outputs)
        else:
            wiring[name] = _labelled(feeds.values())
    return wiring


def _feeds(node: Node, prefix: str, given: Mapping[str, _Feed]) -> dict[str, _Feed]:
    """By the input that they go to. The tables of a tool have no names, only positions."""
    names = node._table_names or [f"table {position}" for position in range(len(node.tables))]
    tables = {name: (prefix + each.name, "") for name, each in zip(names, node.tables, strict=True)}
    columns = {name: (prefix + each.node.name, each.column) for name, each in node.bindings.items()}
    # An input is gone if its cell no longer makes it. The plan then says which cell to run.
    feeds = {name: feed for name, feed in (tables | columns).items() if feed[0][len(prefix) :] in node._owner.nodes}
    return feeds | {str(port): given[name] for port, name in node.ports.items() if name in given}


def _labelled(feeds: Iterable[_Feed]) -> dict[str, str]:
    columns: dict[str, dict[str, None]] = {}
    for source, column in feeds:
        columns.setdefault(source, {})[column] = None
    return {source: ", ".join(filter(None, names)) for source, names in columns.items()}
