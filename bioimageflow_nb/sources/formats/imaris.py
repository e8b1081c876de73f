"""Imaris files: HDF5, with a padded volume for each resolution, time point and channel."""

import functools
import itertools
import os
from datetime import datetime
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import FileSource, Location, Scene, announce, no_such_array, no_such_scene, reading
from bioimageflow_nb.sources.formats.hdf5 import load_filters, open_hdf5
from bioimageflow_nb.sources.metadata import ImageInfo, to_colors, to_names
from bioimageflow_nb.sources.units import rounded, to_pixel_size, to_positions, to_time_step

_AXES = "TCZYX"


def open_file(location: Location) -> Source:
    """Open the only image of a file, or the one whose `internal_path` is "scene" or "scene/level"."""
    scene, _, level = (location.internal_path or "").partition("/")
    announce(location.path)
    with reading(location.path), open_hdf5(location.path) as file:
        scenes = _scenes(file)
        scene = scene or ("0" if len(scenes) == 1 else "")
        levels = [str(number) for number in range(len(file[f"DataSet{scenes[scene]}"]))] if scene in scenes else []
        if (level or "0") in levels:
            coarser = [f"{scene}/{number}" for number in levels[int(level or 0) + 1 :]]
            return ImarisSource(location, file, scenes[scene], int(level or 0), coarser)
    if levels:
        raise no_such_array(location, [f"{scene}/{number}" for number in levels])
    raise no_such_scene(location, list(scenes))


def list_scenes(path: str) -> list[Scene]:
    with reading(path), open_hdf5(path) as file:
        scenes = _scenes(file)
        return [
            Scene(
                int(number),
                _text(file, f"DataSetInfo{ending}/Image", "Name"),
                path if len(scenes) == 1 else os.path.join(path, number),
            )
            for number, ending in scenes.items()
        ]


def _scenes(file: Any) -> dict[str, str]:
    """How the names of each image's groups end: they are DataSet, DataSet1 and so on."""
    if "DataSet" not in file:
        raise ValueError("it is HDF5, but has no group DataSet as Imaris writes it")
    later = itertools.takewhile(lambda number: f"DataSet{number}" in file, map(str, itertools.count(1)))
    return {"0": ""} | {number: number for number in later}


def _text(file: Any, group: str, name: str) -> str:
    """Imaris stores every attribute as text, in an array of single characters."""
    value = file[group].attrs.get(name, "") if group in file else ""
    text = value if isinstance(value, str) else np.asarray(value).tobytes().decode(errors="replace").rstrip("\0")
    return "" if text.endswith("not specified)") else text


def _shape(file: Any, level: str) -> Shape:
    volume = (int(_text(file, f"{level}/TimePoint 0/Channel 0", f"ImageSize{axis}")) for axis in "ZYX")
    return (len(file[level]), len(file[f"{level}/TimePoint 0"]), *volume)


def _read_info(file: Any, group: str, shape: Shape) -> ImageInfo:
    """The extent is that of the voxels' outer faces, and so is the same for all levels."""
    unit = _text(file, f"{group}/Image", "Unit") or "um"
    sizes, centres = [], []
    for number, (axis, count) in enumerate(zip("XYZ", shape[::-1], strict=False)):
        low, high = (float(_text(file, f"{group}/Image", f"Ext{end}{number}") or "nan") for end in ("Min", "Max"))
        sizes.append((axis, rounded((high - low) / count), unit))
        centres.append((axis, rounded(low + (high - low) / count / 2), unit))
    channels = [f"{group}/Channel {number}" for number in range(shape[1])]
    colors = ([round(255 * float(part)) for part in _text(file, channel, "Color").split()] for channel in channels)
    stamps = [_text(file, f"{group}/TimeInfo", f"TimePoint{number + 1}") for number in range(shape[0])]
    times = list(map(datetime.fromisoformat, stamps)) if len(stamps) > 1 and all(stamps) else []
    return ImageInfo(
        pixel_size=to_pixel_size(sizes),
        channel_names=to_names(_text(file, channel, "Name") for channel in channels),
        time_step=to_time_step(None, [(time - times[0]).total_seconds() for time in times]),
        origin=to_positions(centres),
        channel_colors=to_colors(colors),
    )


class ImarisSource(FileSource):
    """One resolution of one image. Axes along which the finest has size 1 are left out, as in a TIFF."""

    def __init__(self, location: Location, file: Any, ending: str, level: int, coarser: list[str]) -> None:
        self._group, self._coarser = f"DataSet{ending}/ResolutionLevel {level}", coarser
        shape, finest = _shape(file, self._group), _shape(file, f"DataSet{ending}/ResolutionLevel 0")
        self._kept = kept = [axis for axis, size in enumerate(finest) if size > 1 or _AXES[axis] in "YX"]
        first = file[f"{self._group}/TimePoint 0/Channel 0/Data"]
        load_filters(first)
        if any(np.greater(shape[2:], first.shape)):
            raise ValueError(f"it announces volumes of {shape[2:]} voxels, but holds {first.shape}")
        super().__init__(
            location,
            tuple(shape[axis] for axis in kept),
            first.dtype,
            chunks=first.chunks and tuple((1, 1, *first.chunks)[axis] for axis in kept),
            metadata=_read_info(file, f"DataSetInfo{ending}", shape).updated(
                axes="".join(_AXES[axis] for axis in kept)
            ),
        )

    @functools.cached_property
    def levels(self) -> tuple[Source, ...]:
        return (self, *(open_file(Location(self._location.path, name)) for name in self._coarser))

    def _getitem(self, roi: Roi) -> Array:
        given = dict(zip(self._kept, roi, strict=True))
        times, channels, *box = whole = tuple(given.get(axis, slice(0, 1)) for axis in range(len(_AXES)))
        values = np.empty(roi_shape(whole), self.dtype)
        with reading(self._location), open_hdf5(self._location.path) as file:
            for time, channel in np.ndindex(values.shape[:2]):
                volume = f"{self._group}/TimePoint {times.start + time}/Channel {channels.start + channel}/Data"
                values[time, channel] = file[volume][tuple(box)]
        return values.reshape(roi_shape(roi))
