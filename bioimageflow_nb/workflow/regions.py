"""Parts of images, named by their axes, so that one region fits an image with or without channels, planes and time."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.sources import RoiSource, Source, write_tiff
from bioimageflow_nb.sources.axes import guess_axes

type Region = Mapping[str, tuple[int, int]]
"""The start and the stop along some axes, by their letters."""

type Margin = Mapping[str, float]
"""A number of pixels to each side, by axis. It may be infinite."""


def sizes_of(image: Source) -> dict[str, int]:
    """The size along time and space. An axis of size 1 counts as missing."""
    return {
        axis: size
        for axis, size in zip(guess_axes(image), image.shape, strict=True)
        if axis in "YX" or (axis in "TZ" and size > 1)
    }


def clipped(region: Region, sizes: Mapping[str, int]) -> Region:
    """The part of a region that an image has.

    >>> clipped({"Z": (0, 5), "X": (2, 99)}, {"Y": 8, "X": 8})
    {'X': (2, 8)}
    """
    spans = {axis: slice(*span).indices(sizes[axis])[:2] for axis, span in region.items() if axis in sizes}
    if not set(region) <= set("TZYX") or any(start >= stop for start, stop in spans.values()):
        raise ValueError(f"The region {dict(region)} must be a part of the image, whose sizes are {dict(sizes)}.")
    return spans


def widened(region: Region, margin: Margin, sizes: Mapping[str, int]) -> Region:
    """With a margin, as far as the image goes.

    >>> widened({"Z": (3, 4), "X": (2, 4)}, {"Z": math.inf, "X": 2.5}, {"Z": 9, "X": 99})
    {'Z': (0, 9), 'X': (0, 7)}
    """
    more = {axis: math.ceil(min(margin.get(axis, 0), sizes[axis])) for axis in region}
    return {
        axis: (max(0, start - more[axis]), min(sizes[axis], stop + more[axis]))
        for axis, (start, stop) in region.items()
    }


def cut(image: Source, region: Region) -> Source:
    if not region:
        return image
    spans = {axis: slice(*region[axis]) for axis in sizes_of(image).keys() & region.keys()}
    return RoiSource(image, tuple(spans.get(axis, slice(None)) for axis in guess_axes(image)))


def copy_of(part: Source, original: Any, folder: Path) -> Any:
    """Store a part of an image, and give what stands for it in a table in place of the `original` path."""
    path = Path(tempfile.mkdtemp(dir=folder), Path(original).name.partition(".")[0] + ".tif")
    write_tiff(path, part[...], info=part.info)
    return path if isinstance(original, Path | Url) else str(path)
