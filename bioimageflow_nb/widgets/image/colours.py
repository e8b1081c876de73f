"""Turn planes of numbers into colours."""

import colorsys

import numpy as np
from imagecodecs import png_encode
from PIL import ImageColor

from bioimageflow_nb.kernels.regions import Array

# Neighbouring ids land far apart on the colour wheel when they are multiplied by 2^64 over the golden ratio.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# The wheel is turned so that 1, the value of a mask, is amber.
_PALETTE = np.array([colorsys.hsv_to_rgb((n / 256 + 0.5) % 1, 0.7 + n % 4 / 10, 255) for n in range(256)], np.float32)


def contrast_limits(plane: Array, clipped: float = 0.1) -> tuple[float, float] | None:
    """The values that leave a percentage of the finite pixels below and above, or None if there is only one value.

    >>> contrast_limits(np.array([0, 0, 7, np.nan]), clipped=0)
    (0.0, 7.0)
    """
    values = plane[np.isfinite(plane)].astype(np.float64)
    if not values.size or values.min() == values.max():
        return None
    low, high = np.percentile(values, [clipped, 100 - clipped], method="nearest")
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def misfit(plane: Array, low: float, high: float) -> str:
    """Says "brighter" or "dimmer" of a plane that these limits leave nearly white or black, and else nothing."""
    if (own := contrast_limits(plane)) is None:
        return ""
    darkest, brightest = ((value - low) / (high - low) for value in own)
    return "dimmer" if brightest < 0.15 else "brighter" if darkest > 0.7 or brightest > 4 else ""


def add_channel(canvas: Array, plane: Array, colour: str, low: float, high: float) -> None:
    """Add a plane's light to a float RGB canvas. NaN stays dark."""
    with np.errstate(all="ignore"):
        scaled = (plane - np.float64(low)) / (high - low)
        brightness = np.fmin(np.fmax(scaled, 0), 1).astype(np.float32)
    for sample, strength in enumerate(ImageColor.getrgb(colour)[:3]):
        if strength:
            canvas[..., sample] += brightness * strength


def colours_of(ids: Array) -> Array:
    """Red, green and blue for each id, which depend on it alone."""
    return _PALETTE[(ids.astype(np.uint64, copy=False) * _GOLDEN) >> np.uint64(56)]


def add_labels(canvas: Array, labels: Array, opacity: float, selected: int | None = None) -> None:
    """Tint and outline each object in a colour that depends on its id alone. The selected one is outlined in white."""
    ids = (np.nan_to_num(labels, posinf=0, neginf=0) if labels.dtype.kind == "f" else labels).astype(np.int64)
    ids = ids.view(np.uint64)
    inside = ids != 0
    weight = np.where(_borders(ids)[inside], 1, np.float32(opacity))[:, None]
    colours = colours_of(ids[inside])
    canvas[inside] = canvas[inside].clip(max=255) * (1 - weight) + colours * weight
    if selected is not None:
        outline = _borders(ids == selected % 2**64)
        canvas[outline | _borders(outline)] = 255


def to_png(canvas: Array) -> bytes:
    pixels = np.minimum(canvas + 0.5, 255).astype(np.uint8)
    is_grey = all(np.array_equal(pixels[..., 0], pixels[..., sample]) for sample in (1, 2))
    # Trying every filter on every row would take longer than reading the plane.
    return bytes(png_encode(pixels[..., 0].copy() if is_grey else pixels, level=1, filter="up"))


def _borders(ids: Array) -> Array:
    """Where a pixel differs from one of its four neighbours."""
    border = np.zeros(ids.shape, bool)
    down, across = ids[1:] != ids[:-1], ids[:, 1:] != ids[:, :-1]
    border[1:] |= down
    border[:-1] |= down
    border[:, 1:] |= across
    border[:, :-1] |= across
    return border
