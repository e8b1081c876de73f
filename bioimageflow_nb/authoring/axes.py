"""Work with images by the names of their axes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bioimageflow_nb.execution import Cancelled, current_monitor
from bioimageflow_nb.sources import ArrangedSource, ImageInfo, RoiSource, Source, as_source
from bioimageflow_nb.sources.wrappers.filtered import per_spatial_axis
from bioimageflow_nb.sources.wrappers.regions import names_of_channels

type Place = dict[str, int]  # A frame or a plane, by its position along each axis that is split up.


def sizes_along(letters: str, sources: Iterable[Source]) -> dict[str, int]:
    """The size of each of these axes that one of the sources has."""
    known = {axis: size for source in sources for axis, size in zip(source.axes or "", source.shape, strict=False)}
    return {axis: known[axis] for axis in letters if axis in known}


def places(sizes: Mapping[str, int]) -> list[Place]:
    return [dict(zip(sizes, each, strict=True)) for each in itertools.product(*map(range, sizes.values()))]


def reporting(every: list[Place]) -> Iterator[Place]:
    """A small frame is processed in one piece, so no runner would report or stop in a long series of them."""
    for number, place in enumerate(every):
        if place and (monitor := current_monitor()):
            monitor.report("Time points" if list(place) == ["T"] else "Planes", number, len(every))
            if monitor.cancel.is_set():
                raise Cancelled("The run was cancelled.")
        yield place


def index_of(axes: str | None, parts: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(parts.get(axis, slice(None)) for axis in axes or "")


def part_of(source: Source, place: Place) -> Source:
    """A source that lacks one of the axes is the same all along it."""
    if not place.keys() & set(source.axes or ""):
        return source
    return RoiSource(source, index_of(source.axes, place), squeeze=True)


def with_info(array: Any, info: ImageInfo) -> Source:
    source = as_source(array)
    source.info = info
    return source


def blank(shape: Sequence[int], info: ImageInfo) -> Source:
    """A shape with a description, which takes no memory."""
    return with_info(np.broadcast_to(False, shape), info)


def space_axes(source: Source) -> str:
    return "".join(axis for axis in source.axes or "" if axis in "ZYX")


def widths_along_axes(source: Source, value: float | Sequence[float], name: str) -> tuple[float, ...]:
    """One for each axis, with 0 for channels and time, from one for all axes in space or one for each."""
    return per_spatial_axis(source, value, name, neutral=0)


def in_voxels(length: float, source: Source) -> tuple[int, ...]:
    """How many voxels, and at least one, reach as far along each axis in space as `length` pixels do along X."""
    return tuple(max(1, round(length / step)) for step in voxel_steps(source))


def voxel_steps(source: Source) -> tuple[float, ...]:
    """The length of a voxel along each axis in space, in pixels along X. Without a pixel size, voxels are cubes."""
    sizes = calibration(source) or dict.fromkeys("ZYX", 1.0)
    # Files often give Y and X sizes that differ in their last digits.
    return tuple(float(f"{sizes[axis] / sizes['X']:.6g}") for axis in space_axes(source))


def calibration(*sources: Source) -> dict[str, float] | None:
    """The pixel size of images that lie on one another, if one of them knows it along every axis in space."""
    known = [sizes for each in sources if (sizes := each.pixel_size) and set(space_axes(each)) <= set(sizes)]
    for other in known[1:]:
        if not all(math.isclose(known[0][axis], other[axis], rel_tol=0.01) for axis in space_axes(sources[0])):
            raise ValueError(
                f"Images that belong together state different pixel sizes, {known[0]} and {other} µm. Give the right "
                "one as pixel_size=, to MeasureObjects or to ReadImage."
            )
    return known[0] if known else None


def check_same_grid(images: Mapping[Any, Source]) -> None:
    """Refuse images that do not lie on one another, channels aside. The keys name them in the error."""
    grids = (zip(source.axes or "", source.shape, strict=True) for source in images.values())
    if len({tuple(pair for pair in grid if pair[0] not in "CS") for grid in grids}) > 1:
        shapes = " and ".join(f"{path} has {source.shape} ({source.axes})" for path, source in images.items())
        raise ValueError(
            f"These images must have one shape and the same axes, but {shapes}. Check that the rows pair the right "
            f"files. If a file's axes are misnamed, state them with ReadImage."
        )


def timed_frames(*sources: Source) -> Iterator[tuple[int | None, Sequence[Source]]]:
    """Each time point, which is None without a time axis, with that frame of every source."""
    for place in reporting(places(sizes_along("T", sources[:1]))):
        yield place.get("T"), [part_of(source, place) for source in sources]


def times_of(*sources: Source) -> Callable[[int | None], dict[str, Any]]:
    """Gives the columns `time` and `time_s` for a time point of images that lie on one another."""
    steps = [each.time_step for each in sources if each.time_step]
    if not all(math.isclose(steps[0], other, rel_tol=0.01) for other in steps[1:]):
        raise ValueError(
            f"Series that lie on one another state different time steps, {steps[0]:g} and {steps[-1]:g} s. Give the "
            "right one to ReadImage, as time_step=."
        )
    return lambda time: {"time": time, "time_s": time * steps[0] if steps and time is not None else None}


def in_ome_order(source: Source) -> Source:
    """The source with its axes in the order TCZYX. Colours become channels that are named after them."""
    axes = source.axes or ""
    if "C" in axes and "S" in axes:
        raise ValueError(f"OME-Zarr cannot hold both channels and colours ({axes}). Pick a channel first.")
    own_axes = axes.replace("S", "C")
    arranged = ArrangedSource(source, "".join(axis for axis in "TCZYX" if axis in own_axes), own_axes)
    arranged.channel_names = names_of_channels(source) or None
    return arranged


def from_ome_order(stored: Source, axes: str) -> Source:
    """The reverse of `in_ome_order`, for an image that had these axes."""
    own_axes = (stored.axes or "").replace("C", "S" if "S" in axes else "C")
    return stored if stored.axes == axes else ArrangedSource(stored, axes, own_axes)
