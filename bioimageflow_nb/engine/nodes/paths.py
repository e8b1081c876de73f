"""Paths that are cheap to make. The files of a column share a few folders, each of which is parsed once."""

import functools
import os
from pathlib import Path


def as_path(text: str) -> Path:
    """The same as `Path(text)`.

    >>> as_path("plate/a.png") == Path("plate/a.png")
    True
    """
    folder, separator, name = text.rpartition(os.sep)
    try:
        return _any_file_in(folder + separator).with_name(name)
    except ValueError:
        return Path(text)


@functools.lru_cache(maxsize=256)
def _any_file_in(folder: str) -> Path:
    return Path(folder + "_")
