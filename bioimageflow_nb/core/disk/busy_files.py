"""Read, rename and remove files on any system. Windows guards those that are open or read-only."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Elsewhere a denial is mostly for good, unless the file lies on a Windows share.
_WAITS = (0.001, 0.004, 0.015, 0.06) + ((0.25, 1.0) if os.name == "nt" else ())


def once_free(action: Callable[..., T], *arguments: Any) -> T:
    """Wait a moment if access is denied.

    Windows moves no file, nor a folder around it, while a reader or a virus scanner has it open, and opens none while
    it is being replaced or removed.
    """
    for seconds in _WAITS:
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(seconds)
    return action(*arguments)


def remove_file(path: str | os.PathLike[str]) -> None:
    try:
        os.unlink(path)
    except PermissionError:
        if os.path.islink(path):
            raise
        os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)  # Windows deletes no read-only file.
        once_free(os.unlink, path)


def remove_folder(folder: str | os.PathLike[str]) -> None:
    """Delete a folder with all that is in it, if it exists.

    Stored results are read-only, and so on Windows `shutil.rmtree` would leave them behind.
    """

    def go_on(function: object, path: str, raised: Any) -> None:
        try:
            if function is not os.unlink or not isinstance(raised[1], PermissionError):
                raise raised[1]
            remove_file(path)
        except FileNotFoundError:  # Another process may be doing the same.
            pass

    shutil.rmtree(folder, onerror=go_on)
