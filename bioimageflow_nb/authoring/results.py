"""Check the image that a function returns, and describe it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, permutations
from typing import Any

import numpy as np

from bioimageflow_nb.authoring.annotations import Kind
from bioimageflow_nb.authoring.axes import sizes_along, with_info
from bioimageflow_nb.blocks import copying
from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.sources import ImageInfo, Source


def as_stored(value: Any, kind: Kind, what: str) -> Array:
    """A mask as bool, and labels as uint32 unless they need more."""
    array = np.asarray(value)
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        got = f"an array of {array.dtype} with the shape {array.shape}" if array.ndim else f"{value!r:.60}"
        raise TypeError(f"{what} must be an image of real numbers with 2 or more axes; got {got}.")
    if kind == "image":
        return array
    if array.dtype.kind == "f" and not np.isin(array, (0, 1)).all():
        advice = "Threshold it" if kind == "mask" else "Convert it with .astype(int)"
        raise TypeError(
            f"{what} is declared as {kind.title()}, but holds {array.dtype}. {advice}, or declare an Image."
        )
    if kind == "mask":
        return array != 0
    if array.min(initial=0) < 0:
        raise ValueError(f"{what} holds the label {array.min()}. Labels must be positive, with 0 for the background.")
    return copying.convert(array, np.dtype("uint32" if array.max(initial=0) < 2**32 else "uint64"))


def as_image(value: Any, kind: Kind, like: Source | None, axes: str | None, what: str) -> Source:
    """An array gets as much of an input's description as still fits it. A source with axes has its own."""
    if isinstance(value, Source):
        if kind != "image" and value.dtype.kind not in "biu":
            raise TypeError(f"{what} is declared as {kind.title()}, but holds {value.dtype}. Use a CastSource.")
        if value.axes and axes in (None, value.axes):
            return value
    else:
        value = as_stored(value, kind, what)
    info = like.info if like else ImageInfo()
    sizes = sizes_along(info.axes or "", [like] if like else [])
    axes = checked_axes(axes, value.shape, what) if axes else _axes_for(value.shape, sizes, what)
    # Along an axis whose size has changed, a crop cannot be told from a resampling: its pixel size is unknown.
    kept = {axis for axis, size in zip(axes, value.shape, strict=True) if sizes.get(axis) == size}
    info = replace(
        info,
        axes=axes,
        pixel_size={axis: size for axis, size in (info.pixel_size or {}).items() if axis in kept},
        time_step=info.time_step if "T" in kept else None,
        channel_names=info.channel_names if "C" in kept else None,
        channel_colors=info.channel_colors if "C" in kept else None,
    )
    return with_info(value, info)


def restated(image: Source, pixel_size: Any, channel_names: Any) -> Source:
    """The image with what its tool states of it, as far as it has a place for that."""
    axes = image.axes or ""
    if pixel_size is not None:
        sizes = pixel_size if isinstance(pixel_size, Mapping) else dict.fromkeys("ZYX", pixel_size)
        image.info = image.info.updated(pixel_size={**(image.pixel_size or {}), **sizes}).checked(image.shape)
    if channel_names is not None and set(axes) & set("CS"):
        info = replace(image.info, channel_names=tuple(channel_names), channel_colors=None)
        image.info = info.checked(image.shape)
    return image


def checked_axes(axes: str, shape: Shape, what: str) -> str:
    if not (len(axes) == len(set(axes)) == len(shape) and set("YX") <= set(axes) <= set("TCZYXS")):
        raise ValueError(
            f"{what} has the shape {shape}, which axes={axes!r} does not fit. Give each axis of what one call returns "
            "its own letter of TCZYXS, with Y and X among them."
        )
    return axes


def one_reading(readings: list[str], shape: Shape, what: str) -> str:
    if len(readings) == 1:
        return readings[0]
    problem = f"could be {' or '.join(readings)}" if readings else "do not follow from those of its input"
    example = readings[0] if readings else "TCZYX"[-len(shape) :]
    raise ValueError(f"{what} has the shape {shape}, whose axes {problem}. State them, as in @tool(axes={example!r}).")


def _axes_for(shape: Shape, sizes: dict[str, int], what: str) -> str:
    """The axes of a result, from its shape and the sizes of its input along each axis.

    >>> _axes_for((8, 8), {"Y": 8, "X": 8, "S": 3}, ""), _axes_for((8, 8, 3), {"Y": 8, "X": 8}, "")
    ('YX', 'YXS')
    """
    axes, before = "".join(sizes), tuple(sizes.values())
    if len(shape) == 2 or shape == before:
        return "YX" if len(shape) == 2 else axes
    if len(shape) > len(axes):  # A new axis is channels.
        ends = {"C" + axes: shape[1:], axes + ("S" if shape[-1] in (3, 4) else "C"): shape[:-1]}
        readings = [each for each, rest in ends.items() if rest == before and not set(axes) & set("CS")]
        return one_reading(readings, shape, what)
    # Y and X stay, and in their order, so that a rotated image is still YX.
    orders = (
        "".join(each) for each in permutations(axes, len(shape)) if "Y" in each and "X" in each[each.index("Y") :]
    )
    readings = [each for each in orders if tuple(map(sizes.get, each)) == shape]
    if len(shape) == len(axes):
        return one_reading(readings or [axes], shape, what)
    in_order = {"".join(each) for each in combinations(axes, len(shape))}
    return one_reading([each for each in readings if each in in_order] or readings, shape, what)
