"""Fill the holes of a mask."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.common import get_mask, is_direct, prepare_output, temporary_array
from bioimageflow_nb.blocks.copying import store
from bioimageflow_nb.blocks.grid import choose_block_shape
from bioimageflow_nb.blocks.morphology.regions import unmasked, visit_regions
from bioimageflow_nb.blocks.morphology.space import Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.segmentation import label
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source, SourceLike, WrapperSource, as_source


@operation
def fill_holes(input: SourceLike, output: SourceLike | None = None, **options: Unpack[RunOptions]) -> Any:
    """Fill the background that has no path, from face to face, to the image's border. A hole may have any size.

    Args:
        input: A 2D or 3D mask, whose non-zero voxels are foreground.
        output: An array of the same shape, a path for a new one, or `None` for a new boolean NumPy array.
        **options: See `RunOptions`. Outside a `mask` the output stays as it is.

    >>> fill_holes(np.array([0, 1, 0, 0, 1, 0]), block_shape=(2,)).tolist()
    [False, True, True, True, True, False]
    """
    source = as_source(input)
    space = Space.of_one_image(source, "fill_holes")
    refuse_block_ids(options, "fill_holes")
    mask, direct = get_mask(source, options), is_direct(source, options)
    result, target = prepare_output(
        output, source.shape, bool, inputs=[source, mask], like=source, block_shape=options.get("block_shape")
    )
    if source.size == 0:
        return result
    block_shape = source.shape if direct else choose_block_shape(source, [target], options.get("block_shape"))
    if not direct:
        options = options | {"block_shape": block_shape}
    with temporary_array(source.shape, np.uint32 if source.size < 2**32 else np.uint64, block_shape, options) as gaps:
        label(_Background(source), output=gaps, connectivity=1, **unmasked(options))
        at_border: list[NDArray[Any]] = []
        find = partial(_ids_at_border, axes=space.axes)
        visit_regions(find, [gaps], at_border.extend, unmasked(options), name="Find holes")
        store(_Filled(gaps, np.concatenate(at_border)), target, options, name="Fill holes")
    return result


def _ids_at_border(roi: Roi, sources: Sequence[Source], mask: Source | None, axes: Sequence[int]) -> list[Array]:
    """The ids on each face of the image that `roi` touches."""
    (gaps,) = sources
    return [
        np.unique(gaps[(*roi[:axis], index, *roi[axis + 1 :])])
        for axis in axes
        for index in (0, gaps.shape[axis] - 1)
        if roi[axis].start <= index < roi[axis].stop
    ]


class _Background(WrapperSource):
    def __init__(self, source: SourceLike) -> None:
        super().__init__(source, bool)

    def _getitem(self, roi: Roi) -> Array:
        return self.source[roi] == 0


class _Filled(WrapperSource):
    """True wherever the consecutive ids of `source`, the labelled background, are none of `open_ids`."""

    def __init__(self, source: SourceLike, open_ids: Array) -> None:
        super().__init__(source, bool)
        self._open_ids = open_ids
        self._is_filled = np.ones(int(open_ids.max()) + 2, bool)  # The last entry stands for all higher ids.
        self._is_filled[open_ids[open_ids != 0]] = False

    def _parameters(self) -> dict[str, Any]:
        return {"open_ids": self._open_ids}

    def _getitem(self, roi: Roi) -> Array:
        return self._is_filled.take(self.source[roi].astype(np.intp), mode="clip")
