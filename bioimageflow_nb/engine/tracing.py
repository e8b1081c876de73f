"""Follow the rows of a table back to the files that they came from."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from bioimageflow_nb.core.arguments import parse_index_lineage
from bioimageflow_nb.core.urls import is_url
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.alignment import position_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.table_tool import DataFrameTool, overrides

if TYPE_CHECKING:
    import pandas as pd

# For each row of the traced table, the label under which to look for it in another table, if there is one.
type Labels = list[str | None]


def files_behind(target: Node, results: Mapping[str, Result]) -> "pd.DataFrame":
    import pandas as pd

    index = results[target.name].table.index
    nodes = in_order([target])
    labels: dict[str, Labels] = {target.name: list(index)}
    for node in reversed(nodes):
        for upstream in node.upstream:
            follow = _link(node, upstream, results[node.name])
            found = [None if label is None else follow(label) for label in labels[node.name]]
            known = labels.get(upstream.name, found)
            labels[upstream.name] = [new if old is None else old for old, new in zip(known, found, strict=True)]

    columns: dict[str, list[str | None]] = {}
    for node in nodes:
        table = results[node.name].table
        positions = {label: position for position, label in enumerate(table.index)}
        rows = [None if label is None else position_of(label, positions) for label in labels[node.name]]
        for name in table.names:
            values = table.column(name)
            first = next((value for value in values if value is not None), None)
            if isinstance(first, str) and (os.path.isabs(first) or is_url(first)):
                columns[f"{node.name}.{name}"] = [None if row is None else values[row] for row in rows]
    earliest = [next((path for path in paths if path), None) for paths in zip(*columns.values(), strict=True)]
    traced = {name: paths for name, paths in columns.items() if any(paths)}
    return pd.DataFrame({"source": earliest or None, **traced}, index=pd.Index(index, dtype="str"), dtype="str")


def _link(node: Node, upstream: Node, result: Result) -> Callable[[str], str | None]:
    """Turns the label of one of a node's rows into the label that it had upstream."""
    tool = node.tool
    if not isinstance(tool, DataFrameTool):
        return lambda label: label if upstream.name in result.facts["descends_from"] else None
    relation, position = result.facts["descent"]
    # Where a tool pairs rows by its own rule, its labels say nothing of the other tables' rows.
    is_parent = node.tables[position].name == upstream.name or not overrides(type(tool), "merge_dataframes")

    def follow(label: str) -> str | None:
        if relation == "new":
            origin = tool._origin_of(label)
            return origin[1] if origin and node.tables[origin[0]].name == upstream.name else None
        if not is_parent:
            return None
        return parse_index_lineage(label)[0] if relation == "regrouped" else label

    return follow
