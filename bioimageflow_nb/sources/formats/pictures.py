"""PNG, JPEG and BMP files, which can only be decoded whole."""

import io
import struct
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import FileSource, Location, reading
from bioimageflow_nb.sources.indexing import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources.limits import LimitError, check_piece
from bioimageflow_nb.sources.metadata import Metadata

INDICES = "indices"
"""The `internal_path` of a palette picture's numbers, in place of their colours."""

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_SAMPLES = {0: (), 2: (3,), 3: (3,), 4: (2,), 6: (4,)}


def open_file(location: Location) -> Source:
    if location.internal_path not in (None, INDICES):
        raise ValueError(f"{location.path} holds one image, so leave out internal_path={location.internal_path!r}.")
    with reading(location):
        if location.internal_path:
            return _open_with_pillow(location)
        with open(location.path, "rb") as stream:
            header = stream.read(1024)
        if header.startswith(_PNG_SIGNATURE):
            return _open_png(location, header)
        return _open_with_pillow(location)


def has_palette_on_black(path: Path) -> bool:
    """Whether a picture is numbers with a colour for each, and black for 0, as labels with a lookup table are."""
    from PIL import Image

    with reading(path), Image.open(path) as picture:
        return picture.mode == "P" and (picture.getpalette() or [])[:3] == [0, 0, 0]


def _open_png(location: Location, header: bytes) -> Source:
    # Pillow would cut 16-bit colour to 8 bits and skip the checksums of the pixels; libpng does neither.
    from imagecodecs import png_decode

    if b"\0\0\0\x08acTL" in header.partition(b"IDAT")[0]:
        raise ValueError("it is an animated PNG; save its frames as a TIFF stack")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", header, 16)
    samples = _PNG_SAMPLES[colour_type]

    def decode(data: bytes) -> Array:
        pixels = png_decode(data)
        if pixels.shape[2:] == samples:
            return pixels
        # libpng turns a transparent colour into an alpha channel that the header does not announce.
        return pixels[..., :-1] if samples else pixels[..., 0]

    return PictureSource(location, (height, width, *samples), "uint16" if bits == 16 else "uint8", decode)


def _open_with_pillow(location: Location) -> Source:
    from PIL import Image, ImageMode

    try:
        with Image.open(location.path) as picture:
            if location.internal_path and picture.mode != "P":
                raise ValueError(f"it has no palette, so leave out internal_path={INDICES!r}")
            # The four inks of CMYK would pass for RGBA.
            mode = "RGB" if picture.mode in ("P", "CMYK") and not location.internal_path else picture.mode
            shape, layout = picture.size[::-1], ImageMode.getmode(mode)
            if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:  # MPO: a photo and its preview.
                raise ValueError(f"it is a {picture.format} file of several planes; give it that format's ending")
    except Image.DecompressionBombError:
        raise LimitError(
            f"{location} claims more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels for a JPEG or BMP. "
            "Export it as a TIFF."
        ) from None

    def decode(data: bytes) -> Array:
        with Image.open(io.BytesIO(data)) as picture:
            return np.array(picture if picture.mode == mode else picture.convert(mode), np.dtype(layout.typestr).name)

    samples = (len(layout.bands),) if layout.bands[1:] else ()
    return PictureSource(location, (*shape, *samples), layout.typestr, decode)


class PictureSource(FileSource):
    """A picture. It is kept in memory once a part of it has been read, so that blocks do not each decode it."""

    def __init__(self, location: Location, shape: Shape, dtype: DTypeLike, decode: Callable[[bytes], Array]) -> None:
        super().__init__(location, shape, dtype, metadata=Metadata("YXS"[: len(shape)]))
        check_piece(location, self.shape, self.dtype.itemsize)
        self._decode = decode
        self._kept: Array | None = None
        self._lock = threading.Lock()

    def _getitem(self, roi: Roi) -> Array:
        if self._kept is None and roi_shape(roi)[:2] == self.shape[:2]:
            return self._load()[roi]
        with self._lock:
            if self._kept is None:
                self._kept = self._load()
        return self._kept[roi].copy()

    def _load(self) -> Array:
        with reading(self._location):
            pixels = self._decode(Path(self._location.path).read_bytes())
            if (pixels.shape, pixels.dtype) != (self.shape, self.dtype):
                raise ValueError("the file has changed since it was opened; call open_source again")
            return pixels
