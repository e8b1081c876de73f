"""Files that are replaced or removed while another program reads them."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

_WAITS = (0.001, 0.004, 0.015, 0.06, 0.25, 1.0)


def once_free(change: Callable[..., object], *paths: Any) -> None:
    """Rename or remove a file. Windows refuses that while a reader or a virus scanner has it open, so wait a moment."""
    for seconds in _WAITS:
        try:
            change(*paths)
            return
        except PermissionError:
            time.sleep(seconds)
    change(*paths)
