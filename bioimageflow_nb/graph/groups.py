"""Line up rows with the groups that they were gathered into, as each site with the flat field of its plate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bioimageflow_nb.graph.alignment import Lineage, Route, align, group_of, routes_of
from bioimageflow_nb.graph.errors import IndexAlignmentError

_NAMED = 5


class LinedUp(NamedTuple):
    """
    Attributes:
        positions: Where each table has each of the rows, or its ancestor, or its group.
        left_out: For each table of groups, the rows whose group it lacks.
    """

    labels: list[str]
    positions: dict[str, Sequence[int]]
    left_out: dict[str, list[str]]

    def notices(self) -> list[str]:
        return [
            f"'{name}' has no row for the group of {some_of(rows)}, so the result has none for these either."
            for name, rows in self.left_out.items()
        ]


def line_up(node: str, lineages: Mapping[str, Lineage], indexes: Mapping[str, Sequence[str]]) -> LinedUp:
    """The rows that a node's input tables have in common. Both mappings are by the name of each table."""
    return line_up_by(node, routes_of(node, lineages), indexes)


def line_up_by(node: str, routes: Mapping[str, Route], indexes: Mapping[str, Sequence[str]]) -> LinedUp:
    """`routes` leads to each of the tables that hold groups.

    Raises:
        IndexAlignmentError: If a row was not among those that were grouped.
    """
    own = [name for name in indexes if name not in routes]
    index, aligned = align([indexes[name] for name in own])
    positions = dict(zip(own, aligned, strict=True))
    left_out = {}
    for name, route in routes.items():
        groups = [group_of(label, route) for label in index]
        if None in groups and all(each.is_whole for each in route):
            raise _ungrouped(
                node, name, route, [row for row, group in zip(index, groups, strict=True) if group is None]
            )
        places: dict[str | None, int] = {label: position for position, label in enumerate(indexes[name])}
        positions[name] = [places.get(group, -1) for group in groups]
        if lacking := [row for row, position in zip(index, positions[name], strict=True) if position < 0]:
            left_out[name] = lacking
    if left_out:
        kept = [row for row in range(len(index)) if all(positions[name][row] >= 0 for name in left_out)]
        index = [index[row] for row in kept]
        positions = {name: [each[row] for row in kept] for name, each in positions.items()}
    return LinedUp(index, {name: positions[name] for name in indexes}, left_out)


def _ungrouped(node: str, table: str, route: Route, rows: list[str]) -> IndexAlignmentError:
    return IndexAlignmentError(
        f"Node '{node}' has no row of '{table}' for {some_of(rows)}, which '{route[-1].node}' put in no one group. "
        f"To pair every row with its group all the same, join the tables with JoinOnColumn on the column that they "
        f"are grouped by, taking that column from Collect()({route[-1].node}, {table}). To leave these rows out, take "
        "the other inputs from the table that was grouped."
    )


def some_of(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - _NAMED} more" if len(labels) > _NAMED else ""
    return ", ".join(map(repr, labels[:_NAMED])) + more
