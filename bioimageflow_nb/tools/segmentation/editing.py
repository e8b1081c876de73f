"""Tools that turn labels into labels. Objects keep their ids, so that the tables of both pair by `label`."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

from bioimageflow_nb.authoring import LabelsSource, Length, Output
from bioimageflow_nb.core import Category, GUIMeta, IdsOf, Range, Template
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.fields import MinSize, built_in
from bioimageflow_nb.tools.segmentation.finding import in_each_frame


@built_in(Category.SEGMENTATION, per="frame")
def ExpandLabels(
    labels: LabelsSource,
    output: Output,
    distance: Annotated[Length, Range(0), GUIMeta("Distance", "In pixels, or as 2 µm.", max=100, step=1)] = 5.0,
) -> Annotated[LabelsSource, IdsOf("labels"), Template("{labels.base}_expanded.tif")]:
    """Grow each object into the background, until it has gone `distance` or meets another."""
    import bioimage_cpp

    from bioimageflow_nb.authoring import voxel_steps
    from bioimageflow_nb.blocks import map_blocks

    steps = voxel_steps(labels)

    def expand(ids: Array) -> Array:
        if not ids.any():
            return ids
        gaps, nearest = bioimage_cpp.distance.distance_transform(ids == 0, sampling=steps, return_indices=True)
        return np.where(gaps <= np.float32(distance), ids[tuple(nearest)], ids)

    return map_blocks(expand, labels, output(labels.dtype), halo=[int(distance / step) + 1 for step in steps])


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
