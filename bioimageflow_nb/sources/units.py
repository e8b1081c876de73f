"""Lengths in micrometres and times in seconds, from the units that files use."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def _spellings(factors: Mapping[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


_MICROMETRES = _spellings(
    {
        "pm picometer": 1e-6,
        "å angstrom ångström": 1e-4,
        "nm nanometer": 1e-3,
        "um µm μm \\u00b5m micron micrometer": 1,
        "mm millimeter": 1e3,
        "cm centimeter": 1e4,
        "in inch inches": 25_400,
        "dm decimeter": 1e5,
        "m meter": 1e6,
    }
)
_SECONDS = _spellings(
    {
        "ps picosecond": 1e-12,
        "ns nanosecond": 1e-9,
        "us µs μs usec microsecond": 1e-6,
        "ms msec millisecond": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
    }
)


def _convert(value: Any, unit: object, factors: Mapping[str, float]) -> float | None:
    name = str(unit).strip().lower().replace("metre", "meter")
    factor = factors.get(name) or factors.get(name.removesuffix("s") if len(name) > 3 else "")
    if value is None or factor is None or not math.isfinite(number := float(value)):
        return None
    return number if factor == 1 else rounded(number * factor)


def rounded(number: float) -> float:
    """Without the last digits that arithmetic leaves, so that 650 nm is 0.65 µm."""
    return float(f"{number:.13g}")


def to_positions(lengths: Iterable[tuple[str, Any, object]]) -> dict[str, float] | None:
    """Convert (axis, length, unit) triples to µm. A length that is missing, or has no unit of length, is left out."""
    converted = {axis: _convert(length, unit, _MICROMETRES) for axis, length, unit in lengths}
    return {axis: length for axis, length in converted.items() if length is not None} or None


def to_pixel_size(sizes: Iterable[tuple[str, Any, object]]) -> dict[str, float] | None:
    """Like `to_positions`, without zeros, which files give for "unknown". A negative step only tells a direction.

    >>> to_pixel_size([("Z", 2, None), ("Y", 650, "nm"), ("X", 0.5, "microns")])
    {'Y': 0.65, 'X': 0.5}
    """
    return {axis: abs(size) for axis, size in (to_positions(sizes) or {}).items() if size} or None


def to_seconds(time: Any, unit: object) -> float | None:
    return _convert(time, unit, _SECONDS)


def to_time_step(planned: float | None, times: Sequence[float] = ()) -> float | None:
    """The seconds between frames: as planned, unless the frames' own `times` show that another pace was kept.

    Times that stray from an even pace by over a quarter of a step give no step of their own.

    >>> to_time_step(30, [0, 30.2, 59.9]), to_time_step(1, [0, 4, 8]), to_time_step(None, [0, 1, 9])
    (30, 4.0, None)
    """
    planned = planned if planned and planned > 0 else None
    if len(times) < 2 or not (step := float(times[-1] - times[0]) / (len(times) - 1)) > 0:
        return planned
    if planned and math.isclose(planned, step, rel_tol=0.05):
        return planned
    strays = np.abs(times - np.linspace(times[0], times[-1], len(times)))
    return rounded(step) if strays.max() <= step / 4 else None
