"""Notice a write to an input that its fingerprint misses, because the former content has been put back."""

import os
import stat
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bioimageflow_nb.core.disk.status import status_of


class Stamp(NamedTuple):
    modified_ns: int
    inode: int


type Stamps = Mapping[str, Stamp | None]


def stamps_of(paths: Iterable[str]) -> Stamps:
    """None for anything but a file."""
    return {path: _stamp(path) for path in paths}


def written_since(stamps: Stamps) -> set[str]:
    return {path for path, stamp in stamps.items() if _stamp(path) != stamp}


def at_other_times(stamps: Stamps, others: Stamps) -> Stamps:
    """Those that differ from `others` of another machine, which may number a shared drive's inodes in its own way."""
    return {path: stamp for path, stamp in stamps.items() if _time(others.get(path)) != _time(stamp)}


def last_change(path: str) -> tuple[int, int] | None:
    """Times of which nobody can put both back. They also move with a file's permissions and links."""
    try:
        status = status_of(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_mtime_ns, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _time(stamp: Stamp | None) -> int | None:
    return None if stamp is None else stamp.modified_ns
