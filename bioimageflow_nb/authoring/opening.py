"""Open a row's images by their axes."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bioimageflow_nb.authoring import writing
from bioimageflow_nb.authoring.annotations import Role
from bioimageflow_nb.authoring.axes import part_of, places, sizes_along, with_info
from bioimageflow_nb.blocks import segmentation, stats
from bioimageflow_nb.blocks.segmentation.masks import mask_value
from bioimageflow_nb.sources import ArrangedSource, ChannelSource, ImageInfo, RoiSource, Source, open_source
from bioimageflow_nb.sources.axes import evident_axes
from bioimageflow_nb.sources.files import SeveralArraysError
from bioimageflow_nb.sources.formats.pictures import INDICES, PictureSource, has_palette_on_black
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.wrappers.pointwise import WholeNumbers
from bioimageflow_nb.sources.wrappers.regions import names_of_channels


def open_image(path: Path, channel: int | str | None = None, *, grey: bool = False) -> Source:
    """The image with named axes, of which none but Y and X has size 1. With `channel`, only that channel.

    Time and space come in the order TZYX, whatever the file's. The channels stay where they are. With `grey`, several
    are an error, for a tool that would take them for the planes of a volume.
    """
    return open_as(Role("image", is_grey=grey), path, channel)


def open_mask(path: Path) -> Source:
    """Like `open_image`, for one channel of whole numbers, in which all but 0 is foreground."""
    return open_as(Role("mask", is_grey=True), path)


def open_labels(path: Path) -> Source:
    """Like `open_mask`, for a tool that takes each value for one object."""
    return open_as(Role("labels", is_grey=True), path)


def open_stated(
    path: Path,
    dataset: str | None = None,
    axes: str | None = None,
    pixel_size: float | Sequence[float] | None = None,
    channel_names: Sequence[str] | None = None,
    time_step: float | None = None,
) -> Source:
    """Like `open_image`, for one dataset of a file, with what is stated in place of what the file says."""
    source = open_array(path, dataset)
    if axes is not None:
        if not set("YX") <= set(axes) <= set("TCZYXS"):
            raise ValueError(f"axes must have Y and X, and may add T, C, Z and S; got {axes!r}.")
        if channel_axis(source.axes) != channel_axis(axes):
            source.channel_names = source.channel_colors = None
        source.axes = ImageInfo(axes).checked(source.shape).axes
        path = Path(path)  # What is stated also overrules the layouts that were declared for it.
    if channel_names is not None:
        stated = ImageInfo(named_axes(source, path), channel_names=tuple(channel_names))
        source.channel_names = stated.checked(source.shape).channel_names
    image = tidy(source, path)
    if pixel_size is not None:
        from bioimageflow_nb.blocks.morphology import space

        grid = space.Space(image)
        image.pixel_size = dict(zip(grid.names, grid.lengths(pixel_size, "pixel_size"), strict=True))
    if time_step is not None:
        image.time_step = ImageInfo(source.axes, time_step=time_step).checked(source.shape).time_step
    return image


def open_as(role: Role, path: Path, channel: int | str | None = None, *, may_load: bool = True) -> Source:
    """With `may_load`, a small image is read at once, which spares a tool with several passes the decoding."""
    source = tidy(open_array(path), path, channel) if role.kind == "image" else _open_ids(path)
    if may_load and source.size <= writing.SMALL_VOXELS:
        source = with_info(np.ascontiguousarray(source[...]), source.info)
    if (axis := channel_axis(source.axes)) is None:
        return _refuse_mask(source, path) if role.kind == "labels" else source
    if role.is_grey and role.kind == "image":
        names = f" ({', '.join(names)})" if (names := names_of_channels(source)) else ""
        raise ValueError(
            f"{path} has {source.shape[axis]} channels{names}, and this step needs one. "
            f"Choose it with channel=0 or its name, here or in a step upstream, such as ExtractChannel."
        )
    if role.is_grey:
        raise ValueError(
            f"{path} has {source.shape[axis]} channels or colours, and a mask or labels must have one. Pick it with "
            "ExtractChannel. Where each object has its own colour, export the labels as a 16-bit TIFF instead."
        )
    return source


def _refuse_mask(labels: Source, path: Path) -> Source:
    """The labels, unless they are a mask of several objects. A mask of one is as good as its labels."""
    if (value := mask_value(labels)) is None:
        return labels
    for frame in (part_of(labels, place) for place in places(sizes_along("T", [labels]))):
        with writing.scratch(frame, "uint32") as pieces:
            segmentation.label(frame, pieces)
            if (count := int(stats.max(pieces))) > 1:
                raise ValueError(
                    f"{path} holds only 0 and {value}, in {count} separate pieces, so it is a mask, and all of it "
                    "would count as one object. Pass it through LabelObjects or SplitTouching first. If the pieces "
                    "are one object, give it another id, such as 2."
                )
    return labels


def _open_ids(path: Path) -> Source:
    """Labels that were saved with a colour for each id are their ids."""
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
    return source if axes == source.axes else ArrangedSource(source, axes)


def named_axes(source: Source, path: Path) -> str:
    if (axes := evident_axes(source)) is None:
        problem = f"its axes {source.axes} are not all of TCZYXS" if source.axes else "does not say what its axes are"
        raise ValueError(
            f"{path} has the shape {source.shape}, and {problem}. State them with ReadImage()(image=..., axes=...), "
            "as in 'ZYX', 'YXC' or 'CZYX'. Positions that are stated as T are processed one by one."
        )
    declared = [each for each in getattr(path, "layouts", ()) if len(each) == source.ndim]
    if declared and set(axes.replace("S", "C")) not in map(set, declared):
        raise ValueError(
            f"The step that made {path} declares the axes {' or '.join(declared)}, but the file does not say so, and "
            f"would be taken for {axes}. State them with ReadImage()(image=..., axes={declared[0]!r})."
        )
    return axes
