"""The attributes in which N5's viewers and converters keep an array's axes and resolution."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bioimageflow_nb.sources.metadata import ImageInfo, to_axes
from bioimageflow_nb.sources.units import to_pixel_size, to_positions, to_seconds, to_time_step

INHERITED = ("axes", "pixelResolution", "resolution", "units", "unit", "offset")
"""What the group of a pyramid may state for all its levels."""


def read_info(attributes: Mapping[str, Any]) -> ImageInfo:
    """N5's lists run from X on, which is the reverse of NumPy's order."""
    ndim = len(attributes["dimensions"])
    names, scale, shift = attributes.get("axes"), attributes.get("resolution"), attributes.get("offset")
    units = attributes.get("units", attributes.get("unit"))
    factors = attributes.get("downsamplingFactors", ())
    if isinstance(placed := attributes.get("transform"), dict) and "scale" in placed:  # COSEM's, for this very level.
        order = 1 if placed.get("ordering") == "F" else -1
        names, scale, shift, units = (placed.get(key, [])[::order] for key in ("axes", "scale", "translate", "units"))
        factors = ()
    elif isinstance(stated := attributes.get("pixelResolution"), dict):  # BigDataViewer's.
        scale, units = stated.get("dimensions"), stated.get("unit")
    axes = to_axes(names) if isinstance(names, list) and len(names) == ndim else None
    letters = axes or "XYZ"[:ndim]
    units = units if isinstance(units, list) else [units] * ndim
    steps = list(zip(letters, scale if isinstance(scale, list) else (), units, strict=False))
    sizes = to_pixel_size(steps)
    info = ImageInfo(
        letters[::-1] if axes or (sizes and ndim <= 3) else None,
        sizes,
        time_step=next((to_time_step(to_seconds(step, unit)) for axis, step, unit in steps if axis == "T"), None),
        origin=to_positions(zip(letters, shift if isinstance(shift, list) else (), units, strict=False)),
    )
    if info.axes and np.shape(factors) == (ndim,):
        info = info.resampled(factors[::-1])
    elif np.size(factors) and np.max(factors) > 1:
        info = ImageInfo(info.axes)
    return ImageInfo.of_array(attributes, None).updated(**vars(info))


def attributes_of(info: ImageInfo) -> dict[str, Any]:
    if not (letters := (to_axes(info.axes or "") or "")[::-1]):
        return {}
    sizes = (info.pixel_size or {}) | ({"T": info.time_step} if info.time_step else {})
    calibration = {
        "resolution": [sizes.get(axis, 1) for axis in letters],
        "units": ["" if axis not in sizes else "s" if axis == "T" else "um" for axis in letters],
        "offset": [(info.origin or {}).get(axis, 0) for axis in letters],
    }
    return {"axes": list(letters.lower())} | (calibration if sizes else {})
