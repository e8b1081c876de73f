"""Turn paths and array objects into sources."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Protocol

import numpy as np

from bioimageflow_nb.core.text.addresses import Url, aliased
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.sources.arrays import ArraySource, DaskSource
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import Location, Scene, announce
from bioimageflow_nb.sources.remote import download


class _Indexable(Protocol):
    @property
    def shape(self) -> tuple[Any, ...]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


type PathLike = str | os.PathLike[str]
type SourceLike = Source | PathLike | _Indexable

# The module that reads each kind of file, imported when the first such file is opened.
READERS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".qptiff"], "tiff.reader"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], "pictures"),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], "hdf5"),
    **dict.fromkeys([".czi", ".nd2", ".lif"], "vendor"),
    **dict.fromkeys([".mrc", ".mrcs", ".rec", ".st", ".map"], "mrc"),
    **dict.fromkeys([".nii", ".nii.gz"], "nifti"),
    ".ims": "imaris",
    ".npy": "npy",
}

_converters: list[tuple[Callable[[Any], bool], Callable[[Any], Source]]] = []


def register_source(predicate: Callable[[Any], bool], converter: Callable[[Any], Source]) -> None:
    """Teach `as_source` to call `converter` on objects that satisfy `predicate`. The latest registration wins."""
    _converters.insert(0, (predicate, converter))


def as_source(obj: SourceLike) -> Source:
    """Make a source of a path, a URL, or a NumPy, zarr, h5py or dask array. A source is returned as it is.

    >>> as_source(np.zeros((2, 3), "uint8"))
    ArraySource(shape=(2, 3), dtype=uint8)
    """
    if isinstance(obj, Source):
        return obj
    for predicate, converter in _converters:
        if predicate(obj):
            return converter(obj)
    raise TypeError(
        f"Cannot read pixels from an object of type {type(obj).__name__}. Pass a path or a NumPy, zarr, h5py or "
        "dask array, or add the type with register_source."
    )


def open_source(path: PathLike, internal_path: str | None = None, mode: str = "r") -> Source:
    """Open an image without reading its pixels.

    Args:
        path: A file in one of the formats of the manual, a zarr, OME-Zarr or N5 folder, or the URL of a file or
            a zarr. It may go on into the file, as "plate.czi/3" does.
        internal_path: Which array of a container that holds several. For a TIFF's series or a scene, its number.
        mode: "r" to read, or "r+" to also write to a zarr, N5 or HDF5 array.
    """
    if mode not in ("r", "r+"):
        raise ValueError(f"mode must be 'r' or 'r+'; got {mode!r}. To make a new array, use create_source.")
    given = os.fspath(path)
    if given.startswith("file://"):
        from urllib.request import url2pathname

        given = url2pathname(given.removeprefix("file://"))
    whole = _address(given) if is_url(given) else os.path.abspath(os.path.expanduser(given))
    where, inner = split_at_file(whole)
    inner = "/".join(filter(None, [inner, None if internal_path is None else str(internal_path).strip("/")]))
    location, reader = Location(where, inner or None, mode), reader_of(where)
    if is_url(where) and location.writable:
        raise ValueError(f"{where} is a URL, which cannot be written region by region. Use SaveOmeZarr(path=...).")
    if is_url(where) and reader:
        announce(whole)
        return _module(reader).open_file(replace(location, path=download(Url(where))))
    if is_url(where) or os.path.isdir(where):
        from bioimageflow_nb.sources.formats.folders import open_folder

        return open_folder(location)
    if not os.path.exists(where):
        raise FileNotFoundError(f"There is no file or folder {where}.")
    if reader is None:
        raise ValueError(f"Cannot tell how to read {where}. Convert it to OME-Zarr or to one of {', '.join(READERS)}.")
    if location.writable and reader != "hdf5":
        raise ValueError(f"{where} cannot be written region by region. Use create_source('name.zarr', ...).")
    return _module(reader).open_file(location)


def _address(url: str) -> str:
    return Url.of(url) if url.lower().startswith(("http:", "https:", "s3:")) else url.rstrip("/")


def reader_of(path: str) -> str | None:
    name = path.lower()
    return next((reader for suffix, reader in READERS.items() if name.endswith(suffix)), None)


def _module(reader: str) -> Any:
    return importlib.import_module(f"{__package__}.formats.{reader}")


def split_at_file(path: str) -> tuple[str, str]:
    """For a path that goes on into an image file, such as "plate.czi/3", the file and the rest. Else `path` and ""."""
    if is_url(path):
        return _split_url(path)
    file = path
    while not os.path.exists(file) and file != os.path.dirname(file):
        file = os.path.dirname(file)
    if file == path or not (os.path.isfile(file) and reader_of(file)):
        return path, ""
    return file, os.path.relpath(path, file).replace(os.sep, "/")


def _split_url(url: str) -> tuple[str, str]:
    """By the names alone, which spares a request for each part."""
    parts = url.split("/")
    for count in range(len(parts), 3, -1):
        if parts[count - 1].lower().endswith(".zarr"):
            break
        if reader_of(parts[count - 1]):
            return "/".join(parts[:count]), "/".join(parts[count:])
    return url, ""


def is_image_path(path: PathLike) -> bool:
    """Whether something is at `path` that is named like an image, a scene of one, or a part of a zarr or N5.

    A URL goes by its name alone.
    """
    file = split_at_file(aliased(os.fspath(path)))[0]
    is_in_store = any(part.endswith((".zarr", ".n5")) for part in PurePath(file.lower()).parts)
    return (is_in_store or reader_of(file) is not None) and (is_url(file) or os.path.exists(file))


def scenes_in(path: str) -> list[Scene]:
    """The images that have pixels in a file or a folder. Whatever cannot hold several is one, and is not opened."""
    scenes = []
    if os.path.isdir(path) or (is_url(path) and not reader_of(path)):
        scenes = _module("folders").list_series(path)
    elif (reader := reader_of(path)) in ("tiff.reader", "vendor", "imaris"):
        file = download(Url(path)) if is_url(path) else path
        scenes = _module(reader).list_scenes(file)
        if is_url(path):
            scenes = [
                Scene(each.number, each.name, path + each.path[len(file) :].replace(os.sep, "/")) for each in scenes
            ]
    return scenes or [Scene(0, "", path)]


def _is_instance(module: str, name: str) -> Callable[[Any], bool]:
    """Test for a library's type without importing it: whoever holds such an object has done that."""
    return lambda obj: isinstance(obj, getattr(sys.modules.get(module), name, ()))


def _from_zarr(array: Any) -> Source:
    from zarr.storage import LocalStore

    from bioimageflow_nb.sources.chunked import OpenZarrSource

    if type(array.store) is LocalStore:
        return open_source(array.store.root / array.path, mode="r" if array.read_only else "r+")
    return OpenZarrSource(array)


def _from_h5py(dataset: Any) -> Source:
    from bioimageflow_nb.sources.formats.hdf5 import OpenHdf5Source

    return OpenHdf5Source(dataset)


register_source(_is_instance("h5py", "Dataset"), _from_h5py)
register_source(_is_instance("dask.array", "Array"), DaskSource)
register_source(_is_instance("zarr", "Array"), _from_zarr)
register_source(lambda obj: isinstance(obj, str | os.PathLike), open_source)
register_source(lambda obj: isinstance(obj, np.ndarray), ArraySource)
