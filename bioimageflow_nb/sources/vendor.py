"""Zeiss CZI, Nikon ND2 and Leica LIF files, through the bioio plugin of each."""

import functools
import importlib
import os
import threading
from typing import Any

from bioimageflow_nb.sources.files import FileSource, Location, no_such_array, reading
from bioimageflow_nb.sources.indexing import Array, Roi, roi_shape
from bioimageflow_nb.sources.metadata import Metadata, to_pixel_size


def open_file(location: Location) -> "VendorSource":
    """Open the only scene of a file, or the one whose number is the `internal_path`."""
    kind = os.path.splitext(location.path)[1][1:].lower()
    try:
        plugin = importlib.import_module(f"bioio_{kind}")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"To read {location.path}, run `pip install bioio-{kind}`, or export it as an OME-TIFF or an OME-Zarr."
        ) from error
    with reading(location.path):
        # A chunk would otherwise be a whole stack.
        reader = plugin.Reader(location.path, **({} if kind == "nd2" else {"chunk_dims": ["Y", "X", "S"]}))
        scenes = {str(number): name for number, name in enumerate(reader.scenes)}
        if kind == "czi" and (count := int(reader.metadata.findtext(".//Image/SizeS", "1"))) > len(scenes):
            raise ValueError(f"it holds {count} scenes but describes {len(scenes)}, so bioio would leave some out")
    if (number := location.internal_path or ("0" if len(scenes) == 1 else "")) not in scenes:
        choice = no_such_array(location, list(scenes))
        choice.add_note(f"The scenes, from 0 on, are called {', '.join(map(repr, list(scenes.values())[:20]))}.")
        raise choice
    with reading(location):
        reader.set_scene(int(number))
        return VendorSource(location, reader, kind)


class VendorSource(FileSource):
    """One scene. As in a TIFF, axes of size 1 are left out."""

    def __init__(self, location: Location, reader: Any, kind: str) -> None:
        self._reader, self._kind = reader, kind
        # bioio would join the tiles of a LIF as if they overlapped by one pixel, so those stay apart, along M.
        self._is_tiled = kind == "czi" and "M" in reader.dims.order
        self._lock = threading.Lock()  # A plugin opens and closes its file around each read.
        self._sizes = self._lazy.sizes if self._is_tiled else dict(reader.dims.items())
        if "S" in self._sizes and kind == "nd2":
            raise ValueError("it is from a colour camera, and bioio does not tell red from blue")
        self._letters = axes = "".join(axis for axis, size in self._sizes.items() if size > 1 or axis in "YX")
        names = tuple(map(str, reader.channel_names or ())) if "C" in axes else ()
        super().__init__(
            location,
            tuple(self._sizes[axis] for axis in axes),
            reader.dtype,
            chunks=None if self._is_tiled else tuple(self._sizes[axis] if axis in "YXS" else 1 for axis in axes),
            metadata=Metadata(axes, _pixel_size(reader, axes, kind), names or None),
        )

    @functools.cached_property
    def _lazy(self) -> Any:
        return self._reader.mosaic_xarray_dask_data if self._is_tiled else self._reader.xarray_dask_data

    def _getitem(self, roi: Roi) -> Array:
        box = dict(zip(self._letters, roi, strict=True))
        colours = box.pop("S", None)
        with self._lock, reading(self._location):
            if self._is_tiled or self._kind == "lif":  # Asked for a region of these, bioio would read all.
                values = self._lazy.isel(box).data.compute(scheduler="synchronous")
            else:
                values = self._reader.get_image_data("".join(self._sizes), **box)
        if colours is not None:
            values = (values[..., ::-1] if self._kind == "czi" else values)[..., colours]  # CZI has blue first.
        return values.reshape(roi_shape(roi))


def _pixel_size(reader: Any, axes: str, kind: str) -> dict[str, float] | None:
    sizes = reader.physical_pixel_sizes._asdict()
    if kind == "nd2" and sizes["X"] == sizes["Y"] == 1:  # It was never calibrated.
        return None
    return to_pixel_size((axis, size, "µm") for axis, size in sizes.items() if axis in axes)
