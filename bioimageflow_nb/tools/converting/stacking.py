"""Several images as one, along a new axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bioimageflow_nb.authoring import calibration, check_same_grid, times_of
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source, SourceSpec


class Stacked(Source):
    """An image is opened for each read, so that thousands of them take neither memory nor file handles."""

    def __init__(self, images: Sequence[Source], axis: str, names: Sequence[str] | None) -> None:
        if not images:
            raise ValueError("There are no images to stack.")
        first, dtype = images[0], images[0].dtype
        axes = first.axes or ""
        if axis in axes.replace("S", "C"):
            advice = "Pick one with channel=." if axis == "C" else "Choose another axis."
            raise ValueError(f"The images have the axes {axes}, so they cannot be stacked along {axis}. {advice}")
        if names is not None and (axis != "C" or len(names) != len(images)):
            raise ValueError(f"names needs axis='C', and a name for each of the {len(images)} images; got {names}.")
        for number, image in enumerate(images[1:], 2):
            check_same_grid({"the first": first, f"number {number}": image})
            if (image.shape, image.channel_names) != (first.shape, first.channel_names):
                raise ValueError(f"Image number {number} has other channels than the first. Pick one with channel=.")
            first.pixel_size = calibration(first, image) or first.pixel_size
            times_of(first, image)
            dtype = np.promote_types(dtype, image.dtype)
        self._images, self._letter, self._names = images, axis, names
        later = "TCZYX"["TCZYX".index(axis) :]
        self._axis = at = next(place for place, each in enumerate(axes) if each in later)
        chunks = first.chunks or first.shape
        super().__init__(
            (*first.shape[:at], len(images), *first.shape[at:]), dtype, chunks=(*chunks[:at], 1, *chunks[at:])
        )
        info = replace(first.info, axes=axes[:at] + axis + axes[at:])
        self.info = info.updated(channel_names=names and tuple(names))

    def to_spec(self) -> SourceSpec:
        return SourceSpec(Stacked, {"images": self._images, "axis": self._letter, "names": self._names})

    def _getitem(self, roi: Roi) -> Array:
        at = self._axis
        return np.stack([image[(*roi[:at], *roi[at + 1 :])] for image in self._images[roi[at]]], at)
