"""A name for every axis of an image whose file does not give them all."""

import string

from bioimageflow_nb.kernels.regions import Shape
from bioimageflow_nb.sources.base import Source

_THIN = 16
_KNOWN = "TCZYXS"
_SPARE = "ZT" + "".join(letter for letter in string.ascii_uppercase if letter not in _KNOWN + "Q")


def guess_axes(source: Source) -> str:
    """One distinct letter per axis. The plane comes last, or before its channels, and the longest other axis is Z.

    >>> import numpy as np
    >>> from bioimageflow_nb.sources import as_source
    >>> [guess_axes(as_source(np.empty(shape))) for shape in [(9, 9), (9, 9, 3), (9, 9, 2), (2, 5, 9, 9)]]
    ['YX', 'YXS', 'YXC', 'TZYX']
    """
    axes, shape = source.axes or "", source.shape
    if source.ndim < 2 or not source.size or source.dtype.kind not in "biuf":
        raise ValueError(f"An image needs at least two axes, none empty, and real numbers; got {source!r}.")
    if set("YX") <= set(axes) <= set(_KNOWN):
        return axes
    if not set("YX") <= set(axes):
        axes = _last_axes(shape).rjust(source.ndim, "Q")
    unnamed = [position for position, axis in enumerate(axes) if axis not in _KNOWN]
    free = (letter for letter in _SPARE if letter not in _KNOWN or letter not in axes)
    names = dict(zip(sorted(unnamed, key=lambda position: (-shape[position], -position)), free, strict=False))
    return "".join(names.get(position, axis) for position, axis in enumerate(axes))


def _last_axes(shape: Shape) -> str:
    if len(shape) == 2:
        return "YX"
    height, width, last = shape[-3:]
    if last in (3, 4) and width > 4:
        return "YXS"
    # Few volumes are so thin along X.
    is_channel = min(height, width) > 4 if last < 3 else min(height, width) >= _THIN * last
    return "YXC" if is_channel else "YX"


def evident_axes(source: Source) -> str | None:
    """The guess, if it is safe to compute with: beside a plane and its colours, it supposes no more than a Z."""
    guessed, given = guess_axes(source), source.axes
    if guessed == given:
        return given
    if given and not set("YX") <= set(given):
        return None
    axes = zip(given or "Q" * source.ndim, guessed, source.shape, strict=True)
    # An axis with a name of its own, such as a TIFF's positions, tiles or wavelengths, is no Z.
    is_safe = all(old in _KNOWN or size == 1 or (old == "Q" and new in "ZYXS") for old, new, size in axes)
    return guessed if is_safe else None
