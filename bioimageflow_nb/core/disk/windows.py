"""What Windows knows of a file, and Python does not tell."""

from __future__ import annotations

import ctypes
import sys
from ctypes import wintypes
from typing import Any

_READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x80, 7, 3, 0x02000000
_NO_HANDLE = wintypes.HANDLE(-1).value
_BASIC_INFO, _CHANGE_TIME = 0, 3  # FILE_BASIC_INFO, and a place among its five numbers.
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # Of 100 ns, from 1601.

_system: Any = None
if sys.platform == "win32":
    _system = ctypes.WinDLL("kernel32")
    _system.CreateFileW.restype = wintypes.HANDLE


def change_time_ns(path: str) -> int | None:
    """When a file's content or attributes last changed. None where the drive does not keep that, as FAT does not."""
    handle = _system.CreateFileW(path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
    if handle == _NO_HANDLE:
        return None
    info = (ctypes.c_int64 * 5)()
    try:
        _system.GetFileInformationByHandleEx(wintypes.HANDLE(handle), _BASIC_INFO, info, ctypes.sizeof(info))
    finally:
        _system.CloseHandle(wintypes.HANDLE(handle))
    return (info[_CHANGE_TIME] - _TICKS_BEFORE_1970) * 100 if info[_CHANGE_TIME] > 0 else None
