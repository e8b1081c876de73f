"""Open a row's image by its axes, and store a result in the format that suits its size."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.blocks import copy, segmentation, stats
from bioimageflow_nb.blocks.common import temporary_array
from bioimageflow_nb.blocks.operation import spread_options
from bioimageflow_nb.blocks.segmentation.masks import mask_value
from bioimageflow_nb.execution import Cancelled, current_monitor
from bioimageflow_nb.sources import ChannelSource, RoiSource, Source, as_source, create_source, open_source, write_tiff
from bioimageflow_nb.sources.axes import evident_axes, guess_axes
from bioimageflow_nb.sources.creating import shards_to_spare_files
from bioimageflow_nb.sources.files import SeveralArraysError
from bioimageflow_nb.sources.formats.pictures import INDICES, PictureSource, has_palette_on_black
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.views import names_of_channels
from bioimageflow_nb.tools.lazy import Arranged, WholeNumbers
from bioimageflow_nb.tools.unfinished import begun_or_new

# Up to here an image is held in memory and stored as a TIFF. A larger one goes block by block into an OME-Zarr.
SMALL_VOXELS = 2**25


def open_image(path: Path, channel: int | str | None = None) -> Source:
    """The image with named axes, of which none but Y and X has size 1. With `channel`, only that channel.

    Time and space come in the order TZYX, whatever the file's. The channels stay where they are.
    """
    return tidy(open_array(path), path, channel)


def open_one_channel(path: Path, channel: int | str | None = None) -> Source:
    """Like `open_image`, for a tool that would otherwise take the channels for the planes of a volume."""
    source = open_image(path, channel)
    if (axis := channel_axis(source.axes)) is not None:
        names = f" ({', '.join(names)})" if (names := names_of_channels(source)) else ""
        raise ValueError(
            f"{path} has {source.shape[axis]} channels{names}, and this step needs one. "
            f"Choose it with channel=0 or its name, here or in a step upstream, such as ExtractChannel."
        )
    return source


def open_labels(path: Path) -> Source:
    """Like `open_ids`, for a tool that takes one mask or one set of labels at a time."""
    source = open_ids(path)
    if (axis := channel_axis(source.axes)) is not None:
        raise ValueError(
            f"{path} has {source.shape[axis]} channels or colours, and a mask or labels must have one. Pick it with "
            "ExtractChannel. Where each object has its own colour, export the labels as a 16-bit TIFF instead."
        )
    return source


def open_objects(path: Path) -> Source:
    """Like `open_labels`, for a tool that takes each value for one object."""
    return refuse_mask(open_labels(path), path)


def refuse_mask(labels: Source, path: Path) -> Source:
    """The labels, unless they are a mask of several objects. A mask of one is as good as its labels."""
    if channel_axis(labels.axes) is not None or (value := mask_value(labels)) is None:
        return labels
    for frame in _frames(labels) if "T" in (labels.axes or "") else [labels]:
        with scratch(frame, "uint32") as pieces:
            segmentation.label(frame, pieces)
            if (count := int(stats.max(pieces))) > 1:
                raise ValueError(
                    f"{path} holds only 0 and {value}, in {count} separate pieces, so it is a mask, and all of it "
                    "would count as one object. Pass it through LabelObjects or SplitTouching first. If the pieces "
                    "are one object, give it another id, such as 2."
                )
    return labels


def open_ids(path: Path) -> Source:
    """Like `open_image`, for whole numbers. Labels that were saved with a colour for each id are their ids."""
    if os.path.splitext(path)[1].lower() in (".jpg", ".jpeg"):
        raise ValueError(
            f"{path} is a JPEG, whose compression has changed its values, so it is no mask or labels. Save it as a "
            "TIFF or a PNG where it was made, or recover a mask with Threshold()(image=..., value=127)."
        )
    source = open_array(path)
    if isinstance(source, PictureSource) and source.ndim == 3 and has_palette_on_black(source):
        source = open_array(path, INDICES)
    source = tidy(source, path)
    return WholeNumbers(source, str(path)) if source.dtype.kind == "f" else source


def open_array(path: Path, dataset: str | None = None) -> Source:
    """The array as its file describes it."""
    try:
        return open_source(path, dataset)
    except SeveralArraysError as error:
        error.add_note(f"In a workflow, pick it with ReadImage()(image=..., dataset={error.example!r}).")
        raise


def tidy(source: Source, path: Path, channel: int | str | None = None) -> Source:
    """What `open_image` makes of the array that `path` holds."""
    source.axes = named_axes(source, path)
    if channel is not None and channel_axis(source.axes) is not None:
        source = ChannelSource(source, channel)
    elif channel not in (None, 0):
        raise ValueError(f"{path} has no channels, so there is no channel {channel!r}. Leave channel out.")
    sizes = zip(source.axes or "", source.shape, strict=True)
    roi = tuple(0 if size == 1 and axis not in "YX" else slice(None) for axis, size in sizes)
    source = RoiSource(source, roi, squeeze=True) if 0 in roi else source
    in_order = (axis for axis in "TZYX" if axis in (source.axes or ""))
    axes = "".join(axis if axis in "CS" else next(in_order) for axis in source.axes or "")
    source = source if axes == source.axes else Arranged(source, axes)
    return in_memory(np.ascontiguousarray(source[...]), like=source) if source.size <= SMALL_VOXELS else source


def in_memory(array: Any, like: Source) -> Source:
    """An array with the description of another source."""
    source = as_source(array)
    source.info = like.info
    return source


def timed_frames(*sources: Source) -> Iterator[tuple[int | None, Sequence[Source]]]:
    """Each time point, which is None without a time axis, with that frame of every source."""
    if "T" not in (sources[0].axes or ""):
        yield None, sources
        return
    groups = list(zip(*map(_frames, sources), strict=True))
    for time, group in enumerate(groups):
        # A small frame is processed in one piece, so no runner would report or stop in a long series of them.
        if monitor := current_monitor():
            monitor.report("Time points", time, len(groups))
            if monitor.cancel.is_set():
                raise Cancelled("The run was cancelled.")
        yield time, group


def _frames(source: Source) -> list[Source]:
    axis = (source.axes or "").index("T")
    return [RoiSource(source, (*[slice(None)] * axis, time), squeeze=True) for time in range(source.shape[axis])]


def save(path: Path, image: Source) -> Path:
    """Store a source, which may compute its pixels as they are read. Returns the path, whose suffix may differ."""
    if image.size <= SMALL_VOXELS:
        _write_small(path, image[...], image)
        return path
    image.axes = image.axes or guess_axes(image)  # OME-Zarr must name them.
    return fill(path, image, "uint8" if image.dtype == bool else image.dtype, lambda target: copy(image, target))


def fill(
    path: Path, like: Source, dtype: DTypeLike, write: Callable[[Source], object], *, may_shard: bool = True
) -> Path:
    """Store what `write` puts into an array of zeros with the shape and the description of `like`.

    A shard is written whole, so `may_shard` must be off where `write` needs blocks smaller than the usual ones.
    """
    if like.size <= SMALL_VOXELS:
        array = np.zeros(like.shape, dtype)
        write(in_memory(array, like))
        _write_small(path, array, like)
        return path
    path, stored = path.with_suffix(".ome.zarr"), in_ome_order(like)

    def create(path: Path) -> Source:
        shards = shards_to_spare_files(stored.shape, stored.axes or "") if may_shard else None
        return create_source(path, stored.shape, dtype, shards=shards, info=stored.info, overwrite=True)

    with begun_or_new(path, create) as target:
        write(from_ome_order(target, like.axes or ""))
    return path


def fill_labels(
    path: Path, like: Source, write: Callable[[Source, Source], int], dtype: DTypeLike = "uint32"
) -> tuple[Path, int]:
    """Store the labels that `write(frame, target)` finds in each time point. Returns the sum of its counts too."""
    counts: list[int] = []
    stored = fill(path, like, dtype, lambda out: counts.extend(write(*pair) for _, pair in timed_frames(like, out)))
    return stored, sum(counts)


def in_ome_order(source: Source) -> Source:
    """The source with its axes in the order TCZYX. Colours become channels that are named after them."""
    axes = source.axes or ""
    if "C" in axes and "S" in axes:
        raise ValueError(f"OME-Zarr cannot hold both channels and colours ({axes}). Pick a channel first.")
    own_axes = axes.replace("S", "C")
    arranged = Arranged(source, "".join(axis for axis in "TCZYX" if axis in own_axes), own_axes)
    arranged.channel_names = names_of_channels(source) or None
    return arranged


def from_ome_order(stored: Source, axes: str) -> Source:
    """The reverse of `in_ome_order`, for an image that had these axes."""
    own_axes = (stored.axes or "").replace("C", "S" if "S" in axes else "C")
    return stored if stored.axes == axes else Arranged(stored, axes, own_axes)


def scratch(like: Source, dtype: DTypeLike) -> AbstractContextManager[Source]:
    """A temporary array of zeros with the shape of one frame, on disk if it is large."""
    return temporary_array(like.shape, dtype, (128 if like.ndim == 3 else 1024,) * like.ndim, spread_options())


def check_same_grid(images: dict[Path, Source]) -> None:
    """Refuse images that do not lie on one another, channels aside."""
    grids = (zip(source.axes or "", source.shape, strict=True) for source in images.values())
    if len({tuple(pair for pair in grid if pair[0] not in "CS") for grid in grids}) > 1:
        shapes = " and ".join(f"{path} has {source.shape} ({source.axes})" for path, source in images.items())
        raise ValueError(
            f"These images must have one shape and the same axes, but {shapes}. Check that the rows pair the right "
            f"files. If a file's axes are misnamed, state them with ReadImage."
        )


def space_axes(source: Source) -> str:
    return "".join(axis for axis in source.axes or "" if axis in "ZYX")


def calibration(*sources: Source) -> dict[str, float] | None:
    """The pixel size of images that lie on one another, if one of them knows it along every axis in space."""
    known = [sizes for each in sources if (sizes := each.pixel_size) and set(space_axes(each)) <= set(sizes)]
    for other in known[1:]:
        if not all(math.isclose(known[0][axis], other[axis], rel_tol=0.01) for axis in space_axes(sources[0])):
            raise ValueError(
                f"The labels and their image state different pixel sizes, {known[0]} and {other} µm. Give the right "
                "one as pixel_size=, to MeasureObjects or to ReadImage."
            )
    return known[0] if known else None


def times_of(*sources: Source) -> Callable[[int | None], dict[str, Any]]:
    """Gives the columns `time` and `time_s` for a time point of images that lie on one another."""
    steps = [each.time_step for each in sources if each.time_step]
    if not all(math.isclose(steps[0], other, rel_tol=0.01) for other in steps[1:]):
        raise ValueError(
            f"Series that lie on one another state different time steps, {steps[0]:g} and {steps[-1]:g} s. Give the "
            "right one to ReadImage, as time_step=."
        )
    return lambda time: {"time": time, "time_s": time * steps[0] if steps and time is not None else None}


def voxel_steps(source: Source) -> tuple[float, ...]:
    """The length of a voxel along each axis in space, in pixels along X. Without a pixel size, voxels are cubes."""
    sizes = calibration(source) or dict.fromkeys("ZYX", 1.0)
    # Files often give Y and X sizes that differ in their last digits.
    return tuple(float(f"{sizes[axis] / sizes['X']:.6g}") for axis in space_axes(source))


def _write_small(path: Path, array: Any, like: Source) -> None:
    # Fiji reads 32-bit integers as floats and 64-bit ones not at all, so they are narrowed where they fit.
    if array.dtype.kind == "u" and array.itemsize > 2:
        array = array.astype(np.promote_types(np.min_scalar_type(array.max()), np.uint16), copy=False)
    elif array.dtype == np.int64 and array.min() >= -(2**31) and array.max() < 2**31:
        array = array.astype(np.int32)
    write_tiff(path, array, info=like.info)


def named_axes(source: Source, path: Path) -> str:
    if (axes := evident_axes(source)) is None:
        problem = f"its axes {source.axes} are not all of TCZYXS" if source.axes else "does not say what its axes are"
        raise ValueError(
            f"{path} has the shape {source.shape}, and {problem}. State them with ReadImage()(image=..., axes=...), "
            "as in 'ZYX', 'YXC' or 'CZYX'. Positions that are stated as T are processed one by one."
        )
    return axes
