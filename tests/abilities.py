"""What some systems lack. A test that needs one of these skips there, in CI too."""

import contextlib
import ctypes
import os
import tempfile
from pathlib import Path

import pytest

with tempfile.TemporaryDirectory() as _folder:
    with contextlib.suppress(OSError):
        Path(_folder, "link").symlink_to("target")
    HAS_SYMLINKS = Path(_folder, "link").is_symlink()

WINDOWS = os.name == "nt"
WINE = WINDOWS and hasattr(ctypes.cdll.ntdll, "wine_get_version")
KILLED = 9 if WINDOWS else -9  # The exit status after `os.kill(pid, 9)`.
needs_symlinks = pytest.mark.skipif(not HAS_SYMLINKS, reason="Wine makes no symbolic links, nor Windows by default")
needs_signals = pytest.mark.skipif(WINDOWS, reason="Wine and Windows have no SIGTERM that a process could handle")
needs_permissions = pytest.mark.skipif(WINDOWS, reason="Wine and Windows have no permissions for groups and others")
# The modes of an output view, and the one that is used by default.
VIEW_MODES = ["pointer", pytest.param("symlink", marks=needs_symlinks), "copy", "hardlink"]
USUAL_VIEW = "symlink" if HAS_SYMLINKS else "copy"
