"""Put tiles together by taking each object whole from one tile, for segmenters whose tiles may disagree."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from bioimageflow_nb.blocks.grid import to_roi, write_unit
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.ids import number_in_scan_order
from bioimageflow_nb.blocks.segmentation.runs import Runs
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, roi_shape, widen
from bioimageflow_nb.sources import Source

type _Place = tuple[int, ...]  # A tile's position among the tiles.


@operation
def keep_whole_objects(
    segmented: Source, tile_shape: Shape, overlap: Shape, output: Source, **options: Unpack[RunOptions]
) -> None:
    """Fill `output` with the objects of overlapping tiles, numbered from 1 in scan order.

    Objects of two tiles are rivals if they share more than half of the smaller one. The one that lies farther from
    its tile's edge is kept. Objects so large that no tile sees all of them are joined from their parts.

    Args:
        segmented: Reading a tile with its overlap gives its labels. Each is read several times, and must not change.
        tile_shape: Without the overlap.
        overlap: How far a tile reaches into its neighbours.
        output: For the labels.
        **options: See `RunOptions`.
    """
    if any(margin == 0 and side < size for margin, side, size in zip(overlap, tile_shape, output.shape, strict=True)):
        raise ValueError(f"Tiles that do not overlap would cut objects. Use an overlap of 1 or more; got {overlap}.")
    tiles, tiled = _Tiles(segmented, tile_shape, overlap), options | {"block_shape": tile_shape}
    found = dict(run_blocks(tiles.survey, [segmented], name="Segment tiles", has_return_val=True, **tiled) or ())
    contacts = run_blocks(tiles.compare, [segmented], name="Compare tiles", has_return_val=True, **tiled) or ()
    unit = write_unit(output.shape, [output])
    safe = tuple(math.ceil(side / step) * step for side, step in zip(tile_shape, unit, strict=True))
    paint = partial(tiles.paint, _choose(found, list(itertools.chain(*contacts))))
    run_blocks(paint, [], [output], name="Write objects", **options | {"block_shape": safe})


class _Objects(NamedTuple):
    """What one tile has found, in the order of `ids`.

    Attributes:
        first_voxels: As flat indices into the whole image.
        clearances: How far each lies from the nearest edge at which the tile was cut out. At 0 it may be incomplete.
        is_own: Whether it reaches into the tile proper, and does not lie only in the overlap.
    """

    ids: Array
    sizes: Array
    first_voxels: Array
    clearances: Array
    is_own: Array


class _Contacts(NamedTuple):
    """The objects of two tiles that share more than half of what both tiles see of the smaller one."""

    places: tuple[_Place, _Place]
    ids: tuple[Array, Array]
    shared: Array


class _Choice(NamedTuple):
    """For a tile's `ids`, the final ones, with 0 for a loser. Where two overlap, the lower rank gets the voxel."""

    ids: Array
    final_ids: Array
    ranks: Array


@dataclass(frozen=True)
class _Tiles:
    segmented: Source
    shape: Shape
    overlap: Shape

    def survey(self, block: Any, *_: object) -> tuple[_Place, _Objects]:
        place, whole = self._place(block), self.segmented.shape
        outer = self._outer(place)
        labels = self.segmented[outer]
        runs = Runs.encode(labels)
        ids, firsts, numbers = np.unique(runs.values, return_index=True, return_inverse=True)
        begins, ends = (np.unravel_index(each, labels.shape) for each in (runs.starts, runs.stops - 1))
        clearances = np.full(len(ids), max(whole))
        for begin, end, part, size in zip(begins, ends, outer, whole, strict=True):
            if part.start > 0:
                np.minimum.at(clearances, numbers, begin)
            if part.stop < size:
                np.minimum.at(clearances, numbers, part.stop - part.start - 1 - end)
        corners = [begin[firsts] + part.start for begin, part in zip(begins, outer, strict=True)]
        is_own = np.isin(ids, Runs.encode(labels[relative(to_roi(block), outer)]).values)
        sizes = np.bincount(numbers, runs.stops - runs.starts, len(ids))
        return place, _Objects(ids, sizes, np.ravel_multi_index(corners, whole), clearances, is_own)

    def compare(self, block: Any, *_: object) -> list[_Contacts]:
        place = self._place(block)
        return [
            _Contacts((place, other), *_agreeing(self._read(place, common), self._read(other, common)))
            for other, common in self._reaching(self._outer(place))
            if other > place
        ]

    def paint(
        self, choices: dict[_Place, _Choice], block: Any, _: object, outputs: Sequence[Source], __: object
    ) -> None:
        roi = to_roi(block)
        result, best = np.zeros(roi_shape(roi), outputs[0].dtype), np.full(roi_shape(roi), np.iinfo(np.intp).max)
        for place, common in self._reaching(roi):
            ids, final_ids, ranks = choices[place]
            runs, where = Runs.encode(self._read(place, common)), relative(common, roi)
            numbers = np.searchsorted(ids, runs.values)
            labels, rank = (runs.with_values(each[numbers]).decode() for each in (final_ids, ranks))
            wins = (labels != 0) & (rank < best[where])
            result[where][wins], best[where][wins] = labels[wins], rank[wins]
        outputs[0][roi] = result

    def _place(self, block: Any) -> _Place:
        return tuple(begin // side for begin, side in zip(block.begin, self.shape, strict=True))

    def _outer(self, place: _Place) -> Roi:
        inner = tuple(slice(each * side, (each + 1) * side) for each, side in zip(place, self.shape, strict=True))
        return widen(inner, self.overlap, self.segmented.shape)

    def _reaching(self, roi: Roi) -> Iterator[tuple[_Place, Roi]]:
        """Each tile that sees some of a region, and that part of it."""
        near = zip(widen(roi, self.overlap, self.segmented.shape), self.shape, strict=True)
        spans = [range(part.start // side, math.ceil(part.stop / side)) for part, side in near]
        for place in itertools.product(*spans):
            pairs = zip(roi, self._outer(place), strict=True)
            yield place, tuple(slice(max(one.start, two.start), min(one.stop, two.stop)) for one, two in pairs)

    def _read(self, place: _Place, roi: Roi) -> Array:
        outer = self._outer(place)
        return self.segmented[outer][relative(roi, outer)]


def _agreeing(first: Array, second: Array) -> tuple[tuple[Array, Array], Array]:
    (left_ids, left), (right_ids, right) = (np.unique(each.ravel(), return_inverse=True) for each in (first, second))
    pairs, shared = np.unique(left * len(right_ids) + right, return_counts=True)
    lefts, rights = np.divmod(pairs, len(right_ids))
    smaller = np.minimum(np.bincount(left)[lefts], np.bincount(right)[rights])
    agree = (2 * shared > smaller) & (left_ids[lefts] != 0) & (right_ids[rights] != 0)
    return (left_ids[lefts[agree]], right_ids[rights[agree]]), shared[agree]


def _choose(found: dict[_Place, _Objects], contacts: list[_Contacts]) -> dict[_Place, _Choice]:
    places = sorted(found)
    starts = dict(zip(places, np.cumsum([0, *(len(found[each].ids) for each in places[:-1])]), strict=True))
    every = _Objects(*map(np.concatenate, zip(*(found[place] for place in places), strict=True)))
    pairs, shared = [np.empty((2, 0), np.intp)], [np.empty(0, np.intp)]
    for each in contacts:
        sides = zip(each.places, each.ids, strict=True)
        pairs.append(np.stack([starts[place] + np.searchsorted(found[place].ids, ids) for place, ids in sides]))
        shared.append(each.shared)
    ranks = np.argsort(np.argsort(-every.clearances, kind="stable"))
    is_kept, parts = _settle(every, ranks, np.concatenate(pairs, axis=1), np.concatenate(shared))
    last = np.iinfo(np.intp).max
    final_ids = number_in_scan_order(np.where(is_kept, every.first_voxels, last), [parts]) * is_kept
    spans = {place: slice(start, start + len(found[place].ids)) for place, start in starts.items()}
    return {place: _Choice(every.ids[span], final_ids[span], ranks[span]) for place, span in spans.items()}


def _settle(objects: _Objects, ranks: Array, pairs: Array, shared: Array) -> tuple[Array, tuple[Array, Array]]:
    """Which objects are kept, and the pairs of them that are parts of one."""
    are_parts = (objects.clearances[pairs] == 0).all(axis=0)
    rivals = pairs[:, ~are_parts & (2 * shared > objects.sizes[pairs].min(axis=0))]
    # An object in the overlap alone may stand in for a rival that loses, as one half of what that tile took for one.
    is_kept = objects.is_own.copy()
    is_kept[rivals[objects.is_own[rivals[::-1]] & (objects.clearances[rivals] > 0)]] = True
    rivals = np.take_along_axis(rivals, np.argsort(ranks[rivals], axis=0), axis=0)
    of_winners = ranks[rivals[0]]
    order = np.argsort(of_winners)
    for winner, loser in rivals[:, order].T.tolist():
        if is_kept[winner]:
            is_kept[loser] = False
    first, second = pairs[:, are_parts & is_kept[pairs].all(axis=0)]
    return is_kept, (first, second)
