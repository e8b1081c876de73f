"""The OME-Zarr metadata of a group: versions 0.1 to 0.5 are read, and 0.5 is written."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.sources.indexing import Shape
from bioimageflow_nb.sources.metadata import Metadata, to_pixel_size

_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
_LETTERS = {"time": "T", "channel": "C"}


def read_levels(attributes: Mapping[str, Any]) -> dict[str, Metadata]:
    """The path and description of each level, finest first. Empty for a group that is no image."""
    ome = attributes.get("ome", attributes)
    if not ome.get("multiscales"):
        return {}
    image = ome["multiscales"][0]
    # Axes were implied before version 0.3, and bare names in it.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    letters = "".join(_LETTERS.get(axis.get("type", "")) or _letter(axis["name"]) for axis in axes)
    labels = tuple(channel.get("label") for channel in ome.get("omero", {}).get("channels", ()))
    names = labels if labels and all(labels) and "C" in letters else None
    levels = {}
    for dataset in image["datasets"]:
        steps = dataset.get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
        scales = [step["scale"] for step in steps if "scale" in step]
        pixel_size = to_pixel_size(
            (letter, math.prod(scale[index] for scale in scales), axis.get("unit"))
            for index, (letter, axis) in enumerate(zip(letters, axes, strict=True))
        )
        levels[dataset["path"]] = Metadata(letters, pixel_size, names)
    return levels


def _letter(name: str) -> str:
    return name.upper() if name.upper() in _TYPES else "Q"


def image_attributes(
    metadata: Metadata, dtype: np.dtype[Any], coarser: Sequence[Shape] = (), *, averaged: bool = False
) -> dict[str, Any]:
    """The attributes of an image whose levels are the arrays "0", "1" and so on.

    Args:
        metadata: The description of the finest level.
        dtype: The type of its values.
        coarser: For each further level, how many of the finest voxels lie in one of its own, along each axis.
        averaged: Whether such a voxel is their mean, and so lies at their centre, rather than the first of them.
    """
    letters, sizes = metadata.axes or "", metadata.pixel_size or {}
    if letters != "".join(letter for letter in _TYPES if letter in letters) or not letters.endswith("YX"):
        raise ValueError(
            f"OME-Zarr needs axes in the order 'TCZYX', ending in 'YX'; got {letters!r}. "
            "Reorder them, or use a plain '.zarr' name."
        )
    axes = [
        {"name": letter.lower(), "type": _TYPES[letter]} | ({"unit": "micrometer"} if letter in sizes else {})
        for letter in letters
    ]
    finest = np.array([sizes.get(letter, 1.0) for letter in letters])
    datasets = []
    for level, factors in enumerate(np.array([(1,) * len(letters), *coarser])):
        steps = [{"type": "scale", "scale": (finest * factors).tolist()}]
        if averaged and level:
            steps.append({"type": "translation", "translation": (finest * (factors - 1) / 2).tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    ome: dict[str, Any] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    if metadata.channel_names:
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
        window = {"min": low, "max": high, "start": low, "end": high}
        channels = [{"label": name, "color": "FFFFFF", "window": window} for name in metadata.channel_names]
        ome["omero"] = {"channels": channels}
    return {"ome": ome}


def write_group(folder: Path, attributes: Mapping[str, Any]) -> None:
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
