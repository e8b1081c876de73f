"""Keep paths within the length that Windows allows by default."""

from __future__ import annotations

import hashlib
import sys

from bioimageflow_nb.core.text.names import split_format

LONGEST_PATH = 259 if sys.platform == "win32" else sys.maxsize
_SHORTEST_NAME = 24
# What may follow an image's name: ".ome.zarr" for ".tif", and a chunk such as "/0/c/100/1/10/100/100.__lock".
_AFTER_AN_IMAGE = 33
_LABELS = len("/labels/objects")


def fitted(name: str, folder: str, spare: int = 0) -> str:
    """A relative name that fits into `folder`, with room for the files of a zarr and for `spare` more characters.

    A part that has to shrink loses its middle. Different names stay different.
    """
    if sys.maxsize == LONGEST_PATH:
        return name
    spare += _AFTER_AN_IMAGE + _LABELS * name.lower().endswith(".zarr")
    parts = [part.rstrip(". ").ljust(len(part), "_") for part in name.split("/")]  # Windows would drop those.
    room = LONGEST_PATH - len(folder) - 1 - spare
    if room < 0:  # So the system allows long paths, or the store would have been refused.
        return "/".join(parts)
    for number in sorted(range(len(parts)), key=lambda each: -len(parts[each])):
        excess = len("/".join(parts)) - room
        parts[number] = _cut(parts[number], max(len(parts[number]) - excess, _SHORTEST_NAME))
    return "/".join(parts)


def _cut(name: str, length: int) -> str:
    """
    >>> _cut("2026-03-14 HeLa nocodazole 5 µM well B07.ome.tif", 32)
    '2026-03-~084b10~well B07.ome.tif'
    """
    if len(name) <= length:
        return name
    mark = f"~{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}~"
    kept = length - len(mark)
    tail = min((kept + len(split_format(name)[1])) // 2, kept)
    return name[: kept - tail] + mark + name[-tail:]
