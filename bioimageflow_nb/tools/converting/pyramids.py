"""Write an image and its labels as an OME-Zarr of several levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.authoring import in_ome_order, space_axes, voxel_steps
from bioimageflow_nb.blocks import copy, downsample, stats
from bioimageflow_nb.kernels.regions import Shape
from bioimageflow_nb.sources import ArrangedSource, ChannelSource, CombinedSource, Source, create_source
from bioimageflow_nb.sources.formats.ome_zarr import image_attributes, write_group
from bioimageflow_nb.sources.metadata import to_colors

_COARSEST_SIDE = 256
_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


def write_ome_zarr(path: Path, image: Source, labels: Mapping[str, Source], levels: int | None) -> None:
    """`labels` lie on the grid of `image`, and get the same axes and levels. Each group is described last."""
    image = in_ome_order(image)
    halvings = _halvings(image, levels)
    factors = np.cumprod(halvings, axis=0).tolist() if halvings else []
    for name, objects in labels.items():
        dtype = objects.dtype if objects.dtype.kind in "iu" else np.dtype(np.uint32)
        _write_levels(
            path / "labels" / name, ArrangedSource(objects, image.axes or ""), dtype, halvings, averaged=False
        )
        attributes = image_attributes(replace(image.info, channel_names=None, channel_colors=None), dtype, factors)
        attributes["ome"]["image-label"] = {"source": {"image": "../../"}}
        write_group(path / "labels" / name, attributes)
    if labels:
        write_group(path / "labels", {"ome": {"version": "0.5", "labels": list(labels)}})
    coarsest = _write_levels(path, image, "uint8" if image.dtype == bool else image.dtype, halvings, averaged=True)
    info = image.info
    colors = info.channel_colors or to_colors(_COLOURS.get(name, "FFFFFF") for name in info.channel_names or ())
    attributes = image_attributes(replace(info, channel_colors=colors), coarsest.dtype, factors, averaged=True)
    for index, channel in enumerate(attributes["ome"].get("omero", {}).get("channels", ())):
        channel |= _display(ChannelSource(coarsest, index), channel.get("label"))
    write_group(path, attributes)


def _halvings(image: Source, levels: int | None) -> list[Shape]:
    """The factors from each level to the next. An axis with long voxels is left alone until the others catch up."""
    axes = image.axes or ""
    sizes = dict(zip(axes, image.shape, strict=True))
    steps = dict(zip(space_axes(image), voxel_steps(image), strict=True))
    halvings: list[Shape] = []
    while max(sizes[axis] for axis in steps) > (1 if levels else _COARSEST_SIDE) and len(halvings) + 1 != levels:
        halvable = {axis: step for axis, step in steps.items() if sizes[axis] > 1}
        halved = [axis for axis, step in halvable.items() if step < 2 * min(halvable.values())]
        for axis in halved:
            sizes[axis], steps[axis] = math.ceil(sizes[axis] / 2), 2 * steps[axis]
        halvings.append(tuple(2 if axis in halved else 1 for axis in axes))
    return halvings


def _write_levels(path: Path, source: Source, dtype: DTypeLike, halvings: Sequence[Shape], *, averaged: bool) -> Source:
    """Returns the coarsest level."""
    level = copy(source, create_source(path / "0", source.shape, dtype, axes=source.axes))
    for number, factors in enumerate(halvings, 1):
        shape = [math.ceil(size / factor) for size, factor in zip(level.shape, factors, strict=True)]
        target = create_source(path / str(number), shape, dtype, axes=source.axes)
        level = downsample(level, factors, target, anti_aliasing=averaged)
    return level


def _display(channel: Source, name: str | None) -> dict[str, Any]:
    """A contrast at which a viewer shows something."""
    finite = CombinedSource(lambda values: np.where(np.isfinite(values), values, 0), channel, dtype=channel.dtype)
    low, high = map(float, stats.min_and_max(finite))
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"window": window, "active": name != "alpha"}
