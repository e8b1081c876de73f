"""Where to cut a table into parts. The labels decide, so that adding rows changes only the parts that they fall in."""

from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_MIXER = 0x9E3779B97F4A7C15
_LONGEST = 256  # Bytes of a label, from its end, that count.
_BATCH = 2**16


class Cuts:
    def __init__(self, labels: "pa.Array") -> None:
        self._labels = labels

    def about(self, rows: int) -> list[tuple[int, int]]:
        """The start and the stop of each part. The usual length is rounded, so that it seldom changes."""
        import numpy as np

        usual, total, ends = 1 << (max(rows, 2).bit_length() - 1), len(self._labels), [0]
        marked = np.flatnonzero(self._hashes % usual == 0).tolist()
        for end in (*marked, total):
            while end - ends[-1] > 4 * usual:
                ends.append(ends[-1] + 4 * usual)
            if end - ends[-1] > usual // 4 or end == total:
                ends.append(end)
        return list(pairwise(ends))

    @cached_property
    def _hashes(self) -> "np.ndarray":
        import numpy as np

        starts = range(0, len(self._labels), _BATCH)
        return np.concatenate([np.zeros(0, "uint32"), *(_hashed(self._labels.slice(at, _BATCH)) for at in starts)])


def _hashed(labels: "pa.Array") -> "np.ndarray":
    """Eight bytes of every label at a time."""
    import numpy as np

    _, offsets, text = labels.buffers()
    edges = np.frombuffer(offsets, "int64", len(labels) + 1, 8 * labels.offset)
    padded = bytes(8) + (text[edges[0] : edges[-1]].to_pybytes() if text else b"")
    words: np.ndarray = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # Each ends where its index says.
    ends, lengths, hashes = edges[1:] - edges[0], np.diff(edges), np.zeros(len(labels), "uint64")
    for done in range(0, min(int(lengths.max()), _LONGEST), 8):
        foreign = (8 * np.clip(8 + done - lengths, 0, 7)).astype("uint64")
        mixed = (hashes ^ (words[np.maximum(ends - done, 0)] >> foreign)) * np.uint64(_MIXER)
        hashes = np.where(lengths > done, mixed ^ (mixed >> np.uint64(32)), hashes)
    return ((hashes * np.uint64(_MIXER)) >> np.uint64(32)).astype("uint32")
