"""Which axes of an image are directions in space, and parameters that have a value for each of them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bioimageflow_nb.sources import Source

type PerAxis = float | Sequence[float] | Mapping[str, float]


class Space:
    """The spatial axes of a source.

    Axes without names are the last of Z, Y and X. OME-Zarr pads a flat image with a Z of size 1, so a named Z of that
    size does not count.

    Attributes:
        axes: The positions of the spatial axes.
        names: Their letters, such as "YX".
    """

    def __init__(self, source: Source) -> None:
        if source.axes is None and not 1 <= source.ndim <= 3:
            raise ValueError(
                f"An image whose axes have no names must have 1 to 3 of them; got shape {source.shape}. "
                "Pass one channel of one time point."
            )
        self._shape = source.shape
        self._letters = source.axes or "ZYX"[-source.ndim :]
        self.axes = tuple(
            axis
            for axis, letter in enumerate(self._letters)
            if letter in "YX" or (letter == "Z" and (source.axes is None or source.shape[axis] != 1))
        )
        self.names = "".join(self._letters[axis] for axis in self.axes)

    @classmethod
    def of_one_image(cls, source: Source, function: str) -> "Space":
        """For a `function` that would mistake frames or channels for depth."""
        space = cls(source)
        for axis, size in enumerate(source.shape):
            if axis not in space.axes and size != 1:
                raise ValueError(
                    f"{function} takes one channel of one time point, but {source!r} has {size} along its "
                    f"{space._letters[axis]} axis. Pick one with ChannelSource or RoiSource."
                )
        return space

    def pick[Item](self, values: Sequence[Item]) -> tuple[Item, ...]:
        """Of one value for each axis of the source, those of the spatial axes."""
        return tuple(values[axis] for axis in self.axes)

    def spread[Item](self, values: Sequence[Item], other: Item) -> tuple[Item, ...]:
        """The reverse of `pick`: the axes that are not spatial get `other`."""
        by_axis = dict(zip(self.axes, values, strict=True))
        return tuple(by_axis.get(axis, other) for axis in range(len(self._shape)))

    def lengths(self, value: PerAxis, name: str, *, allow_zero: bool = False) -> tuple[float, ...]:
        """One length for each spatial axis, from one for all, one for each, or a mapping such as `{"Y": 1, "X": 2}`."""
        given = [value.get(letter, math.nan) for letter in self.names] if isinstance(value, Mapping) else value
        lengths = np.asarray(given, dtype=float)
        in_range = np.isfinite(lengths) & ((lengths >= 0) if allow_zero else (lengths > 0))
        if lengths.shape not in ((), (len(self.axes),)) or not in_range.all():
            wanted = "a number of at least 0" if allow_zero else "a positive number"
            raise ValueError(f"{name} needs {wanted} for each of the axes {self.names}, or one for all; got {value!r}.")
        return tuple(np.broadcast_to(lengths, len(self.axes)).tolist())
