"""Tell large files and folders apart by a few pieces of their content, so that a copy is known as the same."""

import bisect
import itertools
import os

import xxhash

from bioimageflow_nb.store.files import digest_of

type Listing = list[tuple[str, os.stat_result]]  # The files of a folder by their names in it, or one file as "".

_PIECES, _PIECE_BYTES = 64, 1 << 16


def is_read_whole(files: Listing) -> bool:
    return sum(status.st_size for _, status in files) <= _PIECES * _PIECE_BYTES


def sampled_digest(path: str, files: Listing) -> str:
    """Of the names, the sizes and evenly spread pieces. Unless those are all of it, of the times of writing too."""
    if is_whole := is_read_whole(files):
        pieces = [(name, 0, status.st_size) for name, status in files]
    else:
        starts = [0, *itertools.accumulate(status.st_size for _, status in files)]
        places = (number * (starts[-1] - _PIECE_BYTES) // (_PIECES - 1) for number in range(_PIECES))
        found = ((bisect.bisect_right(starts, place) - 1, place) for place in places)
        pieces = [(files[number][0], place - starts[number], _PIECE_BYTES) for number, place in found]
    content = xxhash.xxh3_128()
    for name, start, size in pieces:
        with open(os.path.join(path, name) if name else path, "rb") as file:
            file.seek(start)
            content.update(file.read(size))
    listing = [(name, status.st_size, None if is_whole else status.st_mtime_ns) for name, status in files]
    return digest_of([listing, content.hexdigest()])
