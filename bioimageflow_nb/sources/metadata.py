"""What a file says about its pixels: axis names, pixel size and channel names."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from bioimageflow_nb.sources.indexing import Shape

ATTRIBUTE = "bioimageflow_nb"
_VERSION = 1
_MICROMETERS = {
    **dict.fromkeys(["å", "angstrom"], 1e-4),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
}


@dataclass(frozen=True)
class Metadata:
    """Each field is None where it is not known."""

    axes: str | None = None
    pixel_size: dict[str, float] | None = None
    channel_names: tuple[str, ...] | None = None

    @classmethod
    def checked(
        cls,
        shape: Shape,
        axes: str | None,
        pixel_size: Mapping[str, float] | None,
        channel_names: Sequence[str] | None,
    ) -> Self:
        """Check a caller's description of an array that is about to be written."""
        if axes is None and (pixel_size or channel_names):
            axes = default_axes(len(shape))
        if axes is None:
            return cls()
        named = axes.replace("Q", "")  # Q is an axis without a name, of which there may be several.
        if len(axes) != len(shape) or len(set(named)) != len(named) or not (axes.isalpha() and axes.isupper()):
            raise ValueError(f"axes must give each axis of the shape {shape} its own capital, as 'ZYX'; got {axes!r}.")
        sizes = {axis: float(size) for axis, size in (pixel_size or {}).items()}
        if not all(axis in ("Z", "Y", "X") and 0 < size < math.inf for axis, size in sizes.items()):
            raise ValueError(f"pixel_size must map 'Z', 'Y' and 'X' to positive sizes in µm; got {pixel_size}.")
        names = tuple(channel_names or ())
        axis = channel_axis(axes)
        if names and (axis is None or len(names) != shape[axis]):
            raise ValueError(f"channel_names {names} must name each channel of the shape {shape} with axes {axes!r}.")
        return cls(axes, {axis: sizes[axis] for axis in axes if axis in sizes} or None, names or None)

    @classmethod
    def of_array(cls, attributes: Mapping[str, Any], dimension_names: Sequence[str | None] | None) -> Self:
        """What an array says about itself: our own attribute, or dimension names that are all the usual letters."""
        if ATTRIBUTE in attributes:
            return cls.from_attribute(attributes[ATTRIBUTE])
        letters = [str(name).upper() for name in dimension_names or attributes.get("_ARRAY_DIMENSIONS", ())]
        return cls("".join(letters) if letters and set(letters) <= set("TCZYXS") else None)

    @classmethod
    def from_attribute(cls, stored: Mapping[str, Any]) -> Self:
        if stored["version"] > _VERSION:
            raise ValueError("its axes were written by a newer bioimageflow-nb; upgrade to read them")
        return cls(stored["axes"], stored["pixel_size"], tuple(stored["channel_names"] or ()) or None)

    def to_attribute(self) -> dict[str, Any]:
        """The JSON form, for formats that have no convention of their own."""
        return {"version": _VERSION, **asdict(self)}


def default_axes(ndim: int) -> str:
    """The axes assumed where a format needs names and the caller gave none."""
    if not 2 <= ndim <= 5:
        raise ValueError(f"An image has 2 to 5 axes unless you name them with axes=; got {ndim}.")
    return "TCZYX"[-ndim:]


def channel_axis(axes: str | None) -> int | None:
    """The position of the C axis, or else of the colour samples (S)."""
    return next((axes.index(name) for name in "CS" if axes and name in axes), None)


def to_pixel_size(sizes: Iterable[tuple[str, float | None, str | None]]) -> dict[str, float] | None:
    """Convert (axis, size, unit) triples to µm. A size with no unit of length is left out.

    >>> to_pixel_size([("Z", 2, None), ("Y", 500, "nm"), ("X", 0.5, "micron")])
    {'Y': 0.5, 'X': 0.5}
    """
    scaled = {axis: (size or 0) * _MICROMETERS.get(str(unit).lower(), 0) for axis, size, unit in sizes}
    return {axis: float(size) for axis, size in scaled.items() if size > 0} or None
