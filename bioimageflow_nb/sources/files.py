"""What all sources that are opened from a path have in common."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from bioimageflow_nb.core.observing import current_reads
from bioimageflow_nb.core.observing.reads import FILE
from bioimageflow_nb.core.text.addresses import Url, alias_in
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.sources.base import Source, SourceSpec, Storage, from_spec
from bioimageflow_nb.sources.limits import LimitError, check_layout
from bioimageflow_nb.sources.remote.copies import Download
from bioimageflow_nb.sources.remote.server import ServerError

RAW = "raw"
"""The `internal_path` of a picture's or an ImageJ TIFF's numbers as they are stored, neither turned nor calibrated."""

CHANGED = "the file has changed since it was opened; call open_source again"


@dataclass(frozen=True)
class Location:
    """The arguments of `open_source` that lead to one array. `path` is absolute, or the URL of a zarr."""

    path: str
    internal_path: str | None = None
    mode: str = "r"

    def __str__(self) -> str:
        return f"{self.path}/{self.internal_path}" if self.internal_path else format(self.path)

    @property
    def writable(self) -> bool:
        return self.mode == "r+"


@dataclass(frozen=True)
class Scene:
    """One of the images that a file or a set of files holds.

    Attributes:
        number: Its number in the file or the set, from 0.
        name: What the file calls it, or "".
        path: What opens it: the file's path or, if that has several images, "file/number".
        files: The real paths of the files that hold its pixels, where there may be several.
        is_alone: Whether those files hold no other image.
    """

    number: int
    name: str
    path: str
    files: frozenset[str] = frozenset()
    is_alone: bool = False


class UnreadableError(OSError):
    """A file is damaged, or is not what its name says."""


class MissingReaderError(ValueError):
    """A format needs a library that is not installed."""


class SeveralArraysError(ValueError):
    """A container was opened without naming one of its arrays, of which `example` is one."""

    example = ""


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Name the file in whatever a decoder raises: each has its own exceptions, and few say where they were."""
    try:
        yield
    except (UnreadableError, MissingReaderError, LimitError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except ServerError:  # It names the URL, and the file is not at fault.
        raise
    except Exception as error:
        # tensorstore appends its whole configuration in brackets.
        cause = str(error).split(" [source locations=")[0].split(" [tensorstore_spec=")[0] or type(error).__name__
        advice = "If it is damaged or incomplete, copy or export it again."
        if isinstance(getattr(where, "path", where), Download):
            advice += " A URL gives one file, so download a set of files first."
        raise UnreadableError(f"Cannot read {where}: {cause.rstrip('.')}. {advice}") from error


def announce(path: str) -> None:
    """Raise Python's own audit event for what a library opens from C, so that the cache sees it. A URL has none."""
    if not is_url(path):
        sys.audit("open", path, "r", os.O_RDONLY)
    elif (reads := current_reads()) and path not in reads.known:
        reads.note(FILE, str(path))


def import_reader(module: str, path: str) -> Any:
    """Import a library that only some formats need."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f"run `pip install {module.replace('_', '-')}`"
        if module == "bioio_czi" and sys.version_info >= (3, 14):  # As in the marker of the extra `bioio`.
            remedy += " under Python 3.12 or 3.13 (it has no wheels for this one)"
        raise MissingReaderError(f"To read {path}, {remedy}, or export it as an OME-TIFF or an OME-Zarr.") from error


def has_backslash(path: str) -> bool:
    """Within a name, as in /home/LAB\\ana. tensorstore takes it for a separator, and so would use another folder."""
    return os.sep == "/" and "\\" in path


def check_whole(location: Location, *views: str) -> None:
    """Refuse an `internal_path` for a file of one image, unless it names one of the `views` of that image."""
    if location.internal_path not in (None, *views):
        raise ValueError(f"{location.path} holds one image, so leave out internal_path={location.internal_path!r}.")


def choose_array(location: Location, names: Sequence[str]) -> str:
    """The only array of a container, provided that `location` asks for no other."""
    if len(names) != 1 or location.internal_path:
        raise no_such_array(location, names)
    return names[0]


def no_such_scene(location: Location, names: Sequence[str]) -> ValueError:
    return no_such_array(location, names, " In a workflow, Files()(..., scenes=True) gives a row for each.")


def no_such_array(location: Location, names: Sequence[str], advice: str = "") -> ValueError:
    """The error for a location that does not single out one of a container's arrays."""
    if not names:
        return ValueError(f"{location.path} holds no array.")
    problem = f"has no array {location.internal_path!r}" if location.internal_path else f"holds {len(names)} arrays"
    listing = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    error = SeveralArraysError(
        f"{location.path} {problem}. Pick one of {listing}, as in open_source({location.path!r}, {names[0]!r}).{advice}"
    )
    error.example = names[0]
    return error


class FileSource(Source):
    """A source that any process can reopen from its location."""

    def __init__(self, location: Location, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, writable=location.writable, **kwargs)
        self._location = location
        check_layout(location, self.shape, self.dtype.itemsize, self.chunks, self.shards)

    @property
    def storage(self) -> Storage:
        path = self._address
        return (str(replace(self._location, path=path if is_url(path) else os.path.realpath(path))),)

    @property
    def _address(self) -> str:
        """Where another process finds it."""
        path = self._location.path
        return path.url if isinstance(path, Download) else Url(path) if alias_in(path) else path

    def to_spec(self) -> SourceSpec:
        from bioimageflow_nb.sources.opening import open_source

        return SourceSpec(open_source, vars(self._location) | {"path": self._address})

    def __reduce__(self) -> tuple[Any, ...]:
        return from_spec, (self.to_spec(),)

    def __copy__(self) -> Self:
        """Share what is open, where `__reduce__` would open it again."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
