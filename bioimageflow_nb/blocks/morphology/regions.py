"""Visit an image block by block, or in one piece if it is small."""

from collections.abc import Callable, Sequence

from bioimageflow_nb.blocks.common import get_mask, is_direct, whole
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.kernels.regions import Roi, Shape
from bioimageflow_nb.sources import Source


def visit_regions[Part](
    function: Callable[[Roi, Sequence[Source], Source | None], Part],
    sources: Sequence[Source],
    on_result: Callable[[Part], object],
    options: RunOptions,
    *,
    name: str,
    halo: Shape | None = None,
) -> None:
    """Hand `function(roi, sources, mask)` of each region to `on_result`, in scan order.

    Unlike in `reduce_blocks`, the function knows where it is. It may read `halo` beyond its region.
    """
    if is_direct(sources[0], options):
        on_result(function(whole(sources[0]), sources, get_mask(sources[0], options)))
        return
    run_blocks(
        lambda block, inputs, _, mask: function(to_roi(block if halo is None else block.inner_block), inputs, mask),
        sources,
        name=name,
        halo=halo,
        on_result=lambda _, part: on_result(part),
        **options,
    )


def unmasked(options: RunOptions) -> RunOptions:
    """For a stage that must cover the whole image, although only the voxels inside the mask are written in the end."""
    return options | {"mask": None}
