"""Turn a row's files into the arrays that a function takes, and check the arrays that it returns."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from bioimageflow_nb.authoring.image_fields import Kind
from bioimageflow_nb.blocks import copying
from bioimageflow_nb.sources import Source, as_source
from bioimageflow_nb.sources.indexing import Array, Shape
from bioimageflow_nb.tools.images import open_ids, open_image, refuse_mask

_MEMORY_BYTES = psutil.virtual_memory().total


def open_inputs(values: Mapping[str, Any], kinds: Mapping[str, Kind], channel: int | str | None) -> dict[str, Source]:
    return {name: _open(values[name], kind, channel) for name, kind in kinds.items() if values[name] is not None}


def _open(path: Path, kind: Kind, channel: int | str | None) -> Source:
    if kind == "image":
        return open_image(path, channel)
    return refuse_mask(open_ids(path), path) if kind == "labels" else open_ids(path)


def as_given(array: Array, kind: Kind) -> Array:
    """The function's own copy, which it may change."""
    return array != 0 if kind == "mask" else np.array(array)


def refuse_if_too_large(source: Source, path: object, tool_name: str) -> None:
    needed = source.size * source.dtype.itemsize
    if needed > _MEMORY_BYTES / 2:
        raise MemoryError(
            f"{path} has {needed / 2**30:,.0f} GiB of pixels, more than half of this machine's memory, and "
            f"{tool_name} takes it whole. Let it work block by block, with @tool(halo=...)."
        )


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


def described(array: Array, like: Source | None) -> Source:
    """The array with as much of an input's description as still fits it."""
    result = as_source(array)
    sizes = dict(zip(like.axes, like.shape, strict=True)) if like and like.axes else {}
    result.axes = _axes_for(array.shape, sizes)
    kept = {axis for axis, size in zip(result.axes or "", array.shape, strict=False) if sizes.get(axis) == size}
    if like is not None:
        # Along an axis whose size has changed, a crop cannot be told from a resampling: its pixel size is unknown.
        result.info = replace(
            like.info,
            axes=result.axes,
            pixel_size={axis: size for axis, size in (like.pixel_size or {}).items() if axis in kept} or None,
            time_step=like.time_step if "T" in kept else None,
            channel_names=like.channel_names if "C" in kept else None,
            channel_colors=like.channel_colors if "C" in kept else None,
        )
    return result


def _axes_for(shape: Shape, sizes: dict[str, int]) -> str | None:
    """
    >>> _axes_for((8, 8), {"Y": 8, "X": 8, "S": 3}), _axes_for((8, 8, 3), {"Y": 8, "X": 8})
    ('YX', 'YXS')
    """
    axes = "".join(sizes)
    if len(shape) == len(axes):
        fitting = sorted(axes, key=lambda axis: shape.index(sizes[axis])) if _is_transposed(shape, sizes) else axes
        return "".join(fitting)
    if len(shape) < len(axes):
        # Channels are the likeliest to have been merged, then planes, then time points.
        for dropped in combinations([axis for axis in "SCZT" if axis in axes], len(axes) - len(shape)):
            rest = "".join(axis for axis in axes if axis not in dropped)
            if tuple(sizes[axis] for axis in rest) == shape:
                return rest
    elif axes and not set(axes) & set("CS"):
        if shape[:-1] == tuple(sizes.values()):
            return axes + ("S" if shape[-1] in (3, 4) else "C")
        if shape[1:] == tuple(sizes.values()):
            return "C" + axes
    return "YX" if len(shape) == 2 else None


def _is_transposed(shape: Shape, sizes: dict[str, int]) -> bool:
    """Such as channels moved to the front. Y and X keep their order, so a rotated image stays YX."""
    moved = shape != tuple(sizes.values()) and sorted(shape) == sorted(sizes.values())
    return moved and bool(set(sizes) & set("CS")) and shape.index(sizes["Y"]) <= shape.index(sizes["X"])
