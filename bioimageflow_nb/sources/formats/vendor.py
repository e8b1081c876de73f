"""Zeiss CZI, Nikon ND2 and Leica LIF files, through the bioio plugin of each."""

import functools
import os
import threading
from dataclasses import replace
from typing import Any

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.sources.files import (
    FileSource,
    Location,
    Scene,
    UnreadableError,
    announce,
    import_reader,
    no_such_scene,
    reading,
)
from bioimageflow_nb.sources.metadata import ImageInfo, to_colors
from bioimageflow_nb.sources.units import to_pixel_size, to_seconds, to_time_step

_LIF_COLORS = {
    "Red": "FF0000",
    "Green": "00FF00",
    "Blue": "0000FF",
    "Cyan": "00FFFF",
    "Magenta": "FF00FF",
    "Yellow": "FFFF00",
    "Gray": "FFFFFF",
}


def _open_reader(path: str) -> tuple[Any, str, dict[str, str]]:
    """bioio's reader, the kind of file, and the name of each scene by its number."""
    kind = os.path.splitext(path)[1][1:].lower()
    plugin = import_reader(f"bioio_{kind}", path)
    announce(path)
    with reading(path):
        # A chunk would otherwise be a whole stack.
        reader = plugin.Reader(str(path), **({} if kind == "nd2" else {"chunk_dims": ["Y", "X", "S"]}))
        return reader, kind, {str(number): str(name) for number, name in enumerate(reader.scenes)}


def list_scenes(path: str) -> list[Scene]:
    _, _, scenes = _open_reader(path)
    return [
        Scene(int(number), name, path if len(scenes) == 1 else os.path.join(path, number))
        for number, name in scenes.items()
    ]


def open_file(location: Location) -> "VendorSource":
    """Open the only scene of a file, or the one whose number is the `internal_path`."""
    reader, kind, scenes = _open_reader(location.path)
    if (number := location.internal_path or ("0" if len(scenes) == 1 else "")) not in scenes:
        choice = no_such_scene(location, list(scenes))
        choice.add_note(f"The scenes, from 0 on, are called {', '.join(map(repr, list(scenes.values())[:20]))}.")
        raise choice
    with reading(location):
        reader.set_scene(int(number))
        if obstacle := _OBSTACLES[kind](location.path, int(number), reader):
            raise UnreadableError(f"Cannot read {location}: {obstacle}. Export it as an OME-TIFF or an OME-Zarr.")
        return VendorSource(location, reader, kind, _DETAILS[kind](location.path, int(number), reader))


def _czi_obstacle(path: str, number: int, reader: Any) -> str | None:
    from aicspylibczi import CziFile  # What the plugin reads with.

    with open(path, "rb") as stream:
        file = CziFile(stream)
        spans = file.get_dims_shape()
        count = sum(len(range(*each.get("S", (0, 1)))) for each in spans)
        if count > len(reader.scenes):
            return f"it holds {count} scenes but describes {len(reader.scenes)}, so bioio would leave some out"
        if any(len(range(*each.get("B", (0, 1)))) > 1 for each in spans):
            return "it holds several acquisition blocks, of which bioio would read only the first"
        types = {str(each.text) for each in file.meta.iterfind(".//Image/Dimensions/Channels/Channel/PixelType")}
        if len(types) > 1:
            return f"its channels are {' and '.join(sorted(types))}, and bioio would force them into one type"
        if count > 1 and file.is_mosaic():
            boxes = [box for _, box in sorted(file.get_all_mosaic_scene_bounding_boxes().items())]
            for other, box in enumerate(boxes):
                if other != number and _overlap(box, boxes[number]):
                    return f"it overlaps scene {other} on the stage, and bioio would mix their tiles"
    return None


def _overlap(a: Any, b: Any) -> bool:
    return a.x < b.x + b.w and b.x < a.x + a.w and a.y < b.y + b.h and b.y < a.y + a.h


def _lif_obstacle(path: str, number: int, reader: Any) -> str | None:
    from liffile import LifFile  # What the plugin reads with.

    with LifFile(path) as file:
        axes = "".join(file.images[number].sizes)
    if "S" in axes:
        return "it is from a colour camera, which bioio does not read"
    if set(axes) - set("MTCZYX") or not axes.replace("C", "").endswith("YX"):
        return f"its axes are {axes}, and bioio reads only YX planes along Z, time, channels and tiles"
    return None


def _nd2_obstacle(path: str, number: int, reader: Any) -> str | None:
    return "it is from a colour camera, and bioio does not tell red from blue" if "S" in reader.dims.order else None


# Why bioio would misread a scene, or fail on it as if the file were damaged.
_OBSTACLES = {"czi": _czi_obstacle, "lif": _lif_obstacle, "nd2": _nd2_obstacle}


def _czi_details(path: str, number: int, reader: Any) -> ImageInfo:
    from aicspylibczi import CziFile

    with open(path, "rb") as stream:
        file = CziFile(stream)
        boxes = file.get_all_mosaic_scene_bounding_boxes() if file.is_mosaic() else file.get_all_scene_bounding_boxes()
        scene, box = sorted(boxes.items())[number]
        shown = file.meta.findall(".//DisplaySetting/Channels/Channel")
        planned = file.meta.findtext(".//Image/Dimensions/T/Positions/Interval/Increment")
        first = {axis: scene if axis == "S" else 0 for axis in file.dims if axis in "STCZ"}
        is_timed = "T" in first and all(text for _, text in file.read_subblock_metadata(**first))
    sizes = reader.physical_pixel_sizes
    return ImageInfo(
        time_step=(is_timed and _interval(reader)) or to_time_step(to_seconds(planned, "s")),
        origin={"Y": box.y * (sizes.Y or 0), "X": box.x * (sizes.X or 0)},
        channel_colors=to_colors(channel.findtext("Color", "")[-6:] for channel in shown),  # After the opacity.
    )


def _lif_details(path: str, number: int, reader: Any) -> ImageInfo:
    from liffile import LifFile

    with LifFile(path) as file:
        times = file.images[number].coords.get("T", ())
    return ImageInfo(
        time_step=to_time_step(None, list(times)),
        channel_colors=to_colors(map(_LIF_COLORS.get, reader.channel_names or ())),
    )


def _nd2_details(path: str, number: int, reader: Any) -> ImageInfo:
    from nd2 import ND2File

    with ND2File(path) as file:
        places = enumerate(file.loop_indices)
        firsts = [frame for frame, place in places if place.get("P", 0) == number and not place.get("Z")]
        frames: list[Any] = [getattr(file.frame_metadata(frame), "channels", ()) for frame in firsts]
    if not (frames and all(frames)):  # As in files of the oldest layout.
        return ImageInfo(time_step=_interval(reader))
    channels = frames[0]
    stage = channels[0].position.stagePositionUm
    return ImageInfo(
        time_step=to_time_step(_interval(reader), [frame[0].time.relativeTimeMs / 1000 for frame in frames]),
        origin={"Z": stage.z, "Y": stage.y, "X": stage.x},
        channel_colors=to_colors(channel.channel.color for channel in channels),
    )


def _interval(reader: Any) -> float | None:
    return to_time_step(interval.total_seconds()) if (interval := reader.time_interval) else None


# What bioio does not give in one way for all formats.
_DETAILS = {"czi": _czi_details, "lif": _lif_details, "nd2": _nd2_details}


class VendorSource(FileSource):
    """One scene. As in a TIFF, axes of size 1 are left out."""

    def __init__(self, location: Location, reader: Any, kind: str, details: ImageInfo) -> None:
        self._reader, self._kind = reader, kind
        # bioio would join the tiles of a LIF as if they overlapped by one pixel, so those stay apart, along M.
        self._is_tiled = kind == "czi" and "M" in reader.dims.order
        self._lock = threading.Lock()  # A plugin opens and closes its file around each read.
        self._sizes = self._lazy.sizes if self._is_tiled else dict(reader.dims.items())
        self._letters = axes = "".join(axis for axis, size in self._sizes.items() if size > 1 or axis in "YX")
        names = tuple(map(str, reader.channel_names or ())) if "C" in axes else ()
        colors = details.channel_colors if "C" in axes else None
        super().__init__(
            location,
            tuple(self._sizes[axis] for axis in axes),
            reader.dtype,
            chunks=None if self._is_tiled else tuple(self._sizes[axis] if axis in "YXS" else 1 for axis in axes),
            metadata=replace(
                details,
                axes=axes,
                pixel_size=_pixel_size(reader, axes, kind),
                channel_names=names,
                channel_colors=colors,
            ),
        )

    @functools.cached_property
    def _lazy(self) -> Any:
        return self._reader.mosaic_xarray_dask_data if self._is_tiled else self._reader.xarray_dask_data

    def _getitem(self, roi: Roi) -> Array:
        box = dict(zip(self._letters, roi, strict=True))
        colours = box.pop("S", None)
        with self._lock, reading(self._location):
            if self._is_tiled or self._kind == "lif":  # Asked for a region of these, bioio would read all.
                values = self._lazy.isel(box).data.compute(scheduler="synchronous")
            else:
                values = self._reader.get_image_data("".join(self._sizes), **box)
        if colours is not None:
            values = (values[..., ::-1] if self._kind == "czi" else values)[..., colours]  # CZI has blue first.
        return values.reshape(roi_shape(roi))


def _pixel_size(reader: Any, axes: str, kind: str) -> dict[str, float] | None:
    sizes = reader.physical_pixel_sizes._asdict()
    if kind == "nd2" and sizes["X"] == sizes["Y"] == 1:  # It was never calibrated.
        return None
    return to_pixel_size((axis, size, "µm") for axis, size in sizes.items() if axis in axes)
