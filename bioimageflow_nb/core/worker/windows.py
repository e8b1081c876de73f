"""Have a worker's programs end with it on Windows, which has no groups of processes to kill."""

import ctypes
import sys
from ctypes import wintypes

_EXTENDED_LIMITS, _SIZE, _FLAGS = 9, 144, 4  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, its bytes, and its fifth number.
_KILL_ON_CLOSE, _BREAKAWAY_OK = 0x2000, 0x800


def take_children_along() -> None:
    """This process has the only handle of a job, which the system closes however the process ends."""
    if sys.platform != "win32":
        return
    system = ctypes.WinDLL("kernel32")
    system.CreateJobObjectW.restype = wintypes.HANDLE
    job, limits = wintypes.HANDLE(system.CreateJobObjectW(None, None)), (wintypes.DWORD * (_SIZE // 4))()
    limits[_FLAGS] = _KILL_ON_CLOSE | _BREAKAWAY_OK
    system.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _SIZE)
    system.AssignProcessToJobObject(job, wintypes.HANDLE(-1))
