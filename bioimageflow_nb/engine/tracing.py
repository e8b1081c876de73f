"""Follow the rows of a table back to the files that they came from."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.alignment import position_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import pandas as pd

# For each row of the traced table, its row in another table, if it has one.
type Rows = list[int | None]


def files_behind(target: Node, results: Mapping[str, Result]) -> "pd.DataFrame":
    import pandas as pd

    index = results[target.name].table.index
    nodes = in_order([target])
    rows: dict[str, Rows] = {target.name: list(range(len(index)))}
    for node in reversed(nodes):
        for upstream in node.upstream:
            found = _rows_upstream(node, upstream, rows[node.name], results)
            known = rows.get(upstream.name, found)
            rows[upstream.name] = [new if old is None else old for old, new in zip(known, found, strict=True)]

    columns: dict[str, list[str | None]] = {}
    for node in nodes:
        table = results[node.name].table
        for name in table.names:
            values = table.column(name)
            first = next((value for value in values if value is not None), None)
            if isinstance(first, str) and os.path.isabs(first):
                columns[f"{node.name}.{name}"] = [None if row is None else values[row] for row in rows[node.name]]
    earliest = [next((path for path in paths if path), None) for paths in zip(*columns.values(), strict=True)]
    traced = {name: paths for name, paths in columns.items() if any(paths)}
    return pd.DataFrame({"source": earliest or None, **traced}, index=pd.Index(index, dtype="str"), dtype="str")


def _rows_upstream(node: Node, upstream: Node, rows: Rows, results: Mapping[str, Result]) -> Rows:
    ours, theirs = results[node.name], results[upstream.name]
    positions = {label: position for position, label in enumerate(theirs.table.index)}

    def follow(label: str) -> int | None:
        if ours.lineage.root == theirs.lineage.root:
            return position_of(label, positions)
        origin = node.tool._origin_of(label) if isinstance(node.tool, DataFrameTool) else None
        return positions.get(origin[1]) if origin and node.tables[origin[0]].name == upstream.name else None

    return [None if row is None else follow(ours.table.index[row]) for row in rows]
