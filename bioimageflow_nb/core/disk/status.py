"""A file's status, with the same meaning on every system."""

from __future__ import annotations

import errno
import os
import sys
from typing import Any, cast


def status_of(path: str | os.PathLike[str]) -> os.stat_result:
    """Like `os.stat` on POSIX, where `st_ctime_ns` moves with every write, even one that puts `st_mtime_ns` back.

    Raises:
        NotADirectoryError: If the path leads through a file, as "plate.czi/3" does.
    """
    if sys.platform != "win32":
        return os.stat(path)
    from bioimageflow_nb.core.disk.windows import change_time_ns

    try:
        status = os.stat(path)
    except FileNotFoundError:
        if _leads_through_a_file(os.fspath(path)):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(path)) from None
        raise
    # Python gives the time of creation there.
    changed = change_time_ns(os.fspath(path)) or max(status.st_ctime_ns, status.st_mtime_ns)
    numbered, named = cast("tuple[Any, dict[str, Any]]", status.__reduce__()[1])
    return os.stat_result(numbered, {**named, "st_ctime_ns": changed})


def _leads_through_a_file(path: str) -> bool:
    while (folder := os.path.dirname(path)) != path:
        if os.path.exists(path := folder):
            return os.path.isfile(path)
    return False
