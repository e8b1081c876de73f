"""Cut a boundary map into fragments, each of which should lie within one cell."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, prepare_output, temporary_array
from bioimageflow_nb.blocks.copying import map_blocks
from bioimageflow_nb.blocks.grid import choose_block_shape
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, check_options, refuse_block_ids
from bioimageflow_nb.blocks.segmentation.flooding import watershed
from bioimageflow_nb.blocks.segmentation.labelling import label
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, widen
from bioimageflow_nb.sources import CombinedSource, SourceLike, WrapperSource, as_source
from bioimageflow_nb.sources.wrappers.filtered import per_spatial_axis

_PLACES = 2**32 - 5  # A prime, so that in a larger image the same pixel of two planes still differs.
_WALL = int(np.float32(np.inf).view(np.int32)) << 32  # The height of what lies outside the mask.


@operation
def find_fragments(
    boundaries: SourceLike,
    output: SourceLike | None = None,
    sigma: float | Sequence[float] = 1.0,
    **options: Unpack[RunOptions],
) -> Any:
    """Give each basin of the smoothed boundary map an id, from 1. The result does not depend on the blocks.

    Args:
        boundaries: A 2D or 3D image that is high between objects.
        output: An array or a new path to write to. The default is a new `uint32` NumPy array.
        sigma: The width of the smoothing in pixels, for all axes or for each. A wider one gives fewer fragments.
        **options: See `RunOptions`.

    Returns:
        The output.

    >>> find_fragments(np.array([[0, 0, 1, 0.5, 0, 0]]), sigma=0)
    array([[1, 1, 1, 2, 2, 2]], dtype=uint32)
    """
    check_options(options)
    refuse_block_ids(options, "find_fragments")
    source = as_source(boundaries)
    if source.ndim not in (2, 3) or set(source.axes or "") & set("TCS"):
        raise ValueError(f"Fragments are found in one 2D or 3D image; got {source!r}. Pick a channel and a time point.")
    widths = per_spatial_axis(source, sigma, "sigma", neutral=0)
    if not all(0 <= width < math.inf for width in widths):
        raise ValueError(f"sigma must be 0 or more; got {sigma!r}.")
    reach, mask = tuple(math.ceil(3 * width) for width in widths), get_mask(source, options)
    given = options.get("block_shape")
    result, target = prepare_output(
        output, source.shape, np.uint32, inputs=[source, mask], like=source, block_shape=given
    )
    sides = choose_block_shape(source, [target], given, halo=reach)
    with ExitStack() as stack:
        smooth, seeds = (
            stack.enter_context(temporary_array(source.shape, dtype, sides, options)) for dtype in ("float32", "uint32")
        )
        if mask is not None:  # What lies outside is never read as signal.
            source = CombinedSource(_blanked, source, mask, dtype="float32")
        map_blocks(partial(_smooth, widths=widths, reach=reach), source, smooth, halo=reach, **options)
        heights = _Heights(smooth if mask is None else CombinedSource(_walled, smooth, mask, dtype="float32"), "int64")
        label(_Minima(heights, bool), seeds, connectivity=1, **options)
        watershed(heights, seeds, target, halo=1, **options)
    return result


def _blanked(values: Array, mask: Array) -> Array:
    return np.where(mask, values, 0)


def _walled(values: Array, mask: Array) -> Array:
    return np.where(mask, values, np.inf)


def _smooth(block: Array, widths: Sequence[float], reach: Shape) -> Array:
    """By SciPy, whose last bit does not depend on where a block begins. That bit can move a minimum."""
    from scipy import ndimage

    if not np.isfinite(block).all():
        raise ValueError("The boundary map holds NaN or an infinity. Leave those pixels out with mask=.")
    return ndimage.gaussian_filter(block.astype(np.float32), widths, mode="mirror", radius=reach)


class _Heights(WrapperSource):
    """Whole numbers in the order of the values, without ties, which a watershed would settle by its blocks."""

    def _getitem(self, roi: Roi) -> Array:
        bits = self.source[roi].view(np.int32).astype(np.int64)
        ranks = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        return ranks << 32 | np.ravel_multi_index(np.ogrid[roi], self.shape) % _PLACES


class _Minima(WrapperSource):
    """The voxels that lie below all their neighbours.

    Beside a wall only faces count, or a part of a mask that meets the rest at a corner might get no seed.
    """

    def _getitem(self, roi: Roi) -> Array:
        around = (1,) * self.ndim
        outer = widen(roi, around, self.shape)
        depths = -self.source[outer]
        found = depths == box_maximum(depths, around)
        if (walls := depths <= -_WALL).any():
            faces = [depths == box_maximum(depths, tuple(step)) for step in np.eye(self.ndim, dtype=int)]
            found |= box_maximum(walls, around) & np.all(faces, axis=0)
        return found[relative(roi, outer)]
