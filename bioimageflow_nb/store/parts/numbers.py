"""Columns of 64-bit numbers as a part: a line of JSON that names them, and then each column's bytes.

Parquet and Arrow take longer to open a file than these take to be read, which counts where each image has one.
"""

import json
from functools import lru_cache
from typing import TYPE_CHECKING

from bioimageflow_nb.core.columns import CONSTANT, FLOATS, Columns, Layout
from bioimageflow_nb.store.files import json_bytes, refuse_newer

if TYPE_CHECKING:
    import numpy as np

SUFFIX = ".numbers"
INT, FLOAT = "<i8", "<f8"
WIDTH = 8


def header_for(columns: list[tuple[str, str]]) -> bytes:
    """Each column is a name and a dtype. The line is padded, so that the numbers after it are aligned."""
    line = json_bytes({"columns": columns})
    return line + b" " * (-(len(line) + 1) % WIDTH) + b"\n"


@lru_cache(maxsize=256)
def columns_in(header: bytes) -> dict[str, tuple[int, str]]:
    """The position and the dtype of each column."""
    refuse_newer(content := json.loads(header), "A part of a table")
    return {name: (position, dtype) for position, (name, dtype) in enumerate(content["columns"])}


def packed(outputs: Columns) -> bytes:
    return _header_of(outputs.layout) + outputs.numbers.astype(INT, copy=False).tobytes()


def unpacked(data: bytes, rows: int) -> tuple[bytes, "np.ndarray"]:
    """The header, and a line of integers for each column."""
    import numpy as np

    start = data.index(b"\n") + 1
    return data[:start], np.frombuffer(data, INT, offset=start).reshape(-1, rows)


@lru_cache(maxsize=64)
def _header_of(layout: Layout) -> bytes:
    pairs = zip(layout.names, layout.kinds, strict=True)
    return header_for([(name, FLOAT if kind == FLOATS else INT) for name, kind in pairs if kind != CONSTANT])
