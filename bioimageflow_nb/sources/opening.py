"""Turn paths and array objects into sources."""

import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from bioimageflow_nb.sources.arrays import ArraySource, DaskSource
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import Location


class _Indexable(Protocol):
    @property
    def shape(self) -> tuple[Any, ...]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


type PathLike = str | os.PathLike[str]
type SourceLike = Source | PathLike | _Indexable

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
    """Open an image without reading its pixels."""
    from bioimageflow_nb.sources.folders import open_folder

    return open_folder(Location(os.path.realpath(path), internal_path, mode))


def _is_instance(module: str, name: str) -> Callable[[Any], bool]:
    """Test for a library's type without importing it: whoever holds such an object has done that."""
    return lambda obj: isinstance(obj, getattr(sys.modules.get(module), name, ()))


def _from_zarr(array: Any) -> Source:
    from zarr.storage import LocalStore

    from bioimageflow_nb.sources.chunked import ZarrSource
    from bioimageflow_nb.sources.metadata import Metadata

    mode = "r" if array.read_only else "r+"
    if isinstance(array.store, LocalStore):
        return open_source(array.store.root / array.path, mode=mode)
    return ZarrSource(Location(str(array.store_path), None, mode), array, Metadata())


register_source(_is_instance("dask.array", "Array"), DaskSource)
register_source(_is_instance("zarr", "Array"), _from_zarr)
register_source(lambda obj: isinstance(obj, str | os.PathLike), open_source)
register_source(lambda obj: isinstance(obj, np.ndarray), ArraySource)
