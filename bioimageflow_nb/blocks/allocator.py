"""Have the C library reuse one block's memory for the next."""

import numpy as np

_LARGEST_REUSED = 2**25 - 2**16


def keep_freed_memory() -> None:
    """glibc returns what a block frees to the system, and the next one pays for fresh pages: up to a fifth of its time.

    It keeps up to twice the largest piece under 32 MiB that was ever freed. This one is never touched, so it is free.
    """
    np.empty(_LARGEST_REUSED, np.uint8)
