"""A name for every axis of an image whose file does not give them all."""

import string

from bioimageflow_nb.sources.base import Source

_KNOWN = "TCZYXS"
_SPARE = "ZT" + "".join(letter for letter in string.ascii_uppercase if letter not in _KNOWN + "Q")


def guess_axes(source: Source) -> str:
    """One distinct letter per axis. The plane comes last, or before 3 or 4 colours, and the longest other axis is Z.

    >>> import numpy as np
    >>> from bioimageflow_nb.sources import as_source
    >>> [guess_axes(as_source(np.empty(shape))) for shape in [(9, 9), (9, 9, 3), (2, 5, 9, 9)]]
    ['YX', 'YXS', 'TZYX']
    """
    axes, shape = source.axes or "", source.shape
    if source.ndim < 2 or not source.size or source.dtype.kind not in "biuf":
        raise ValueError(f"An image needs at least two axes, none empty, and real numbers; got {source!r}.")
    if set("YX") <= set(axes) <= set(_KNOWN):
        return axes
    if not set("YX") <= set(axes):
        is_colour = source.ndim > 2 and shape[-1] in (3, 4) and shape[-2] > 4
        axes = ("YXS" if is_colour else "YX").rjust(source.ndim, "Q")
    unnamed = [position for position, axis in enumerate(axes) if axis not in _KNOWN]
    free = (letter for letter in _SPARE if letter not in _KNOWN or letter not in axes)
    names = dict(zip(sorted(unnamed, key=lambda position: (-shape[position], -position)), free, strict=False))
    return "".join(names.get(position, axis) for position, axis in enumerate(axes))


def evident_axes(source: Source) -> str | None:
    """The guess, if it is safe to compute with: beside a plane and its colours, it supposes no more than a Z."""
    guessed, given = guess_axes(source), source.axes
    if guessed == given:
        return given
    if given and not set("YX") <= set(given):
        return None
    axes = zip(given or "Q" * source.ndim, guessed, source.shape, strict=True)
    return guessed if all(old in _KNOWN or new in "ZYXS" or size == 1 for old, new, size in axes) else None
