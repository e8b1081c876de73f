"""The OME-Zarr metadata of a group: versions 0.1 to 0.6 are read, and 0.5 is written."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.sources.metadata import ImageInfo, to_colors, to_names
from bioimageflow_nb.sources.units import to_pixel_size, to_positions, to_seconds, to_time_step

_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
_LETTERS = {"time": "T", "channel": "C"}


def read_levels(attributes: Mapping[str, Any]) -> dict[str, ImageInfo]:
    """The path and description of each level, finest first. Empty for a group that is no image."""
    ome = attributes.get("ome", attributes)
    if not ome.get("multiscales"):
        return {}
    image = ome["multiscales"][0]
    channels = (ome.get("omero") or {}).get("channels", ())
    names, colors = to_names(each.get("label") for each in channels), to_colors(each.get("color") for each in channels)
    return {
        dataset["path"]: _placed(*_axes_and_steps(image, dataset)).updated(channel_names=names, channel_colors=colors)
        for dataset in image["datasets"]
    }


def _axes_and_steps(image: Mapping[str, Any], dataset: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The axes of the image's physical space, and the transformations that lead there from a level's pixels."""
    steps = dataset.get("coordinateTransformations") or []
    if "coordinateSystems" in image:
        # From version 0.6 on, the image's own transformations lead on to other spaces, such as an atlas.
        target = steps[-1]["output"]
        systems = {system["name"]: system["axes"] for system in image["coordinateSystems"]}
        return systems[target if isinstance(target, str) else target["name"]], steps
    # Axes were implied before version 0.3, and bare names in it.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    return axes, steps + (image.get("coordinateTransformations") or [])


def _placed(axes: list[Any], steps: list[Any]) -> ImageInfo:
    letters = "".join(_LETTERS.get(axis.get("type", "")) or _letter(axis["name"]) for axis in axes)
    units = [axis.get("unit") for axis in axes]
    scale, shift = _composed(steps, np.ones(len(axes)), np.zeros(len(axes)))
    time = letters.find("T")
    return ImageInfo(
        letters,
        to_pixel_size(zip(letters, scale, units, strict=True)),
        time_step=None if time < 0 else to_time_step(to_seconds(scale[time], units[time])),
        origin=to_positions(zip(letters, shift, units, strict=True)),
    )


def _composed(steps: list[Any], scale: Array, shift: Array) -> tuple[Array, Array]:
    for step in steps:
        if "transformations" in step:
            scale, shift = _composed(step["transformations"], scale, shift)
        elif len(step.get("scale", ())) == len(scale):
            scale, shift = scale * step["scale"], shift * step["scale"]
        elif len(step.get("translation", ())) == len(scale):
            shift = shift + step["translation"]
        elif step.get("type") == "translation":
            shift = shift * np.nan
        elif step.get("type") != "identity":  # What it does to a pixel's size is not known.
            scale = shift = scale * np.nan
    return scale, shift


def _letter(name: str) -> str:
    return name.upper() if name.upper() in _TYPES else "Q"


def image_attributes(
    info: ImageInfo, dtype: np.dtype[Any], coarser: Sequence[Shape] = (), *, averaged: bool = False
) -> dict[str, Any]:
    """The attributes of an image whose levels are the arrays "0", "1" and so on.

    Args:
        info: The description of the finest level.
        dtype: The type of its values.
        coarser: For each further level, how many of the finest voxels lie in one of its own, along each axis.
        averaged: Whether such a voxel is their mean, and so lies at their centre, rather than the first of them.
    """
    letters = info.axes or ""
    if letters != "".join(letter for letter in _TYPES if letter in letters) or not letters.endswith("YX"):
        raise ValueError(
            f"OME-Zarr needs axes in the order 'TCZYX', ending in 'YX'; got {letters!r}. "
            "Reorder them, or use a plain '.zarr' name."
        )
    sizes = (info.pixel_size or {}) | ({"T": info.time_step} if info.time_step else {})
    axes = [
        {"name": letter.lower(), "type": _TYPES[letter]}
        | ({"unit": "second" if letter == "T" else "micrometer"} if letter in sizes else {})
        for letter in letters
    ]
    finest = np.array([sizes.get(letter, 1.0) for letter in letters])
    origin = np.array([(info.origin or {}).get(letter, 0.0) for letter in letters])
    datasets = []
    for level, factors in enumerate(np.array([(1,) * len(letters), *coarser])):
        steps = [{"type": "scale", "scale": (finest * factors).tolist()}]
        if (shift := origin + averaged * finest * (factors - 1) / 2).any():
            steps.append({"type": "translation", "translation": shift.tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    ome: dict[str, Any] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    if channels := _channels(info, dtype):
        ome["omero"] = {"channels": channels}
    return {"ome": ome}


def _channels(info: ImageInfo, dtype: np.dtype[Any]) -> list[dict[str, Any]]:
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    names = info.channel_names
    return [
        ({"label": names[index]} if names else {}) | {"color": color, "window": window}
        for index, color in enumerate(info.channel_colors or ["FFFFFF"] * len(names or ()))
    ]


def write_group(folder: Path, attributes: Mapping[str, Any]) -> None:
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
