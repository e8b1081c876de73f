"""Write a source, or a function of it, to another array."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.blocks.common import get_mask, is_direct, prepare_output, read_mask, whole, write_masked
from bioimageflow_nb.blocks.grid import BLOCK_VOXELS, choose_block_shape, per_axis, to_roi
from bioimageflow_nb.blocks.job import with_cache
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, widen
from bioimageflow_nb.sources import Source, SourceLike, WrapperSource, as_source


@operation
def copy(input: SourceLike, output: SourceLike | None = None, **options: Unpack[RunOptions]) -> Any:
    """Copy `input` to `output`, which may have another format, other chunks or another type.

    Args:
        input: Any source. Copying a wrapper stores the values that it computes.
        output: An array of the same shape, a path for a new one, or `None` for a new NumPy array. A value that its
            type cannot hold is an error: round or rescale with a wrapper first.
        **options: See `RunOptions`. Outside a `mask` the output stays as it is.

    >>> copy(np.eye(2), np.zeros((2, 2), "uint8"), block_shape=(1, 2)).tolist()
    [[1, 0], [0, 1]]
    """
    return store(as_source(input), output, options, name="Copy")


@operation
def map_blocks(
    function: Callable[[Array], Array],
    input: SourceLike,
    output: SourceLike | None = None,
    *,
    halo: int | Sequence[int] = 0,
    dtype: DTypeLike | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Apply a function from array to array, block by block.

    Args:
        function: Takes a block with its halo, which it may change, and returns an array of the same shape.
        input: The image.
        output: An array of the same shape, a path for a new one, or `None` for a new NumPy array.
        halo: How far `function` looks around a voxel, for all axes or for each. If it is large enough, the result
            is that of `function` on the whole array.
        dtype: The type of a new output. By default `function` is tried on the first block to find it.
        **options: See `RunOptions`. Outside a `mask` the output stays as it is.

    >>> map_blocks(lambda block: block > 2, np.arange(6), block_shape=(2,)).tolist()
    [False, False, False, True, True, True]
    """
    if not callable(function):
        raise TypeError(f"map_blocks takes the function first, then the input; got {type(function).__name__} first.")
    source = as_source(input)
    mapped = _MappedSource(source, function, per_axis(halo, source.ndim, "halo"))
    if dtype is not None:
        mapped.dtype = np.dtype(dtype)
    elif not isinstance(output, str | Path | None):
        mapped.dtype = as_source(output).dtype
    elif source.size:
        given = source.shape if is_direct(source, options) else options.get("block_shape")
        sides = choose_block_shape(source, (), given, halo=mapped.halo)
        mapped.adopt_type(tuple(slice(0, min(side, size)) for side, size in zip(sides, source.shape, strict=True)))
    return store(mapped, output, options, name=getattr(function, "__name__", "Map"), halo=mapped.halo)


class _MappedSource(WrapperSource):
    def __init__(self, source: Source, function: Callable[[Array], Array], halo: Shape) -> None:
        super().__init__(source)
        self.halo = halo
        self._function = function
        self._tried: list[tuple[Roi, Array]] = []

    def adopt_type(self, roi: Roi) -> None:
        """Take the type of the function's result for `roi`, and keep that result for when `roi` is read."""
        values = self._compute(roi)
        self.dtype = values.dtype.newbyteorder("=")
        self._tried.append((roi, values))

    def _getitem(self, roi: Roi) -> Array:
        known = [values for tried, values in self._tried if tried == roi]
        return convert(known[0] if known else self._compute(roi), self.dtype)

    def _compute(self, roi: Roi) -> Array:
        outer = widen(roi, self.halo, self.shape)
        block = self.source[outer].copy()
        values = np.asarray(self._function(block))
        if values.shape != block.shape:
            raise ValueError(
                f"The function must return an array of its input's shape {block.shape}; got {values.shape}."
            )
        return values[relative(roi, outer)]


def store(
    source: Source,
    output: SourceLike | None,
    options: RunOptions,
    *,
    name: str,
    halo: Shape | None = None,
    grid: Source | None = None,
    voxels: int = BLOCK_VOXELS,
) -> Any:
    """Write the lazily computed `source` to `output`, and return the output.

    Args:
        source: What to write.
        output: As for `prepare_output`.
        options: The caller's options.
        name: The title of the progress bar.
        halo: How far `source` reads around a region. A wide halo asks for larger blocks.
        grid: What the blocks and the mask refer to, if `source` has an axis of channels in front of that.
        voxels: The size of a derived block.
    """
    grid = source if grid is None else grid
    mask, direct = get_mask(grid, options), is_direct(grid, options) and grid.size <= voxels
    if direct and output is None and mask is None and isinstance(source, WrapperSource):
        values = source[...]
        return values.copy() if source.shares_storage(as_source(np.asarray(values))) else values
    given = options.get("block_shape")
    sides = None if given is None else source.shape[: -grid.ndim] + choose_block_shape(grid, (), given)
    result, target = prepare_output(
        output, source.shape, source.dtype, inputs=[source, mask], like=source, block_shape=sides
    )
    if direct:
        _write(source, target, mask, whole(grid))
        return result
    options = options | {"block_shape": choose_block_shape(grid, [target], given, halo=halo, voxels=voxels)}
    if grid.ndim == source.ndim:
        run_blocks(_write_block, [source], [target], name=name, **options)
    else:
        run_blocks(
            partial(_write_channels, with_cache(source, source.shape, halo)), [grid], [target], name=name, **options
        )
    return result


def _write_block(block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None) -> None:
    _write(inputs[0], outputs[0], mask, to_roi(block))


def _write_channels(
    source: Source, block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None
) -> None:
    _write(source, outputs[0], mask, to_roi(block))


def _write(source: Source, target: Source, mask: Source | None, roi: Roi) -> None:
    inside = read_mask(mask, roi)
    roi = whole(source)[: source.ndim - len(roi)] + roi
    values = source[roi] if inside is None else np.where(inside, source[roi], source.dtype.type(0))
    write_masked(target, roi, convert(values, target.dtype), inside)


def convert(values: Array, dtype: np.dtype[Any]) -> Array:
    """`values` as `dtype`. A float type may round them, but nothing is wrapped around or cut off."""
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    changed = np.isinf(converted) != np.isinf(values) if dtype.kind in "fc" else converted != values
    if changed.any():
        raise ValueError(
            f"The output's type {dtype} cannot hold the value {values[changed][0]} ({values.dtype}). "
            f"Use an output of type {values.dtype}, or convert the values with CastSource or RescaleSource first."
        )
    return converted
