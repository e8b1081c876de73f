"""Tools that turn labels into labels. Objects keep their ids, so that the tables of both pair by `label`."""

import math
from typing import Annotated, Literal, NamedTuple

from bioimageflow_nb.authoring import GreySource, LabelsSource, Length, Output
from bioimageflow_nb.core import Category, Connectable, GUIMeta, IdsOf, Range, Template
from bioimageflow_nb.tools.fields import Foreground, MinSize, built_in
from bioimageflow_nb.tools.segmentation.finding import in_each_frame


@built_in(Category.SEGMENTATION, per="frame")
def ExpandLabels(
    labels: LabelsSource,
    output: Output,
    distance: Annotated[Length, Range(0), GUIMeta("Distance", "In pixels, or as 2 µm.", max=100, step=1)] = 5.0,
) -> Annotated[LabelsSource, IdsOf("labels"), Template("{labels.base}_expanded.tif")]:
    """Grow each object into the background, until it has gone `distance` or meets another."""
    from bioimageflow_nb.authoring import voxel_steps
    from bioimageflow_nb.tools.segmentation.growing import expand

    return expand(labels, output(labels.dtype), distance, voxel_steps(labels))


@built_in(Category.SEGMENTATION, per="frame")
def GrowCells(
    labels: Annotated[LabelsSource, GUIMeta("Nuclei", connectable=Connectable.BY_DEFAULT)],
    image: GreySource,
    output: Output,
    mask: Foreground | None = None,
    max_distance: Annotated[
        Length | None, Range(0), GUIMeta("Greatest distance", "From a nucleus, in pixels or as 20 µm.", max=200, step=1)
    ] = None,
    regularity: Annotated[
        float, Range(0.001, 1), GUIMeta("Regularity", "Low follows the image, and high the distance.", step=0.005)
    ] = 0.015,
) -> Annotated[LabelsSource, IdsOf("labels"), Template("{labels.base}_cells.tif")]:
    """Grow each nucleus into its cell. A pixel goes to the nucleus that reaches it with the least change of brightness.

    Cells fill `mask`, by default what Li's threshold finds in `image`, up to `max_distance` from the nearest nucleus.
    A step of one pixel costs as much as a change of `regularity` times the contrast within the cells.

    A cell has its nucleus's id, and holds all of that nucleus. `mask` may also be labels, as of `ExpandLabels`.
    """
    from bioimageflow_nb.authoring import check_same_grid
    from bioimageflow_nb.tools.segmentation.growing import grow_cells

    check_same_grid({"labels": labels, "image": image} | ({"mask": mask} if mask else {}))
    return grow_cells(labels, image, mask, output(labels.dtype), max_distance, regularity)


@built_in(Category.SEGMENTATION, per="series")
def SubtractObjects(
    labels: LabelsSource, inner: Annotated[Foreground, GUIMeta("Inner objects", connectable=Connectable.BY_DEFAULT)]
) -> Annotated[LabelsSource, IdsOf("labels"), Template("{labels.base}_outer.tif")]:
    """Cut `inner` out of the objects, as the nuclei out of cells. An object that it covers wholly is gone."""
    from bioimageflow_nb.authoring import check_same_grid
    from bioimageflow_nb.sources import CombinedSource

    check_same_grid({"labels": labels, "inner": inner})
    return CombinedSource(lambda ids, holes: ids * (holes == 0), labels, inner, dtype=labels.dtype)


class Kept(NamedTuple):
    labels: Annotated[LabelsSource, IdsOf("labels"), Template("{labels.base}_kept.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.SEGMENTATION, per="series")
def FilterObjects(
    labels: LabelsSource,
    output: Output,
    min_size: MinSize = 0,
    max_size: Annotated[int | None, Range(1), GUIMeta("Largest size", "Objects with more pixels are removed.")] = None,
    exclude_border: Annotated[bool, GUIMeta("Exclude border", "Remove the objects that touch it.")] = False,
    border_axes: Annotated[
        Literal["ZYX", "YX"], GUIMeta("Border axes", "With YX, a stack's first and last planes are no border.")
    ] = "ZYX",
) -> Kept:
    """Remove the objects that are too small, too large, or cut off by the border. `count` is those that stay."""
    from bioimageflow_nb.blocks import morphology, segmentation

    if min_size > (largest := math.inf if max_size is None else max_size):
        raise ValueError(f"min_size {min_size} is above max_size {max_size}, so no object could stay.")

    def keep(frame: LabelsSource, target: LabelsSource) -> int:
        table = morphology.measure(frame)
        kept = table["area"].between(min_size, largest)
        for axis, size in zip(frame.axes or "", frame.shape, strict=True):
            if exclude_border and axis in border_axes:
                kept &= (table[f"bbox_min_{axis.lower()}"] > 0) & (table[f"bbox_max_{axis.lower()}"] < size)
        segmentation.relabel(frame, dict(zip(table["label"], table["label"].where(kept, 0), strict=True)), target)
        return int(kept.sum())

    return Kept(*in_each_frame(keep, labels, output(labels.dtype)))
