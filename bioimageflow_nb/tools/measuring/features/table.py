"""Measure the families that were asked for, on one frame of any size."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks import RunOptions
from bioimageflow_nb.blocks.morphology.measurements import measure_columns
from bioimageflow_nb.blocks.morphology.whole_objects import visit_objects
from bioimageflow_nb.sources import Source
from bioimageflow_nb.tools.measuring.features import hulls, intensity, neighbours, radial, shape, texture, zernike
from bioimageflow_nb.tools.measuring.features.objects import Columns, Floats, Objects, Region

_LARGEST_OBJECT = 2**24  # Each of its pixels takes up to 400 bytes to work on.


@dataclass(frozen=True)
class Request:
    """
    Attributes:
        spacing: The length of a pixel along each axis.
        texture_distance: In pixels along X.
    """

    families: Collection[str]
    spacing: tuple[float, ...]
    texture_distance: float = 3
    texture_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.texture_range and not -np.inf < self.texture_range[0] < self.texture_range[1] < np.inf:
            raise ValueError(f"texture_range must be a low and a higher value, as (0, 4095); got {self.texture_range}.")

    @property
    def steps(self) -> Floats:
        return np.array([float(f"{length / self.spacing[-1]:.6g}") for length in self.spacing])

    @property
    def reach(self) -> list[int]:
        """How many pixels apart, along each axis, two that are compared may be."""
        distance = self.texture_distance if "texture" in self.families else 0
        return [max(1, round(distance / step)) for step in self.steps]

    def grey_range(self, dtype: np.dtype[Any]) -> tuple[float, float] | None:
        is_from_a_camera = dtype.kind == "u" and dtype.itemsize <= 2
        return self.texture_range or ((0, np.iinfo(dtype).max) if is_from_a_camera else None)


def measure_features(labels: Source, channels: dict[str, Source], request: Request, options: RunOptions) -> Columns:
    """The default columns and those of the families. `channels` has each under the suffix of its columns.

    A first pass over the labels alone finds each object's box. The second measures each object whole.
    """
    columns = measure_columns(labels, None, request.spacing, None, options)
    ids, axes = columns["label"], "zyx"[-labels.ndim :]
    sizes = np.rint(columns["area"] / np.prod(request.spacing))
    if sizes.max(initial=0) > _LARGEST_OBJECT:
        raise ValueError(
            f"Features are measured on objects of up to {_LARGEST_OBJECT:,} pixels, but object {ids[sizes.argmax()]} "
            f"has {sizes.max():,.0f}. Remove it with FilterObjects(max_size=...), or leave features out."
        )
    low, high, centroids = (
        np.stack([columns[f"{name}_{axis}"] for axis in axes], axis=1) for name in ("bbox_min", "bbox_max", "centroid")
    )
    measure = partial(_of_region, request, list(channels))
    if len(ids):
        columns |= visit_objects(measure, [labels, *channels.values()], ids, low, high, options, name="Features")
    else:  # One pixel shows which columns there are.
        dot = np.ones((1,) * labels.ndim, np.uint8)
        columns |= {name: values[:0] for name, values in measure(dot.ravel(), [dot] * (1 + len(channels))).items()}
    return columns | (neighbours.nearest(centroids) if "neighbours" in request.families else {})


@np.errstate(invalid="ignore")
def _of_region(request: Request, suffixes: list[str], ids: NDArray[Any], arrays: Sequence[NDArray[Any]]) -> Columns:
    labels, *images = arrays
    channels = {suffix: np.ascontiguousarray(image) for suffix, image in zip(suffixes, images, strict=True)}
    parts = [_of_batch(each, channels, request) for each in Region(labels, ids, request.reach).batches(request.steps)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _of_batch(objects: Objects, images: dict[str, NDArray[Any]], request: Request) -> Columns:
    families, pixel = request.families, request.spacing[-1]
    columns = shape.shape(objects, pixel) if "shape" in families else {}
    channels = {suffix: image.take(objects.pixels).astype(float) for suffix, image in images.items()}
    for suffix, values in channels.items():
        columns |= {name + suffix: column for name, column in intensity.summary(objects, values).items()}

    # An object with a value that is not finite is measured without it, and then gets NaN throughout.
    is_spoilt = {suffix: objects.max(~np.isfinite(values)) for suffix, values in channels.items()}
    for suffix in (suffix for suffix in channels if is_spoilt[suffix].any()):
        np.nan_to_num(channels[suffix], copy=False, posinf=0, neginf=0)

    def add(found: Columns, suffix: str, spoilt: NDArray[np.bool_]) -> None:
        for name, column in found.items():
            column[spoilt] = np.nan
            columns[name + suffix] = column

    def add_for_each_channel(family: Callable[[Floats, np.dtype[Any]], Columns]) -> None:
        for suffix, values in channels.items():
            add(family(values, images[suffix].dtype), suffix, is_spoilt[suffix])

    if "intensity" in families:
        edge = intensity.edge_pixels(objects)
        add_for_each_channel(lambda values, _: intensity.intensity(objects, values, edge, pixel))
    if "texture" in families:
        pairs = texture.pairs_by_direction(objects, request.reach)
        add_for_each_channel(lambda values, dtype: texture.texture(objects, values, request.grey_range(dtype), pairs))
    if "radial" in families:
        sectors = radial.sectors(objects)
        add_for_each_channel(lambda values, _: radial.radial(objects, values, sectors))
        if objects.ndim == 2:
            discs = zernike.Discs(objects, hulls.Polygons(objects))
            add_for_each_channel(lambda values, _: radial.radial_zernike(objects, values, discs))
    if "colocalisation" in families:
        signals = {suffix: intensity.Signal(objects, values) for suffix, values in channels.items()}
        for one, other in itertools.combinations(signals, 2):
            found = intensity.colocalisation(objects, signals[one], signals[other], (one, other))
            add(found, "", is_spoilt[one] | is_spoilt[other])
    return columns | (neighbours.touching(objects) if "neighbours" in families else {})
