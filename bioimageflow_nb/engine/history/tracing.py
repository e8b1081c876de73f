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
from bioimageflow_nb.graph.labels import as_index, depths_of, parents_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.table_tool import DataFrameTool, overrides
from bioimageflow_nb.store import Table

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
    import numpy as np

    nodes, labels = in_order([target]), results[target.name].table.labels
    files = {node.name: _path_columns(results[node.name].table) for node in nodes}
    index = as_index(labels)
    if _tells_siblings_apart(nodes, files, results):
        return _trace(target, index, files, results)
    # A million objects then take as long as their images. Rows that were never split each stand for themselves.
    parents = parents_of(labels).indices.fill_null(-1).to_numpy()
    families = np.where(parents < 0, -1 - np.arange(len(parents)), parents)
    _, firsts, family = np.unique(families, return_index=True, return_inverse=True)
    return _trace(target, index[firsts], files, results).take(family).set_axis(index)


def _tells_siblings_apart(nodes: Sequence[Node], files: Mapping[str, list[str]], results: Mapping[str, Result]) -> bool:
    """Whether rows that were split from one may have files of their own, or lie in groups that do."""
    grouped = {each.name for node in nodes if results[node.name].facts.get("members") for each in node.upstream}
    return any(depths_of(results[name].table.labels).any() for name in files if files[name] or name in grouped)


def _trace(
    target: Node, index: "pd.Index[str]", files: Mapping[str, list[str]], results: Mapping[str, Result]
) -> "pd.DataFrame":
    import pandas as pd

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
    for node in (node for node in nodes if files[node.name]):
        table = results[node.name].table
        positions = {label: position for position, label in enumerate(table.index)}
        for name in files[node.name]:
            columns[f"{node.name}.{name}"] = list(map(_lookup(table.column(name), positions), behind[node.name]))
    sources = [next((path for path in paths if path), None) for paths in zip(*columns.values(), strict=True)]
    traced = {"source": sources or [None] * len(index)} | {name: paths for name, paths in columns.items() if any(paths)}
    dtypes = {name: object if list in map(type, paths) else "str" for name, paths in traced.items()}
    return pd.DataFrame({name: pd.Series(paths, index, dtypes[name]) for name, paths in traced.items()})


def _path_columns(table: Table) -> list[str]:
    """Those whose first value is a path. The others are never turned into Python objects."""
    likely = (name for name in table.names if any(map(_is_path, table.texts(name))))
    return [name for name in likely if _is_path(next((each for each in table.column(name) if each is not None), None))]


def _is_path(value: object) -> bool:
    return isinstance(value, str) and (os.path.isabs(value) or is_url(value))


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
