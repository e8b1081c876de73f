"""Lay a graph out in columns, from left to right. The live graph and the static picture share the result."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from bioimageflow_nb.widgets.graph.wiring import Wiring

type Point = tuple[float, float]

CARD_HEIGHT = 64
_GAP_X, _GAP_Y, _LANE_HEIGHT, _MARGIN = 66, 18, 4, 12
_PORT_SPACING = 22
_LETTER_WIDTH, _MIN_WIDTH, _MAX_WIDTH = 7.4, 130, 210
_STRAIGHTENING_PASSES = 3


@dataclass(frozen=True)
class Card:
    """The box of a node, by its centre."""

    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Link:
    """
    Attributes:
        label: The columns that the target reads. Empty where it takes the whole table.
        points: The start, the control points of a quadratic spline, and the end.
    """

    source: str
    target: str
    label: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Diagram:
    cards: dict[str, Card]
    links: tuple[Link, ...]
    width: float
    height: float


@dataclass(eq=False)
class _Slot:
    """A place in a column: a node, or the lane in which a node's links pass that column."""

    height: float
    before: list["_Slot"] = field(default_factory=list)
    after: list["_Slot"] = field(default_factory=list)
    y: float = 0


def lay_out(wiring: Wiring, titles: Mapping[str, str] | None = None) -> Diagram:
    column_of = _columns(wiring)
    slots = _slots(wiring, column_of)
    columns: list[list[_Slot]] = [[] for _ in set(column_of.values())]
    for (_, column), slot in slots.items():
        columns[column].append(slot)
    height = _place(columns)

    widths = [_MIN_WIDTH] * len(columns)
    for name, column in column_of.items():
        letters = len(name if titles is None else titles[name])
        widths[column] = max(widths[column], min(_MAX_WIDTH, round(letters * _LETTER_WIDTH) + 24))
    lefts = list(itertools.accumulate((width + _GAP_X for width in widths), initial=_MARGIN))
    cards = {name: Card(lefts[at] + widths[at] / 2, slots[name, at].y, widths[at]) for name, at in column_of.items()}

    links = []
    for target, labels in wiring.items():
        end = column_of[target]
        sources = sorted(labels, key=lambda name: slots[name, end - 1].y)
        spacing = min(_PORT_SPACING, (CARD_HEIGHT - 8) / max(1, len(sources)))
        for port, source in enumerate(sources):
            start = column_of[source]
            heights = [slots[source, column].y for column in range(start, end)]
            heights.append(cards[target].y + (port - (len(sources) - 1) / 2) * spacing)
            links.append(Link(source, target, labels[source], _route(lefts[start + 1 : end + 1], heights)))
    return Diagram(cards, tuple(links), max(0, lefts[-1] - _GAP_X) + _MARGIN, height)


def _columns(wiring: Wiring) -> dict[str, int]:
    """Each node follows its inputs, and a node without inputs stands just before its first reader."""
    column_of: dict[str, int] = {}
    readers = defaultdict(list)
    for name, sources in wiring.items():
        column_of[name] = 1 + max((column_of[source] for source in sources), default=-1)
        for source in sources:
            readers[source].append(column_of[name])
    return {name: column or min(readers[name], default=1) - 1 for name, column in column_of.items()}


def _slots(wiring: Wiring, column_of: dict[str, int]) -> dict[tuple[str, int], _Slot]:
    slots = {(name, column): _Slot(CARD_HEIGHT) for name, column in column_of.items()}
    for name, sources in wiring.items():
        for source in sources:
            slot = slots[name, column_of[name]]
            for column in reversed(range(column_of[source], column_of[name])):
                is_joined = (source, column) in slots
                previous = slots.setdefault((source, column), _Slot(_LANE_HEIGHT))
                slot.before.append(previous)
                previous.after.append(slot)
                if is_joined:
                    break
                slot = previous
    return slots


def _place(columns: list[list[_Slot]]) -> float:
    """Order and place each column's slots near their neighbours, sweeping to and fro. Returns the total height."""
    for column in columns:
        _pack(column, [0] * len(column))
    for sweep in range(2 * _STRAIGHTENING_PASSES + 1):
        is_forward = sweep % 2 == 0
        for column in columns if is_forward else reversed(columns):
            wishes = {slot: _wish(slot, slot.before if is_forward else slot.after) for slot in column}
            column.sort(key=wishes.__getitem__)
            _pack(column, [wishes[slot] for slot in column])
    slots = list(itertools.chain(*columns))
    top = min((slot.y - slot.height / 2 for slot in slots), default=0) - _MARGIN
    for slot in slots:
        slot.y = round(slot.y - top)
    return max((slot.y + slot.height / 2 for slot in slots), default=0) + _MARGIN


def _wish(slot: _Slot, neighbours: list[_Slot]) -> float:
    """Nodes line up with nodes and lanes with lanes, where they can."""
    alike = [each for each in neighbours if each.height == slot.height]
    return fmean(each.y for each in alike or neighbours or [slot])


def _pack(column: list[_Slot], wishes: list[float]) -> None:
    """The places nearest to the wishes at which no slots overlap: those that would are moved as one group."""
    steps = ((first.height + second.height) / 2 + _GAP_Y for first, second in itertools.pairwise(column))
    offsets = list(itertools.accumulate(steps, initial=0.0))
    groups: list[tuple[float, float, int]] = []
    for slot, wish, offset in zip(column, wishes, offsets, strict=True):
        # A lane gives way to a node.
        shift, weight, count = wish - offset, 1 if slot.height == CARD_HEIGHT else 1e-4, 1
        while groups and groups[-1][0] > shift:
            other_shift, other_weight, other_count = groups.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        groups.append((shift, weight, count))
    shifts = (shift for shift, _, count in groups for _ in range(count))
    for slot, shift, offset in zip(column, shifts, offsets, strict=True):
        slot.y = shift + offset


def _route(gap_ends: list[int], heights: list[float]) -> tuple[Point, ...]:
    """A link changes its height only in the gaps between columns, early enough to leave room for its label."""
    points: list[Point] = [(gap_ends[0] - _GAP_X, heights[0])]
    for end, (before, after) in zip(gap_ends, itertools.pairwise(heights), strict=True):
        if before != after or end == gap_ends[-1]:
            left = end - _GAP_X
            points += [(left + 1, before), (left + 11, before), (left + 17, after), (left + 39, after)]
    return (*points, (gap_ends[-1], heights[-1]))
