"""What ImageJ's description of a TIFF says of its axes, channels and values."""

import math
import re
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources.metadata import ImageInfo, to_colors, to_names
from bioimageflow_nb.sources.units import to_pixel_size, to_seconds, to_time_step

_CENTIMETRE = 3  # As the tag ResolutionUnit.
_PLANE_NUMBER = re.compile(r"[czt]:\d+.* - ")  # How Bio-Formats labels the planes that it imports.
_POLYNOMIALS, _EXPONENTIAL, _POWER, _NONE = range(4), 4, 5, 20  # ImageJ's numbers for its calibration functions.


def read_info(fields: dict[str, Any], series: Any) -> ImageInfo:
    unit, page = fields.get("unit"), series.keyframe
    x, y = (1 / per_unit if per_unit else None for per_unit in page.resolution)
    # The resolution is per `unit`, except in this one case, which ImageJ makes for Micro-Manager's files.
    across = "cm" if unit == "um" and page.resolutionunit == _CENTIMETRE else unit
    # ImageJ leaves out a spacing of 1, and units that equal that of X.
    z = ("Z", fields.get("spacing", 1.0), fields.get("zunit", unit))
    sizes = to_pixel_size([z, ("Y", y, fields.get("yunit", across)), ("X", x, across)])
    tables = fields.get("LUTs", [])
    tables = tables if isinstance(tables, list) else [tables]
    return ImageInfo(
        pixel_size=sizes,
        channel_names=_channel_names(fields.get("Labels", []), series),
        # `fps` is only the speed at which a movie is played.
        time_step=to_time_step(to_seconds(fields.get("finterval"), fields.get("tunit", "sec"))),
        # ImageJ's origin is the pixel at which positions are 0.
        origin={axis: 0 - size * float(fields.get(f"{axis.lower()}origin", 0)) for axis, size in (sizes or {}).items()},
        channel_colors=to_colors(table[:, -1].tolist() for table in tables),
    )


def _channel_names(labels: str | list[str], series: Any) -> tuple[str, ...] | None:
    """Each plane has a label, whose first line names its channel if it is the same at every depth and time."""
    lines = [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
    stack = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    stack.setdefault("C", 1)
    if len(lines) != math.prod(stack.values()) or any(map(_PLANE_NUMBER.match, lines)):
        return None
    grid = np.moveaxis(np.array(lines, object).reshape(list(stack.values())), list(stack).index("C"), 0)
    return to_names(channel.flat[0] if len(set(channel.flat)) == 1 else None for channel in grid[:, None])


def calibrated_values(fields: dict[str, Any], dtype: np.dtype[Any]) -> Array | None:
    """What each stored number stands for, if not for itself. This is also how ImageJ stores signed 16-bit images."""
    function = fields.get("cf", _NONE)
    if function == _NONE or dtype.name not in ("uint8", "uint16"):
        return None
    terms = [float(fields[key]) for number in range(5) if (key := f"c{number}") in fields]
    stored = np.arange(2 ** (8 * dtype.itemsize), dtype=float)
    if function == 0 and terms[:2] == [0, 1]:
        return None
    if function == 0 and terms[:2] == [-32768, 1]:
        return (stored - 32768).astype(np.int16)
    with np.errstate(all="ignore"):
        if function in _POLYNOMIALS and len(terms) >= function + 2:
            return np.polynomial.polynomial.polyval(stored, terms[: function + 2]).astype(np.float32)
        if function in (_EXPONENTIAL, _POWER) and len(terms) >= 2:
            curve = np.exp(terms[1] * stored) if function == _EXPONENTIAL else stored ** terms[1]
            return (terms[0] * curve).astype(np.float32)
    raise NotImplementedError(f"ImageJ's calibration function {function}")
