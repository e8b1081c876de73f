"""Follow the rows of a table back to the files that they came from."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR, parse_index_lineage
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.alignment import ALL_ROWS, group_of, position_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.table_tool import DataFrameTool, overrides

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class _Members:
    """The rows behind a group. It is hashed by identity, so that all who share it have it followed only once."""

    labels: Sequence[str]


# What stands in another table behind a row of the traced one, if anything does.
type _Behind = str | _Members | None


def files_behind(target: Node, results: Mapping[str, Result]) -> "pd.DataFrame":
    """A cell holds a path, or a list of them where many files stand behind a row."""
    import pandas as pd

    index = pd.Index(results[target.name].table.index, dtype="str")
    nodes = in_order([target])
    behind: dict[str, list[_Behind]] = {target.name: list(index)}
    for node in reversed(nodes):
        for upstream in node.upstream:
            found = list(map(_for_members(_step(node, upstream, results)), behind[node.name]))
            known = behind.get(upstream.name, found)
            # A site's own file says more than all those of its plate.
            behind[upstream.name] = [
                min(old, new, key=lambda each: (each is None, isinstance(each, _Members)))
                for old, new in zip(known, found, strict=True)
            ]

    columns: dict[str, list[Any]] = {}
    for node in nodes:
        table = results[node.name].table
        positions = {label: position for position, label in enumerate(table.index)}
        for name in (name for name in table.names if _holds_paths(table.column(name))):
            columns[f"{node.name}.{name}"] = list(map(_lookup(table.column(name), positions), behind[node.name]))
    sources = [next((path for path in paths if path), None) for paths in zip(*columns.values(), strict=True)]
    traced = {"source": sources or [None] * len(index)} | {name: paths for name, paths in columns.items() if any(paths)}
    dtypes = {name: object if list in map(type, paths) else "str" for name, paths in traced.items()}
    return pd.DataFrame({name: pd.Series(paths, index, dtypes[name]) for name, paths in traced.items()})


def _holds_paths(values: list[Any]) -> bool:
    first = next((value for value in values if value is not None), None)
    return isinstance(first, str) and (os.path.isabs(first) or is_url(first))


def _lookup(values: list[Any], positions: Mapping[str, int]) -> Callable[[_Behind], Any]:
    @cache
    def value_of(row: _Behind) -> Any:
        if isinstance(row, _Members):
            return list(dict.fromkeys(filter(None, map(value_of, row.labels))))
        return None if row is None or (position := position_of(row, positions)) is None else values[position]

    return value_of


def _for_members(step: Callable[[str], _Behind]) -> Callable[[_Behind], _Behind]:
    @cache
    def follow(row: _Behind) -> _Behind:
        if not isinstance(row, _Members):
            return None if row is None else step(row)
        found = [each for each in dict.fromkeys(map(step, row.labels)) if each is not None]
        labels = [label for each in found for label in (each.labels if isinstance(each, _Members) else [each])]
        return _Members(labels) if labels else None

    return follow


def _step(node: Node, upstream: Node, results: Mapping[str, Result]) -> Callable[[str], _Behind]:
    """Turns the label of one of a node's rows into what stands behind it upstream."""
    result = results[node.name]
    groupings = [results[each].lineage.grouping for each in result.facts.get("looked_up", {}).get(upstream.name, ())]
    route = [each for each in groupings if each]
    if "members" in result.facts:
        members = result.facts["members"] or {ALL_ROWS: result.facts.get("all_rows", [])}
        gathered = {group: _Members([group_of(row, route) or row for row in rows]) for group, rows in members.items()}
        return lambda label: gathered.get(label.partition(INDEX_SEPARATOR)[0])
    link = _link(node, upstream, result)
    return lambda label: None if (own := link(label)) is None else group_of(own, route)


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
