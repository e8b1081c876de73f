"""An OME-TIFF may be one of several files that make one image, and then changes with any of them."""

import html
import os
import re

_NAMED = re.compile(r'(FileName|MetadataFile)="([^"]+)"')


def may_have_companions(path: str) -> bool:
    return path.lower().endswith((".ome.tif", ".ome.tiff", ".ome.btf"))


def named_in(path: str) -> str:
    """The files that this one's description names, one a line. A file that holds the description is marked `*`."""
    if path.lower().endswith(".ome"):
        with open(path, encoding="utf-8") as file:
            description = file.read()
    else:
        import tifffile

        try:
            with tifffile.TiffFile(path) as tiff:
                description = tiff.pages.first.description
        except (ValueError, IndexError):
            return ""  # It is damaged, which its row will report.
    names = {"*" * (kind == "MetadataFile") + html.unescape(name) for kind, name in _NAMED.findall(description)}
    return "\n".join(sorted(names - {os.path.basename(path)}))
