"""What the engine does for a node that gathers rows into groups, and for the nodes that use its groups."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.alignment import ALL_ROWS, Lineage, routes_of
from bioimageflow_nb.graph.groups import LinedUp, line_up, some_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.table_tool import DataFrameTool, GroupingTool, overrides
from bioimageflow_nb.store import digest_of

if TYPE_CHECKING:
    import pandas as pd


def lined_up(node: str, results: Mapping[str, Result]) -> LinedUp:
    lineages = {name: result.lineage for name, result in results.items()}
    return line_up(node, lineages, {name: result.table.index for name, result in results.items()})


def group_facts(node: str, lineage: Lineage, results: Mapping[str, Result]) -> dict[str, Any]:
    """What a record notes of groups: those that its rows are, and those that it has looked up in `results`."""
    facts: dict[str, Any] = {}
    # A row may move to another group and leave every value of this table as it was. The nodes below must notice.
    if members := _memberships(lineage):
        facts["memberships"] = digest_of(members)
    if routes := routes_of(node, {name: result.lineage for name, result in results.items()}):
        facts["looked_up"] = {name: [each.node for each in route] for name, route in routes.items()}
        if all(result.is_complete for result in results.values()) and (notices := lined_up(node, results).notices()):
            facts["notices"] = notices
    return facts


def _memberships(lineage: Lineage) -> list[Any]:
    grouping = lineage.grouping
    return [list(grouping.members.items()), *_memberships(grouping.of)] if grouping and grouping.members else []


def gathered(
    job: NodeJob, groups: "pd.DataFrame", rows: "pd.DataFrame", arguments: Arguments
) -> tuple["pd.DataFrame", dict[str, Any]]:
    """Of the groups that a `GroupingTool` made of some rows, those that lack no member, and the facts of them."""
    tool = cast(GroupingTool, job.recipe.node.tool)
    members = tool.members(rows, arguments)
    if not job.has_all_rows:
        present = set(rows.index)
        whole = {group for group, every in _foreseen_members(job, arguments).items() if present.issuperset(every)}
        if held := [group for group in members if group not in whole]:
            tool.warn(f"These groups wait, since a row that has failed may belong to them: {some_of(held)}.")
        members = {group: members[group] for group in members if group in whole}
        groups = groups[groups.index.isin(members)]
    if tool.group_columns(arguments):
        return groups, {"descent": ["new", 0], "members": members}
    return groups, {"descent": ["new", 0], "members": None, "all_rows": members.get(ALL_ROWS, [])}


def _foreseen_members(job: NodeJob, arguments: Arguments) -> dict[str, list[str]]:
    """The members that the groups would have if no row had failed. Empty where that cannot be told."""
    node, results = job.recipe.node, job.scope.results
    tool = cast(GroupingTool, node.tool)
    sources = {_source_of(column, node, results) for column in tool.group_columns(arguments)}
    if len(sources) != 1 or (source := sources.pop()) is None:
        return {}
    if source in routes_of(job.name, {name: results[name].lineage for name in (source, *job.upstream)}):
        return {}  # Its rows are groups themselves, and so name no member.
    try:
        return tool.members(results[source].table.to_frame(), arguments)
    except ValueError:  # A row that never got here, such as one that was filtered out, has no group.
        return {}


def _source_of(column: str, node: Node, results: Mapping[str, Result]) -> str | None:
    """The table with no row missing from which a column has come unchanged, through merges alone."""
    source = next((each for each in node.tables if column in results[each.name].table.names), None)
    if source is None or results[source.name].is_complete:
        return None if source is None else source.name
    tool = source.tool
    only_merges = isinstance(tool, DataFrameTool) and not overrides(type(tool), "merge_dataframes", "transform")
    return _source_of(column, source, results) if only_merges else None
