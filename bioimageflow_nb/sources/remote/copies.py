"""A file at a URL, or a folder in a bucket, as a temporary one on this disk."""

import functools
import os
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Self

from bioimageflow_nb.core.observing import current_reads, unobserved
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.names import safe_file_name
from bioimageflow_nb.sources.remote.server import Entry, ServerError, server_of, side_by_side

_MOST_KEPT = 4  # Beyond those in use, so that a model or a file of many scenes is not fetched for each row.


class Download(str):
    """The path of a copy, which is deleted with this object. In a message, it shows as the URL."""

    url: Url

    @classmethod
    def for_url(cls, url: Url) -> Self:
        folder = tempfile.mkdtemp(prefix="bioimageflow-download-")
        copy = cls(Path(folder, safe_file_name(url.name)))
        copy.url = url
        weakref.finalize(copy, _remove, folder)
        return copy

    def __format__(self, spec: str) -> str:
        return format(self.url, spec)


def download(url: Url) -> Download:
    """A copy of how it is now, under its own name. Nothing may write to it."""
    with unobserved():
        files = _files_at(url)
        with _lock:
            slot = _slot(url, files) if all(entry.version for _, entry in files) else _Slot()
        with slot.lock:
            if slot.copy is None:
                _fetch(url, files, Path(new := Download.for_url(url)))
                slot.copy = new
    if reads := current_reads():  # The URL stands for it.
        reads.known |= {os.path.dirname(slot.copy), os.path.realpath(os.path.dirname(slot.copy))}
    return slot.copy


def download_to(url: Url, path: Path) -> None:
    with unobserved():
        _fetch(url, _files_at(url), path)


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.copy: Download | None = None


_lock = threading.Lock()


@functools.lru_cache(maxsize=_MOST_KEPT)
def _slot(_url: Url, _files: object) -> _Slot:
    return _Slot()


def _files_at(url: Url) -> tuple[tuple[str, Entry], ...]:
    """By their names within the folder, or "" for a file."""
    server = server_of(url)
    try:
        if (entry := server.entry(url)).is_web_page:
            raise ServerError(
                f"{url} gives a web page, such as a login or a folder's. Use the link to the file itself."
            )
        return (("", entry),)
    except FileNotFoundError:
        if not (server.can_list and (found := server.listing(url, recursive=True))):
            raise
    if odd := [name for name in found if {"", ".", ".."} & set(name.replace("\\", "/").split("/"))]:
        raise ValueError(f"{url} cannot be copied to a disk, since it holds a file named {odd[0]!r}.")
    return tuple((name, entry) for name, entry in found.items() if entry)


def _fetch(url: Url, files: tuple[tuple[str, Entry], ...], copy: Path) -> None:
    server = server_of(url)
    copy.parent.mkdir(parents=True, exist_ok=True)
    needed, free = sum(entry.size or 0 for _, entry in files), shutil.disk_usage(copy.parent).free
    if needed > free:
        raise ServerError(
            f"{url} has {needed / 2**30:,.1f} GiB, and the drive of {copy.parent} has room for {free / 2**30:,.1f}. "
            "Make room, or use an OME-Zarr, of which only the chunks that are needed are read."
        )

    def fetch(name: str) -> None:
        (path := Path(copy, name)).parent.mkdir(parents=True, exist_ok=True)
        server.save(url.joined(name) if name else url, path)

    side_by_side(fetch, [name for name, _ in files])


def _remove(folder: str) -> None:
    with unobserved():
        shutil.rmtree(folder, ignore_errors=True)
