"""Which rows of several tables belong together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.graph.errors import IndexAlignmentError
from bioimageflow_nb.graph.labels import aligned, as_labels

ALL_ROWS = "all"  # The label of a row that stands for a whole table.


@dataclass(frozen=True, eq=False)
class Objects:
    """Where the ids of a table of objects come from.

    Attributes:
        images: For each row that has objects, whether they have a time, and the label images that their ids may be of.
        made_from: For each node so far that made label images from others, by the path of each: whether it is declared
            to have their ids, and their paths.
    """

    images: Mapping[str, tuple[bool, Sequence[str]]]
    made_from: Sequence[Mapping[str, tuple[bool, Sequence[str]]]]


@dataclass(frozen=True, eq=False)
class Split:
    """A node that turned single rows into several.

    Attributes:
        children: How many rows each split row became. None where their order means nothing outside the node.
        index: Gives the node's rows.
        objects: Where the rows are objects, and so are named by `object_row`.
    """

    node: str
    children: Mapping[str, int] | None = None
    index: Callable[[], Sequence[str]] = tuple
    objects: Objects | None = None


@dataclass(frozen=True, eq=False)
class Grouping:
    """A node that gathered rows into groups.

    Attributes:
        of: The lineage of those rows.
        members: The rows of each group. None for the one group of a whole table, which goes with any row at all.
        is_whole: False where groups were left out, since some of their rows are missing.
        only_row: The label of that one group.
    """

    node: str
    of: "Lineage"
    members: Mapping[str, Sequence[str]] | None
    is_whole: bool = True
    only_row: str = ALL_ROWS

    @cached_property
    def _groups(self) -> dict[str, str]:
        return {row: group for group, rows in (self.members or {}).items() for row in rows}

    @cached_property
    def _groups_of_parents(self) -> dict[str, str | None]:
        """An image is in the group that has all of its objects, and in none if they lie in several."""
        found: dict[str, str | None] = {}
        for row, group in self._groups.items():
            for parent in ancestors(row):
                found[parent] = group if found.get(parent, group) == group else None
        return found

    def group_of(self, label: str) -> str | None:
        if self.members is None:
            return self.only_row
        own = next((self._groups[each] for each in (label, *ancestors(label)) if each in self._groups), None)
        return self._groups_of_parents.get(label) if own is None else own


def constant_grouping(node: str) -> Grouping:
    """A node that takes no column runs once. Its row goes with any other, as its constants would."""
    return Grouping(node, Lineage(node), None, only_row="0")


type Route = Sequence[Grouping]
"""The groupings that lead from a row to its group, as from a site to its well and on to the well's plate."""


@dataclass(frozen=True)
class Lineage:
    """The node that named a table's rows, and those that have split them since. `grouping` is for rows of groups."""

    root: str
    splits: tuple[Split, ...] = ()
    grouping: Grouping | None = None

    def then(self, split: Split) -> "Lineage":
        return replace(self, splits=(*self.splits, split))

    def route_from(self, root: str) -> Route | None:
        """How a row that descends from `root` finds its one row in a table of this lineage, if that holds groups."""
        if (grouping := self.grouping) is None or self.splits or self.root == root:
            return None
        if grouping.members is None or grouping.of.root == root:
            return [grouping]
        before = grouping.of.route_from(root)
        return before and [*before, grouping]


def group_of(label: str, route: Route) -> str | None:
    found: str | None = label
    for grouping in route:
        found = None if found is None else grouping.group_of(found)
    return found


def routes_of(node: str, lineages: Mapping[str, Lineage]) -> dict[str, Route]:
    """The inputs of a node that hold groups of the other inputs' rows, and the way to each.

    Raises:
        IndexAlignmentError: If the rows of no input lead to those of all the others.
    """
    for root in dict.fromkeys(lineage.root for lineage in lineages.values()):
        routes = {name: each.route_from(root) for name, each in lineages.items() if each.root != root}
        if all(routes.values()):
            return {name: route for name, route in routes.items() if route}
    if not lineages:
        return {}
    raise _unrelated(node, lineages)


def _unrelated(node: str, lineages: Mapping[str, Lineage]) -> IndexAlignmentError:
    one = max(lineages, key=lambda name: (lineages[name].grouping is None, len(lineages[name].splits)))
    root = lineages[one].root
    other = next(name for name, each in lineages.items() if each.root != root and not each.route_from(root))
    why = f"they come from unrelated tables ('{root}' and '{lineages[other].root}')"
    grouping = lineages[other].grouping
    if grouping and grouping.only_row == ALL_ROWS and replace(lineages[other], splits=()).route_from(root):
        why = f"'{lineages[other].splits[0].node}' has made several rows of one group"
    return IndexAlignmentError(
        f"Node '{node}' cannot line up the rows of '{one}' and '{other}': {why}. Say how they pair "
        f"with JoinOnColumn or CrossJoin, and take every column from the joined table."
    )


def common_lineage(node: str, lineages: Mapping[str, Lineage]) -> Lineage:
    """The finest of the lineages of a node's inputs, given by the name of each.

    Two tables of objects pass. Whether their ids agree may take a look at their images, which is for the engine.

    Raises:
        IndexAlignmentError: If equal labels in two of them would not mean the same thing.
    """
    routes = routes_of(node, lineages)
    finest_name = max((name for name in lineages if name not in routes), key=lambda name: len(lineages[name].splits))
    finest = lineages[finest_name]
    for name, lineage in paired_by_label(node, lineages).items():
        opening = f"Node '{node}' cannot line up the rows of '{finest_name}' and '{name}':"
        for ours, theirs in zip(finest.splits, lineage.splits, strict=False):
            if ours.node == theirs.node or (ours.objects and theirs.objects):
                continue
            if _diverges(ours, theirs) or _diverges(theirs, ours):
                raise IndexAlignmentError(
                    f"{opening} '{ours.node}' and '{theirs.node}' have split the same rows in different ways. "
                    f"Say how they pair with JoinOnColumn or CrossJoin. Objects pair by themselves where each tool "
                    "returns one row for each id, in a column `label: int`, with `time: int` in a series."
                )
    return finest


def paired_by_label(node: str, lineages: Mapping[str, Lineage]) -> dict[str, Lineage]:
    """The lineages whose labels are compared. For a table of groups it is that of their members."""
    routes = routes_of(node, lineages)
    return {
        name: routes[name][0].of if name in routes else lineage
        for name, lineage in lineages.items()
        if name not in routes or routes[name][0].members is not None
    }


def _diverges(one: Split, other: Split) -> bool:
    if one.children is None or other.children is None:
        return True
    unsplit = set(other.index())
    return any(other.children.get(row, 1 if row in unsplit else count) != count for row, count in one.children.items())


def object_row(image: str, label: int, time: int | None = None) -> str:
    """The row of an object: the same in every table, whichever other objects that has. Rows count from 0, ids from 1.

    >>> object_row("a.tif", 1), object_row("a.tif", 8, time=3)
    ('a.tif::0', 'a.tif::t3_7')
    """
    return f"{image}{INDEX_SEPARATOR}{'' if time is None else f't{time}_'}{label - 1}"


def align(indexes: Sequence[Sequence[str]]) -> tuple[list[str], list[Sequence[int]]]:
    """The rows that every table has, itself or as an ancestor, and where each table has them.

    >>> align([["a", "b", "c"], ["b::0", "b::1", "c"]])
    (['b::0', 'b::1', 'c'], [[1, 1, 2], [0, 1, 2]])
    """
    if all(index == indexes[0] for index in indexes[1:]):
        return list(indexes[0]), [range(len(indexes[0]))] * len(indexes)
    labels, positions = aligned(list(map(as_labels, indexes)))
    return labels.to_pylist(), [list(each) if isinstance(each, range) else each.tolist() for each in positions]


def position_of(label: str, positions: Mapping[str, int]) -> int | None:
    """Where a table has this row or its nearest ancestor."""
    if label in positions:
        return positions[label]
    return next((positions[ancestor] for ancestor in ancestors(label) if ancestor in positions), None)


def ancestors(label: str) -> Iterator[str]:
    while INDEX_SEPARATOR in label:
        label = label.rpartition(INDEX_SEPARATOR)[0]
        yield label


def exploded(parents: Sequence[str]) -> list[str]:
    """Number the labels that repeat.

    >>> exploded(["a", "b", "a"])
    ['a::0', 'b', 'a::1']
    """
    if len(set(parents)) == len(parents):
        return list(parents)
    totals = dict.fromkeys(parents, 0)
    numbers = []
    for parent in parents:
        numbers.append(totals[parent])
        totals[parent] += 1
    return [
        parent if totals[parent] == 1 else f"{parent}{INDEX_SEPARATOR}{number}"
        for parent, number in zip(parents, numbers, strict=True)
    ]
