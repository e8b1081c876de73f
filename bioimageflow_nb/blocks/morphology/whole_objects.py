"""Visit each object whole, although the image is read block by block."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bioimageflow_nb.blocks.morphology.regions import visit_regions
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source

type Columns = dict[str, Array]

_LARGEST_BOX = 2**26
_REGION_VOXELS = 2**23


def visit_objects(
    function: Callable[[Array, Sequence[Array]], Columns],
    sources: Sequence[Source],
    ids: Array,
    low: Array,
    high: Array,
    options: RunOptions,
    *,
    name: str,
) -> Columns:
    """Join the columns that `function(some_ids, arrays)` gives for regions that hold those objects whole.

    `low` and `high` have a row for the box of each of `ids`. An object goes to the block in which its box begins, and
    a region has one more pixel on each side, as far as the image goes. The rows come back in the order of `ids`.
    """
    if (sizes := (high - low).prod(axis=1, dtype=float)).max() > _LARGEST_BOX:
        largest = sizes.argmax()
        raise ValueError(
            f"Each object is read whole, in a box of up to {_LARGEST_BOX:,} pixels, but object {ids[largest]} "
            f"spans {tuple((high - low)[largest].tolist())}. Remove it with FilterObjects(max_size=...), or, if it is "
            "several objects with one id, tell them apart with LabelObjects."
        )
    by_start = np.argsort(low[:, 0], kind="stable")
    starts = low[by_start, 0]

    def of_block(roi: Roi, sources: Sequence[Source], _: Source | None) -> list[tuple[Array, Columns]]:
        begin, end = np.array([(part.start, part.stop) for part in roi]).T
        near = by_start[slice(*np.searchsorted(starts, [begin[0], end[0]]))]
        own = near[((low[near] >= begin) & (low[near] < end)).all(axis=1)]
        found = []
        for rows in _close_together(own, low, high):
            corners = np.maximum(low[rows].min(axis=0) - 1, 0), np.minimum(high[rows].max(axis=0) + 1, sources[0].shape)
            region = tuple(map(slice, *(corner.tolist() for corner in corners)))
            found.append((rows, function(ids[rows], [source[region] for source in sources])))
        return found

    parts: list[tuple[Array, Columns]] = []
    visit_regions(of_block, sources, parts.extend, options, name=name, halo=(1,) * sources[0].ndim)
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    return {key: np.concatenate([columns.pop(key) for _, columns in parts])[order] for key in list(parts[0][1])}


def _close_together(rows: Array, low: Array, high: Array) -> Iterator[Array]:
    """Groups of boxes, each in ascending order, that are small enough to be read as one region."""
    if not len(rows):
        return
    extent = high[rows].max(axis=0) - low[rows].min(axis=0)
    if len(rows) == 1 or extent.prod(dtype=float) <= _REGION_VOXELS:
        yield np.sort(rows)
        return
    axis = extent.argmax()
    for half in np.array_split(rows[np.argsort(high[rows, axis], kind="stable")], 2):
        yield from _close_together(half, low, high)
