"""The watershed of one array: let each voxel run downhill into a basin, then flood basins over their lowest passes.

Heights are only ever compared, never rounded or added, so the result is exact in every type.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bioimageflow_nb.blocks.segmentation.ids import first_occurrences
from bioimageflow_nb.blocks.segmentation.labelling import find_pieces
from bioimageflow_nb.kernels.regions import Array


def find_basins(heights: Array, seeds: Array, inside: Array, rim: Array | None = None) -> tuple[Array, Array]:
    """The basin of each voxel, and the seed of each basin or 0. Basin 0 is what lies outside.

    Each seed is a basin, and so is each minimum without one. From every voxel, a path that never climbs leads to
    the seed or the minimum of its basin. `rim` marks the voxels that have neighbours beyond the array. Their way down
    is not known, so each is the bottom of a basin.
    """
    # A wall around the array lets a step to a neighbour be one addition to a flat index.
    margins = [(1, 1) if size > 1 else (0, 0) for size in heights.shape]
    seeded = inside & (seeds != 0)
    walled_inside = np.pad(inside, margins)
    shape = walled_inside.shape
    steps = [sign * math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape) if size > 1 for sign in (-1, 1)]
    wall = _highest(heights.dtype)
    levels = np.pad(np.where(inside, heights, wall), margins, constant_values=wall).ravel()
    walled_seeded = np.pad(seeded, margins).ravel()

    downhill, stuck = _descend(levels, walled_inside.ravel() & ~walled_seeded, steps)
    _drain_plateaus(downhill, stuck, levels, walled_inside.ravel(), steps)

    seed_ids, seed_basins = np.unique(seeds[seeded], return_inverse=True)
    minima = find_pieces(stuck.reshape(shape), connectivity=1)
    bottoms = minima.with_values(minima.values + len(seed_ids)).decode().ravel()
    bottoms[walled_seeded] = seed_basins + 1
    count = int(minima.values.max(initial=0))
    if rim is not None:
        ends = np.flatnonzero(np.pad(rim & inside & ~seeded, margins).ravel() & ~stuck)
        downhill[ends], bottoms[ends] = ends, len(seed_ids) + count + 1 + np.arange(len(ends))
        count += len(ends)
    core = tuple(slice(before, size - after) for (before, after), size in zip(margins, shape, strict=True))
    moving = np.flatnonzero(walled_inside) if 2 * np.count_nonzero(inside) < inside.size else None
    basins = bottoms[_follow(downhill, moving).reshape(shape)[core]]
    return basins, np.pad(seed_ids, (1, count))


def _descend(levels: Array, free: Array, steps: Sequence[int]) -> tuple[Array, Array]:
    """The index of each free voxel's lowest neighbour, and which have no lower one. All others point to themselves."""
    lowest, choice = levels.copy(), np.zeros(len(levels), np.uint8)
    for number, step in enumerate(steps, start=1):
        here, there = (slice(-step), slice(step, None)) if step > 0 else (slice(-step, None), slice(step))
        chosen, least, neighbour = choice[here], lowest[here], levels[there]
        offered = (neighbour < least) * np.uint8(number)
        np.maximum(chosen, offered, out=chosen)
        np.minimum(least, neighbour, out=least)
    choice *= free
    downhill = np.array([0, *steps]).take(choice)
    downhill += np.arange(len(levels))
    return downhill, free & (choice == 0)


def _drain_plateaus(downhill: Array, stuck: Array, levels: Array, inside: Array, steps: Sequence[int]) -> None:
    """Point each voxel of a plateau towards the nearest outlet or seed on it. Only minima are left `stuck`."""
    beside, plateaus = np.zeros_like(stuck), np.flatnonzero(stuck)
    for step in steps:
        beside[plateaus + step] = True
    front = np.flatnonzero(beside & inside & ~stuck)
    while front.size:
        reached, level = [], levels[front]
        for step in steps:
            voxels = front + step
            voxels = voxels[stuck[voxels] & (levels[voxels] == level)]
            stuck[voxels], downhill[voxels] = False, voxels - step
            reached.append(voxels)
        front = np.concatenate(reached)


def _follow(pointers: Array, moving: Array | None = None) -> Array:
    """Where each chain of pointers ends. Every round doubles the distance covered, for all or for those `moving`."""
    targets = pointers if moving is None else pointers[moving]
    while not np.array_equal(further := pointers.take(targets), targets):
        targets = further
        if moving is None:
            pointers = targets
        else:
            pointers[moving] = targets
    return pointers


def _highest(dtype: np.dtype[Any]) -> Any:
    return dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)


@dataclass(frozen=True)
class Passes:
    """Pairs of neighbouring voxels in different basins.

    Attributes:
        first: The basin of one voxel.
        second: The basin of the other.
        high: The greater of their heights, which is that of the pass.
        low: The smaller, which decides between passes of one height.
    """

    first: Array
    second: Array
    high: Array
    low: Array

    @classmethod
    def between(cls, basins: Array, heights: Array, axes: Iterable[int]) -> Self:
        """The passes along `axes` between the basins of an array."""
        flat, levels, inside = basins.ravel(), heights.ravel(), basins.ravel() != 0
        parts = []
        for axis in axes:
            step = math.prod(basins.shape[axis + 1 :])
            crossing = np.zeros(basins.shape, bool)
            crossing.ravel()[:-step] = (flat[:-step] != flat[step:]) & inside[:-step] & inside[step:]
            np.moveaxis(crossing, axis, 0)[-1] = False
            at = np.flatnonzero(crossing)
            here, there = levels.take(at), levels[step:].take(at)
            parts.append(cls(flat.take(at), flat[step:].take(at), np.maximum(here, there), np.minimum(here, there)))
        return cls.join(parts)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*((p.first, p.second, p.high, p.low) for p in parts), strict=True)))

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(column.take(chosen) for column in (self.first, self.second, self.high, self.low)))

    def renamed(self, names: Array, settled: Array) -> Self:
        """The passes that still matter once basin `i` is called `names[i]`: none leads between `settled` ones."""
        passes = type(self)(names.take(self.first), names.take(self.second), self.high, self.low)
        idle = (passes.first == passes.second) | (settled.take(passes.first) & settled.take(passes.second))
        return passes[np.flatnonzero(~idle)]

    def lowest_of_each_pair(self) -> Self:
        keys = np.minimum(self.first, self.second) << 32 | np.maximum(self.first, self.second)
        pairs, groups = np.unique(keys, return_inverse=True)
        return self[self.lowest([groups], len(pairs))[1]]

    def lowest(self, groupings: Sequence[Array], count: int) -> tuple[Array, Array]:
        """Which of `count` groups have a pass, and the index of the lowest. A grouping names each pass's group."""
        floor = np.full(count, _highest(self.high.dtype))
        for groups in groupings:
            np.minimum.at(floor, groups, self.high)
        tied = [np.flatnonzero(self.high == floor.take(groups)) for groups in groupings]
        owners = np.concatenate([groups[chosen] for groups, chosen in zip(groupings, tied, strict=True)])
        candidates = np.concatenate(tied)
        order = np.lexsort((candidates, self.low[candidates]))
        best = first_occurrences(owners[order], count)
        found = np.flatnonzero(best < len(order))
        return found, candidates[order[best[found]]]


def flood(passes: Passes, anchored: Array) -> Array:
    """For each basin, the anchored one that reaches it over the lowest pass, or a loose one if none does.

    This is Borůvka's algorithm for a minimum spanning forest. In each round, every loose basin spills over its lowest
    pass, which at least halves their number.
    """
    basins = owners = np.arange(len(anchored))
    while len(passes.first):
        spilling, over = passes.lowest([passes.first, passes.second], len(basins))
        into = basins.copy()
        into[spilling] = passes.first[over] + passes.second[over] - spilling
        # Of two basins that spill into each other, one stays.
        stays = anchored | ((into[into] == basins) & (basins < into) & ~anchored[into])
        into = _follow(np.where(stays, basins, into))
        owners, passes = into[owners], passes.renamed(into, anchored)
    return owners
