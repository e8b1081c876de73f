"""PNG, JPEG and BMP files, which can only be decoded whole."""

import io
import struct
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import (
    CHANGED,
    RAW,
    FileSource,
    Location,
    check_whole,
    reading,
)
from bioimageflow_nb.sources.limits import LimitError, check_piece
from bioimageflow_nb.sources.metadata import ImageInfo

INDICES = "indices"
"""The `internal_path` of a palette picture's numbers, in place of their colours."""

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ORIENTATION = 0x0112  # An EXIF tag. For each of its values: whether to transpose, and which axes to flip then.
_TURNS = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}
_PNG_SAMPLES = {0: (), 2: (3,), 3: (3,), 4: (2,), 6: (4,)}


def open_file(location: Location) -> Source:
    check_whole(location, INDICES, RAW)
    with reading(location):
        if location.internal_path == INDICES:
            return _open_with_pillow(location)
        with open(location.path, "rb") as stream:
            header = stream.read(1024)
        if header.startswith(_PNG_SIGNATURE):
            return _open_png(location, header)
        return _open_with_pillow(location)


def has_palette_on_black(source: "PictureSource") -> bool:
    """Whether a picture is numbers with a colour for each, and black for 0, as labels with a lookup table are."""
    from PIL import Image

    path = source._location.path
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

    orientation = None
    if b"eXIf" in header.partition(b"IDAT")[0]:
        from PIL import PngImagePlugin

        with open(location.path, "rb") as stream:
            orientation = PngImagePlugin.PngImageFile(stream).getexif().get(_ORIENTATION)
    return _upright(location, (height, width, *samples), "uint16" if bits == 16 else "uint8", decode, orientation)


def _open_with_pillow(location: Location) -> Source:
    from PIL import Image, ImageMode

    try:
        with open(location.path, "rb") as stream, Image.open(stream) as picture:
            wants_indices = location.internal_path == INDICES
            if wants_indices and picture.mode != "P":
                raise ValueError(f"it has no palette, so leave out internal_path={INDICES!r}")
            # The four inks of CMYK would pass for RGBA.
            mode = "RGB" if picture.mode in ("P", "CMYK") and not wants_indices else picture.mode
            shape, layout = picture.size[::-1], ImageMode.getmode(mode)
            if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:  # MPO: a photo and its preview.
                raise ValueError(f"it is a {picture.format} file of several planes; give it that format's ending")
            orientation = picture.getexif().get(_ORIENTATION) if "exif" in picture.info else None
    except Image.DecompressionBombError:
        raise LimitError(
            f"{location} claims more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels for a JPEG or BMP. "
            "Export it as a TIFF."
        ) from None

    def decode(data: bytes) -> Array:
        with Image.open(io.BytesIO(data)) as picture:
            return np.array(picture if picture.mode == mode else picture.convert(mode), np.dtype(layout.typestr).name)

    samples = (len(layout.bands),) if layout.bands[1:] else ()
    return _upright(location, (*shape, *samples), layout.typestr, decode, orientation)


def _upright(
    location: Location, shape: Shape, dtype: DTypeLike, decode: Callable[[bytes], Array], orientation: int | None
) -> Source:
    """A camera stores what its sensor saw, and says how to turn it."""
    if orientation not in _TURNS or location.internal_path == RAW:
        return PictureSource(location, shape, dtype, decode)
    is_transposed, flipped = _TURNS[orientation]

    def turned(data: bytes) -> Array:
        pixels = decode(data)
        return np.ascontiguousarray(np.flip(pixels.swapaxes(0, 1) if is_transposed else pixels, flipped))

    return PictureSource(location, (shape[1], shape[0], *shape[2:]) if is_transposed else shape, dtype, turned)


class PictureSource(FileSource):
    """A picture. It is kept in memory once a part of it has been read, so that blocks do not each decode it."""

    def __init__(self, location: Location, shape: Shape, dtype: DTypeLike, decode: Callable[[bytes], Array]) -> None:
        super().__init__(location, shape, dtype, metadata=ImageInfo("YXS"[: len(shape)]))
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
                raise ValueError(CHANGED)
            return pixels
