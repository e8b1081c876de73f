"""`ImageInfo`: all that is known of an image besides its pixels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bioimageflow_nb.kernels.regions import Shape

ATTRIBUTE = "bioimageflow_nb"
_VERSION = 1
_COLOR = re.compile("[0-9A-F]{6}")


@dataclass(frozen=True)
class ImageInfo:
    """The description of an image. Each field is None where it is not known.

    Attributes:
        axes: One letter per axis, such as "CZYX" or "YXS" (colour samples).
        pixel_size: Micrometres per pixel along the calibrated axes, such as {"Y": 0.5, "X": 0.5}.
        channel_names: One name per channel.
        time_step: Seconds from one frame to the next.
        origin: Where the centre of the first pixel lies along the calibrated axes, in µm. None also stands for zeros.
        channel_colors: The colour in which each channel is shown, such as "00FF00".
    """

    axes: str | None = None
    pixel_size: dict[str, float] | None = None
    channel_names: tuple[str, ...] | None = None
    time_step: float | None = None
    origin: dict[str, float] | None = None
    channel_colors: tuple[str, ...] | None = None

    def updated(self, **fields: Any) -> Self:
        """With those of `fields` that are not None in place of its own."""
        return replace(self, **{name: value for name, value in fields.items() if value is not None})

    def fitted(self, shape: Shape) -> Self:
        """Without what an array of this shape and these axes has no place for, such as a time step without T.

        >>> ImageInfo("YX", {"Z": 2, "X": 1}, ("DAPI",), 30).fitted((4, 4)) == ImageInfo("YX", {"X": 1})
        True
        """
        axes, origin = self.axes or "TZYX", self.origin or {}
        sizes = {axis: size for axis in axes if (size := (self.pixel_size or {}).get(axis))}
        origin = {axis: origin.get(axis, 0.0) for axis in sizes}
        count = dict(enumerate(shape)).get(-1 if (axis := channel_axis(self.axes)) is None else axis)
        names, colors = self.channel_names or (), self.channel_colors or ()
        return replace(
            self,
            pixel_size=sizes or None,
            origin=origin if any(origin.values()) else None,
            time_step=self.time_step if "T" in axes else None,
            channel_names=tuple(names) or None if len(names) == count else None,
            channel_colors=tuple(colors) or None if len(colors) == count else None,
        )

    def cropped(self, ranges: Sequence[range]) -> Self:
        """The description of a box, which is one range of pixels for each axis.

        >>> ImageInfo("YX", {"Y": 0.5, "X": 0.5}).cropped([range(10, 20), range(5)]).origin
        {'Y': 5.0, 'X': 0.0}
        """
        axis = channel_axis(self.axes)
        kept = slice(None) if axis is None else slice(ranges[axis].start, ranges[axis].stop)
        return replace(
            self,
            origin=self._moved([span.start for span in ranges]),
            channel_names=self.channel_names and self.channel_names[kept],
            channel_colors=self.channel_colors and self.channel_colors[kept],
        )

    def resampled(self, factors: Sequence[float], *, centred: bool = True) -> Self:
        """The description of a grid whose pixels are `factors` times as long, along each axis.

        A new pixel lies at the centre of those that it covers or, if not `centred`, on the first of them.
        """
        along = self._by_axis(factors)
        are_channels_kept = (axis := channel_axis(self.axes)) is None or factors[axis] == 1
        return replace(
            self,
            pixel_size={axis: size * along.get(axis, 1) for axis, size in (self.pixel_size or {}).items()} or None,
            origin=self._moved([(factor - 1) / 2 for factor in factors]) if centred else self.origin,
            time_step=self.time_step and self.time_step * along.get("T", 1),
            channel_names=self.channel_names if are_channels_kept else None,
            channel_colors=self.channel_colors if are_channels_kept else None,
        )

    def _by_axis(self, values: Sequence[float]) -> dict[str, float]:
        return dict(zip((self.axes or "ZYX")[::-1], values[::-1], strict=False))

    def _moved(self, pixels: Sequence[float]) -> dict[str, float] | None:
        along, old = self._by_axis(pixels), self.origin or {}
        new = {axis: old.get(axis, 0.0) + size * along.get(axis, 0) for axis, size in (self.pixel_size or {}).items()}
        return new if any(new.values()) else None

    def checked(self, shape: Shape) -> Self:
        """Check a caller's description of an array that is about to be written."""
        axes = self.axes or (default_axes(len(shape)) if any(vars(self).values()) else None)
        if axes is None:
            return type(self)()
        named = axes.replace("Q", "")  # Q is an axis without a name, of which there may be several.
        if len(axes) != len(shape) or len(set(named)) != len(named) or not (axes.isalpha() and axes.isupper()):
            raise ValueError(f"axes must give each axis of the shape {shape} its own capital, as 'ZYX'; got {axes!r}.")
        sizes = {axis: float(size) for axis, size in (self.pixel_size or {}).items()}
        if not all(axis in ("Z", "Y", "X") and 0 < size < math.inf for axis, size in sizes.items()):
            raise ValueError(f"pixel_size must map 'Z', 'Y' and 'X' to positive sizes in µm; got {self.pixel_size}.")
        origin = {axis: float(place) for axis, place in (self.origin or {}).items()}
        if not all(axis in sizes and math.isfinite(place) for axis, place in origin.items()):
            raise ValueError(f"origin must map axes that have a pixel_size to positions in µm; got {self.origin}.")
        step = None if self.time_step is None else float(self.time_step)
        if step is not None and not ("T" in axes and 0 < step < math.inf):
            raise ValueError(f"time_step must be above 0 seconds, and needs an axis T; got {step} with axes {axes!r}.")
        names = tuple(self.channel_names or ())
        colors = tuple(str(color).removeprefix("#").upper() for color in self.channel_colors or ())
        if not all(map(_COLOR.fullmatch, colors)):
            raise ValueError(f"channel_colors must be written like '00FF00'; got {self.channel_colors}.")
        for field, values in {"channel_names": names, "channel_colors": colors}.items():
            if values and ((axis := channel_axis(axes)) is None or len(values) != shape[axis]):
                raise ValueError(f"{field} {values} must name each channel of the shape {shape} with axes {axes!r}.")
        return type(self)(axes, sizes, names, step, origin, colors).fitted(shape)

    @classmethod
    def of_array(cls, attributes: Mapping[str, Any], dimension_names: Sequence[str | None] | None) -> Self:
        """What an array says about itself: dimension names that are all the usual letters, and our own attribute."""
        noted = cls.from_attribute(attributes[ATTRIBUTE]) if ATTRIBUTE in attributes else cls()
        return noted.updated(axes=to_axes(dimension_names or attributes.get("_ARRAY_DIMENSIONS", ())))

    @classmethod
    def from_attribute(cls, stored: Mapping[str, Any]) -> Self:
        if stored["version"] > _VERSION:
            raise ValueError("its axes were written by a newer bioimageflow-nb; upgrade to read them")
        fields = {name: stored.get(name) or None for name in vars(cls())}
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})  # type: ignore[arg-type]

    def to_attribute(self) -> dict[str, Any]:
        """The JSON form, for what a format has no field for."""
        return {"version": _VERSION, **vars(self)}


def overridden(info: ImageInfo | None, shape: Shape, axes: str | None, **fields: Any) -> ImageInfo:
    """What fits of `info`, under what is stated beside it. That is not fitted, so a mistake in it can be refused."""
    return (info or ImageInfo()).updated(axes=axes).fitted(shape).updated(**fields)


def default_axes(ndim: int) -> str:
    """The axes assumed where a format needs names and the caller gave none."""
    if not 2 <= ndim <= 5:
        raise ValueError(f"An image has 2 to 5 axes unless you name them with axes=; got {ndim}.")
    return "TCZYX"[-ndim:]


def channel_axis(axes: str | None) -> int | None:
    """The position of the C axis, or else of the colour samples (S)."""
    return next((axes.index(name) for name in "CS" if axes and name in axes), None)


def to_axes(names: Iterable[object]) -> str | None:
    """The axes that a file's names stand for, if they are distinct and all among the usual letters."""
    letters = [str(name).upper() for name in names]
    return "".join(letters) if letters and len(set(letters) & set("TCZYXS")) == len(letters) else None


def to_names(names: Iterable[object]) -> tuple[str, ...] | None:
    """A file's channel names, if each channel has one."""
    given = tuple(names)
    return tuple(map(str, given)) if given and all(given) else None


def to_colors(colors: Iterable[str | Sequence[int] | None]) -> tuple[str, ...] | None:
    """A file's channel colours, each as text or as red, green and blue. All white is what files give for none.

    >>> to_colors(["#00ff00", (255, 0, 255)]), to_colors(["FFFFFF"]), to_colors(["00FF00", None])
    (('00FF00', 'FF00FF'), None, None)
    """
    texts = [each if isinstance(each, str) else bytes(list(each or ())[:3]).hex() for each in colors]
    texts = [text.removeprefix("#").upper() for text in texts]
    return tuple(texts) if all(map(_COLOR.fullmatch, texts)) and set(texts) - {"FFFFFF"} else None
