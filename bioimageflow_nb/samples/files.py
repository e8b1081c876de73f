"""Write the files of a sample. One that is there already is left alone, since the user may have changed it."""

from pathlib import Path
from typing import Any

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import write_tiff


def add_image(path: Path, pixels: Array, *, pixel_size: float = 0.65, **description: Any) -> None:
    """`pixels` is a plane, or a plane for each channel."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tiff(path, pixels, axes="CYX"[-pixels.ndim :], pixel_size=dict.fromkeys("YX", pixel_size), **description)


def add_text(path: Path, text: str) -> None:
    if not path.exists():
        path.write_text(text, encoding="utf-8")
