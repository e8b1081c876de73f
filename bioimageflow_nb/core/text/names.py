"""Users' text as the name of a file, on any operating system."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.IGNORECASE)  # Windows' own.
_LONGEST_NAME = 150  # Bytes. File systems take 255, and tools append to the name that they are given.


def is_clutter(name: str) -> bool:
    """Whether a file is one that Finder, Explorer or Jupyter leaves in any folder that it shows."""
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints")


def folded(name: str) -> str:
    """Equal for names that are one file on a Mac or on Windows: letter case, and how an accent is stored, do not count.

    >>> folded("Caf\\u00e9.TIF") == folded("cafe\\u0301.tif")
    True
    """
    return unicodedata.normalize("NFD", name).casefold()


def safe_text(text: str) -> str:
    """
    >>> safe_text("plate/a.png::0")
    'plate_a.png__0'
    """
    return _UNSAFE.sub("_", text)


def safe_file_name(text: str) -> str:
    """One harmless part of a path. A name that is too long loses its middle.

    >>> safe_file_name("CON.tif"), safe_file_name("control.tif"), safe_file_name("..")
    ('_CON.tif', 'control.tif', '___')
    """
    name = safe_text(f"_{text}" if _DEVICE.match(text) else text)
    encoded = name.encode(errors="replace")
    if len(encoded) > _LONGEST_NAME:
        name = (encoded[: _LONGEST_NAME - 41] + b"~" + encoded[-40:]).decode(errors="ignore")
    return name if name.strip(". ") else name.replace(".", "_") + "_"


def distinct_file_name(text: str) -> str:
    """Like `safe_file_name`, and different for different texts."""
    name = safe_file_name(text)
    # Windows drops a final dot or space.
    return (
        name if name == text.rstrip(". ") == text else f"{name}-{hashlib.sha256(ascii(text).encode()).hexdigest()[:8]}"
    )


def split_format(name: str) -> tuple[str, str]:
    """A file's name without the ending that tells its format, and that ending.

    >>> split_format("day.1.ome.tif"), split_format("day.1.tif")
    (('day.1', '.ome.tif'), ('day.1', '.tif'))
    """
    stem, suffix = os.path.splitext(name)
    return (stem[:-4], stem[-4:] + suffix) if stem.lower().endswith((".ome", ".nii", ".tar")) else (stem, suffix)
