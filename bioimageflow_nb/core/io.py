"""Let a tool read an image from a file or from shared memory alike, with a reader of its own choice."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.shm import open_shared_array
from bioimageflow_nb.core.types import SharedArray


@contextmanager
def load_image(source: Path | str | SharedArray, *, file_reader: Callable[[Path], Any]) -> Iterator[Any]:
    """Yield what `file_reader` reads from a path, or a view of a shared array."""
    if isinstance(source, SharedArray):
        with open_shared_array(source) as array:
            yield array
    else:
        yield file_reader(source if isinstance(source, Path) else Path(source))


def save_image(destination: Path | str, data: Any, *, file_writer: Callable[[Path, Any], object]) -> None:
    """Write `data` with the tool's own writer."""
    file_writer(Path(destination), data)
