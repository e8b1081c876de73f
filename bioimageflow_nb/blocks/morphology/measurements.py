"""Measure every object of a label image in one pass."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.common import read_mask
from bioimageflow_nb.blocks.merging import TableMerger
from bioimageflow_nb.blocks.morphology.channels import Intensity, split_channels
from bioimageflow_nb.blocks.morphology.moments import Floats, Intensities, Moments, Shapes
from bioimageflow_nb.blocks.morphology.regions import visit_regions
from bioimageflow_nb.blocks.morphology.space import PerAxis, Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.kernels.regions import Roi
from bioimageflow_nb.sources import Source, SourceLike, as_source

if TYPE_CHECKING:
    import pandas as pd


@operation
def measure(
    labels: SourceLike,
    intensity: Intensity | None = None,
    pixel_size: PerAxis | None = None,
    *,
    channel_axis: int | None = None,
    **options: Unpack[RunOptions],
) -> "pd.DataFrame":
    """Measure the size, place, shape and intensity of every object, with the values of scikit-image's `regionprops`.

    Args:
        labels: A 2D or 3D image in which each non-zero value is one object.
        intensity: An image of the same shape, or with one more axis for channels, or a mapping from names to such
            images. With several channels, each column's name ends in the channel's name or number.
        pixel_size: Micrometres per pixel: one number, one for each axis, or a source's `pixel_size`. Without it,
            all lengths are in pixels.
        channel_axis: The channel axis of `intensity`, where neither its file nor its shape tells.
        **options: See `RunOptions`. Voxels outside `mask` are background.

    Returns:
        One row for each object, by ascending `label`: `area` (the volume in 3D), `centroid_*`, `bbox_min_*`,
        `bbox_max_*` (pixel indices, the end excluded), `major_axis_length`, `minor_axis_length`, and `mean_`, `min_`,
        `max_`, `std_` and `sum_intensity`. `attrs["units"]` maps each geometric column to its unit.

    >>> labels = np.array([[1, 1, 0, 7], [1, 1, 0, 7]])
    >>> measure(labels, intensity=labels * 10)[["label", "area", "centroid_x", "mean_intensity"]]
       label  area  centroid_x  mean_intensity
    0      1   4.0         0.5            10.0
    1      7   2.0         3.0            70.0
    """
    import pandas as pd

    columns = measure_columns(as_source(labels), intensity, pixel_size, channel_axis, options)
    ndim = sum(name.startswith("centroid") for name in columns)
    geometry = [name for name in columns if name != "label" and "_intensity" not in name]
    table = pd.DataFrame(columns)
    table.attrs["units"] = {name: _unit(name, ndim, calibrated=pixel_size is not None) for name in geometry}
    return table


def measure_columns(
    source: Source,
    intensity: Intensity | None,
    pixel_size: PerAxis | None,
    channel_axis: int | None,
    options: RunOptions,
) -> dict[str, NDArray[Any]]:
    """The columns of `measure` as arrays, which spares a small image the cost of a DataFrame."""
    space = Space.of_one_image(source, "measure")
    spacing = np.array(space.lengths(1 if pixel_size is None else pixel_size, "pixel_size"))
    channels = split_channels(intensity, source.shape, channel_axis)
    moments = _take_moments((source, *channels.values()), space, options)

    columns = {"label": moments.ids, **_shape_columns(moments.shapes, space.names.lower(), spacing)}
    for suffix, values in zip(channels, moments.channels, strict=True):
        columns |= _intensity_columns(values, moments.shapes.count, suffix)
    return columns


def _take_moments(sources: Sequence[Source], space: Space, options: RunOptions) -> Moments:
    def of_region(roi: Roi, sources: Sequence[Source], mask: Source | None) -> Moments:
        labels, inside = sources[0][roi], read_mask(mask, roi)
        if inside is not None:
            labels = np.where(inside, labels, labels.dtype.type(0))
        shape, origin = space.pick(labels.shape), [part.start for part in space.pick(roi)]
        # Where there is no object, no intensity needs to be read.
        nothing = None if len(sources) == 1 or labels.any() else np.broadcast_to(0, shape)
        channels = [channel[roi].reshape(shape) if nothing is None else nothing for channel in sources[1:]]
        return Moments.of_block(labels.reshape(shape), channels, origin)

    merger = TableMerger(Moments.merged)
    visit_regions(of_region, sources, merger.add, options, name="Measure")
    if (moments := merger.merged()) is not None:
        return moments
    no_voxels = np.zeros((0,) * len(space.axes), sources[0].dtype)  # A mask can leave no block to visit.
    return Moments.of_block(no_voxels, [no_voxels for _ in sources[1:]], no_voxels.shape)


def _shape_columns(shapes: Shapes, axes: str, spacing: Floats) -> dict[str, NDArray[Any]]:
    by_axis = {"centroid": shapes.centroids() * spacing[:, None], "bbox_min": shapes.low, "bbox_max": shapes.high}
    variances = np.linalg.eigvalsh(shapes.covariances() * np.outer(spacing, spacing)).clip(min=0)
    # A solid ellipsoid in n dimensions has the variance r² / (n + 2) along a semi-axis r.
    lengths = 2 * np.sqrt((len(axes) + 2) * variances)
    return {
        "area": shapes.count * spacing.prod(),
        **{f"{name}_{axis}": row for name, rows in by_axis.items() for axis, row in zip(axes, rows, strict=True)},
        "major_axis_length": lengths[:, -1],
        "minor_axis_length": lengths[:, 0],
    }


def _intensity_columns(values: Intensities, count: Floats, suffix: str) -> dict[str, NDArray[Any]]:
    statistics = {
        "mean": values.total / count,
        "min": values.lowest,
        "max": values.highest,
        "std": np.sqrt(values.squared_deviation / count),
        "sum": values.total,
    }
    return {f"{name}_intensity{suffix}": column for name, column in statistics.items()}


def _unit(column: str, ndim: int, *, calibrated: bool) -> str:
    if not calibrated or column.startswith("bbox"):
        return "px"
    return ("µm", "µm²", "µm³")[ndim - 1] if column == "area" else "µm"
