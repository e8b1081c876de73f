"""A name for every axis, for looking at an image that does not give them all."""

import string

from bioimageflow_nb.sources.base import Source

_SPARE = "ZT" + "".join(letter for letter in string.ascii_uppercase if letter not in "TCZYXSQ")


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
    if not {"Y", "X"} <= set(axes):
        is_colour = source.ndim > 2 and shape[-1] in (3, 4) and shape[-2] > 4
        axes = ("YXS" if is_colour else "YX").rjust(source.ndim, "Q")
    unnamed = [position for position, axis in enumerate(axes) if axis not in "TCZYXS"]
    free = (letter for letter in _SPARE if letter not in "ZT" or letter not in axes)
    names = dict(zip(sorted(unnamed, key=lambda position: (-shape[position], -position)), free, strict=False))
    return "".join(names.get(position, axis) for position, axis in enumerate(axes))
