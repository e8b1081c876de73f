"""Change the ids of a label image. Ids may be huge and sparse, so they are searched for, never used as indices."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.blocks.common import get_mask, is_direct, prepare_output, read_mask, whole, write_masked
from bioimageflow_nb.blocks.copying import convert
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.grouping import run_bounds
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.ids import as_ids, check_ids_fit, holds, type_for_ids
from bioimageflow_nb.blocks.stats import unique
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source, SourceLike, as_source

type Lookup = Callable[[Array], Array]
type BlockEdit = Callable[[Array, Array | None], Array]


@operation
def relabel(
    input: SourceLike,
    labeling: Mapping[int, int] | ArrayLike,
    output: SourceLike | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Replace each id by the one that `labeling` gives for it.

    Args:
        input: A label image.
        labeling: A dictionary from old ids to new ones, or an array with the new id of `i` at index `i`. An id that
            it lacks is an error, except that a dictionary may leave out 0, which then stays 0.
        output: Another array or a new path. A new output has the input's type, unless the new ids need a wider one.
        **options: See `RunOptions`.

    Returns:
        The output.

    >>> relabel(np.array([0, 5, 5, 9]), {5: 1, 9: 0})
    array([0, 1, 1, 0])
    """
    source = as_source(input)
    if isinstance(labeling, Mapping):
        old, new = _sorted_pairs(labeling, source)
    elif hasattr(labeling, "iloc"):
        raise TypeError("labeling is a pandas object. To look ids up in its index, pass labeling.to_dict().")
    else:
        new = as_ids(np.asarray(labeling), "labeling")
        if new.ndim != 1 or not new.size:
            raise ValueError(f"labeling must be a dictionary or a 1D array of new ids; got shape {new.shape}.")
        old = None
    return _replace(source, old, new, output, options)


@operation
def relabel_consecutive(
    input: SourceLike,
    output: SourceLike | None = None,
    start_label: int = 0,
    keep_zeros: bool = True,
    **options: Unpack[RunOptions],
) -> tuple[Any, int, dict[int, int]]:
    """Close the gaps between ids, keeping their order.

    Args:
        input: A label image.
        output: As for `relabel`.
        start_label: The first new id. With `keep_zeros`, no object gets an id below 1.
        keep_zeros: Whether 0 is background and stays 0, rather than an id like any other.
        **options: See `RunOptions`.

    Returns:
        The output, its largest id, and a dictionary from old ids to new ones.

    >>> relabel_consecutive(np.array([0, 90, 7, 7]))
    (array([0, 2, 1, 1]), 2, {0: 0, 7: 1, 90: 2})
    """
    if operator.index(start_label) < 0:
        raise ValueError(f"start_label must not be negative; got {start_label}.")
    source = as_source(input)
    old, _ = _count_ids(source, "relabel_consecutive", options)
    is_object = old != 0 if keep_zeros else np.ones(len(old), bool)
    new = _consecutive(is_object, max(int(start_label), 1 if keep_zeros else 0))
    result = _replace(source, old, new, output, options)
    return result, int(new.max(initial=0)), dict(zip(old.tolist(), new.tolist(), strict=True))


@operation
def size_filter(
    input: SourceLike,
    output: SourceLike | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    relabel: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Remove the objects with fewer voxels than `min_size`, or more than `max_size`.

    Args:
        input: A label image.
        output: As for `relabel`.
        min_size: The size of the smallest object that stays.
        max_size: The size of the largest.
        relabel: Whether to number the remaining objects from 1, in the order of their old ids.
        **options: See `RunOptions`. Only the voxels inside a `mask` count towards a size.

    Returns:
        The output.

    >>> size_filter(np.array([4, 0, 8, 8]), min_size=2)
    array([0, 0, 1, 1])
    """
    if min_size is None and max_size is None:
        raise ValueError("size_filter needs a min_size, a max_size or both.")
    smallest, largest = min_size or 0, np.inf if max_size is None else max_size
    if not smallest <= largest:
        raise ValueError(f"min_size {min_size} is above max_size {max_size}, so no object could stay.")
    source = as_source(input)
    if source.dtype == bool:
        raise TypeError("size_filter needs an id for each object, but the input is a mask. Pass label(mask).")
    old, sizes = _count_ids(source, "size_filter", options)
    kept = (old != 0) & (sizes >= smallest) & (sizes <= largest)
    return _replace(source, old, _consecutive(kept, 1) if relabel else old * kept, output, options)


@operation
def segmentation_filter(
    input: SourceLike,
    filter_function: BlockEdit,
    output: SourceLike | None = None,
    relabel: BlockEdit | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Edit a label image with your own function, block by block.

    Args:
        input: A label image.
        filter_function: Takes a block, which it may change, and which of its voxels lie in the mask, or `None` if all
            do. Returns the new block. It sees only a part of an object, so it should decide by id alone.
        output: An array or a new path to write to. A new output has the input's type.
        relabel: A second such function, which gets what the first returns.
        **options: See `RunOptions`.

    Returns:
        The output.

    >>> segmentation_filter(np.array([4, 0, 8, 8]), lambda block, inside: block * (block != 4))
    array([0, 0, 8, 8])
    """
    source, edits = as_source(input), [filter_function] if relabel is None else [filter_function, relabel]
    if not all(map(callable, edits)):
        raise TypeError("filter_function and relabel must be functions. To close gaps in ids, use relabel_consecutive.")
    inputs = [source, get_mask(source, options)]
    result, target = prepare_output(
        output, source.shape, source.dtype, inputs=inputs, like=source, block_shape=options.get("block_shape")
    )
    run_blocks(partial(_edit_block, edits), [source], [target], name="Filter labels", **options)
    return result


def _edit_block(
    edits: Sequence[BlockEdit], block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None
) -> None:
    labels, inside = inputs[0][to_roi(block)].copy(), read_mask(mask, to_roi(block))
    for edit in edits:
        labels = np.asarray(edit(labels, inside))
        if labels.shape != tuple(block.shape):
            raise ValueError(f"The function must return a block of shape {tuple(block.shape)}; got {labels.shape}.")
    write_masked(outputs[0], to_roi(block), convert(labels, outputs[0].dtype), inside)


def write_relabelled(source: Source, target: Source, lookup: Lookup, options: RunOptions) -> None:
    """Write `source` to `target` through `lookup`, which turns a flat array of old ids into new ones."""

    def write(roi: Roi, source: Source, target: Source, mask: Source | None) -> None:
        inside, old = read_mask(mask, roi), source[roi]
        if inside is None:
            new = _look_up_runs(lookup, old.ravel()).reshape(old.shape)
        else:
            new = np.zeros(old.shape, target.dtype)
            new[inside] = _look_up_runs(lookup, old[inside])
        write_masked(target, roi, new, inside)

    def write_block(block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None) -> None:
        write(to_roi(block), inputs[0], outputs[0], mask)

    if is_direct(source, options):
        write(whole(source), source, target, get_mask(source, options))
    else:
        run_blocks(write_block, [source], [target], name="Write labels", **options)


def _look_up_runs(lookup: Lookup, old: Array) -> Array:
    bounds = run_bounds(old)
    return np.repeat(lookup(as_ids(old[bounds[:-1]], "A label image")), np.diff(bounds))


def _replace(source: Source, old: Array | None, new: Array, output: SourceLike | None, options: RunOptions) -> Any:
    """Write `new[i]` in place of `old[i]`, or in place of `i` without `old`."""
    lowest, highest = int(new.min(initial=0)), int(new.max(initial=0))
    dtype = source.dtype if holds(source.dtype, lowest, highest) else type_for_ids(lowest, highest)
    inputs = [source, get_mask(source, options)]
    result, target = prepare_output(
        output, source.shape, dtype, inputs=inputs, like=source, block_shape=options.get("block_shape")
    )
    check_ids_fit(target, lowest, highest)
    write_relabelled(source, target, partial(_translate, old, new.astype(target.dtype)), options)
    return result


def _translate(old: Array | None, new: Array, ids: Array) -> Array:
    if old is None:
        places, missing = ids, (ids < 0) | (ids >= len(new))
    else:
        places = np.minimum(np.searchsorted(old, ids), len(old) - 1)
        missing = old[places] != ids
    if missing.any():
        raise ValueError(f"labeling has no new id for {ids[missing][0]}. To remove that object, map it to 0.")
    return new[places]


def _sorted_pairs(labeling: Mapping[int, int], source: Source) -> tuple[Array, Array]:
    """The keys in the type of the image's ids, since NumPy compares mixed 64-bit types as floats, and the values."""
    id_type = as_ids(np.empty(0, source.dtype), "A label image").dtype
    try:
        pairs = {0: 0} | {operator.index(old): operator.index(new) for old, new in labeling.items()}
    except TypeError as error:
        raise TypeError(f"The keys and values of labeling must be integers: {error}.") from None
    limits = np.iinfo(id_type)
    old = sorted(filter(range(limits.min, limits.max + 1).__contains__, pairs))
    new = [pairs[key] for key in old]
    return np.array(old, id_type), np.array(new, type_for_ids(min(new), max(new)))


def _count_ids(source: Source, name: str, options: RunOptions) -> tuple[Array, Array]:
    refuse_block_ids(options, name)
    ids, sizes = unique(source, return_counts=True, **options)
    return as_ids(ids, "A label image"), sizes


def _consecutive(chosen: Array, first: int) -> Array:
    count = int(np.count_nonzero(chosen))
    new = np.zeros(len(chosen), type_for_ids(0, first + count - 1 if count else 0))
    new[chosen] = np.arange(first, first + count, dtype=np.uint64)
    return new
