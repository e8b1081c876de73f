"""Shrink an image by whole factors."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.copying import store
from bioimageflow_nb.blocks.grid import BLOCK_VOXELS
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, halves, roi_shape
from bioimageflow_nb.sources import Source, SourceLike, WrapperSource, as_source
from bioimageflow_nb.sources.wrappers.filtered import per_spatial_axis


@operation
def downsample(
    input: SourceLike,
    scale_factor: int | Sequence[int],
    output: SourceLike | None = None,
    *,
    order: int = 0,
    anti_aliasing: bool = False,
    **options: Unpack[RunOptions],
) -> Any:
    """Make one voxel of each box of `scale_factor` voxels. The type is kept, and so is a partial box at the far edge.

    Args:
        input: The image.
        scale_factor: One whole number for all spatial axes, or one for each.
        output: An array of the smaller shape, a path for a new one, or `None` for a new NumPy array.
        order: 0 takes the first voxel of a box, which suits labels and masks. 1 interpolates at its centre.
        anti_aliasing: Take the mean of the box instead, which suits intensities.
        **options: See `RunOptions`. `block_shape` and `mask` refer to the output.

    >>> downsample(np.array([10, 20, 30, 50, 70]), 2, anti_aliasing=True).tolist()
    [15, 40, 70]
    """
    source = as_source(input)
    factors = per_spatial_axis(source, scale_factor, "scale_factor", neutral=1)
    if not all(factor >= 1 and factor.is_integer() for factor in factors):
        raise ValueError(
            f"scale_factor must be whole and at least 1; got {scale_factor!r}. ResizedSource takes any size."
        )
    if order not in (0, 1):
        raise ValueError(f"order must be 0 (nearest) or 1 (linear); got {order!r}.")
    if source.dtype == bool and (order or anti_aliasing):
        raise ValueError("A mask cannot be interpolated. Leave order and anti_aliasing out.")
    view = _Downsampled(source, tuple(map(int, factors)), order, anti_aliasing)
    return store(view, output, options, name="Downsample", voxels=BLOCK_VOXELS // math.prod(view.factors))


class _Downsampled(WrapperSource):
    def __init__(self, source: Source, factors: Shape, order: int, anti_aliasing: bool) -> None:
        super().__init__(source)
        self.factors = factors
        self._order = order
        self._anti_aliasing = anti_aliasing
        self.shape = _divide(source.shape, factors)
        self.chunks = source.chunks and _divide(source.chunks, factors)
        self.shards = None
        self.info = source.info.resampled(factors, centred=bool(order or anti_aliasing))

    def _getitem(self, roi: Roi) -> Array:
        shape = roi_shape(roi)
        if math.prod(shape) * math.prod(self.factors) > BLOCK_VOXELS and max(shape) > 1:
            axis = shape.index(max(shape))  # Hold little of the input at a time: it is many times the block's size.
            return np.concatenate([self._getitem(half) for half in halves(roi, axis)], axis)
        parts = zip(roi, self.factors, strict=True)
        values = self.source[tuple(slice(part.start * factor, part.stop * factor) for part, factor in parts)]
        if not (self._order or self._anti_aliasing):
            return values[tuple(slice(None, None, factor) for factor in self.factors)].copy()
        return self._average(values)

    def _average(self, values: Array) -> Array:
        weight = np.ones(())
        for axis, factor in enumerate(self.factors):
            starts = np.arange(0, values.shape[axis], factor)
            sizes = np.diff(starts, append=values.shape[axis])
            if self._anti_aliasing:
                values = np.add.reduceat(values, starts, axis, dtype=np.float64)
            else:
                middles = (values.take(starts + offset // 2, axis) for offset in (sizes - 1, sizes))
                values = np.add(*middles, dtype=np.float64)
            weight = np.multiply.outer(weight, sizes if self._anti_aliasing else np.full_like(sizes, 2))
        return values / weight if self.dtype.kind == "f" else np.rint(values / weight)


def _divide(shape: Shape, factors: Shape) -> Shape:
    return tuple(math.ceil(size / factor) for size, factor in zip(shape, factors, strict=True))
