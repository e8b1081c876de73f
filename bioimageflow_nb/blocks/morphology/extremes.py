"""Erosion and dilation: the lowest or the highest value around each voxel."""

from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.copying import map_blocks
from bioimageflow_nb.blocks.morphology.space import PerAxis, Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.kernels.extremes import ball_extreme, reach_of
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike, as_source


@operation
def erosion(input: SourceLike, radius: PerAxis, output: SourceLike | None = None, **options: Unpack[RunOptions]) -> Any:
    """Give each voxel the lowest value within `radius`. In a mask, this shrinks the objects.

    Args:
        input: A mask or a grey image. Channels and time points are treated one by one.
        radius: The radius of the disc or ball in pixels: one number, or one for each spatial axis, where 0 leaves an
            axis out. Whatever part of the ball lies beyond the image is ignored.
        output: An array of the same shape, a path for a new one, or `None` for a new NumPy array of the input's type.
        **options: See `RunOptions`. Outside a `mask` the output stays as it is.

    >>> erosion(np.array([1, 1, 0, 1, 1, 1, 0]), radius=1).tolist()
    [1, 0, 0, 0, 1, 0, 0]
    """
    return _filter(np.minimum, "Erosion", input, radius, output, options)


@operation
def dilation(
    input: SourceLike, radius: PerAxis, output: SourceLike | None = None, **options: Unpack[RunOptions]
) -> Any:
    """Give each voxel the highest value within `radius`. In a mask, this grows the objects.

    The arguments are those of `erosion`.

    >>> dilation(np.array([0, 0, 5, 0, 0, 0, 2]), radius=1).tolist()
    [0, 5, 5, 5, 0, 2, 2]
    """
    return _filter(np.maximum, "Dilation", input, radius, output, options)


def _filter(
    choose: np.ufunc, name: str, input: SourceLike, radius: PerAxis, output: SourceLike | None, options: RunOptions
) -> Any:
    source = as_source(input)
    space = Space(source)
    radii = space.spread(space.lengths(radius, "radius", allow_zero=True), 0.0)

    def apply(values: Array) -> Array:
        return ball_extreme(choose, values, radii)

    apply.__name__ = name
    return map_blocks(apply, source, output, halo=reach_of(radii, source.shape), dtype=source.dtype, **options)
