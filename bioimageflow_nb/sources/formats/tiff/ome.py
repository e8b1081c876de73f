"""What the OME-XML of a TIFF says of its images."""

import copy
import os
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bioimageflow_nb.sources.metadata import ATTRIBUTE, ImageInfo, to_colors, to_names
from bioimageflow_nb.sources.units import to_pixel_size, to_positions, to_seconds, to_time_step


def stored_images(root: Element) -> list[Element]:
    """The images that have pixels. A file may describe others too, such as positions that were never reached."""
    return [image for image in root.findall("{*}Image") if _planes(image)]


def _planes(image: Element) -> list[Element]:
    return [data for data in image.findall("{*}Pixels/{*}TiffData") if data.get("PlaneCount") != "0"]


def first_page(image: Element) -> int:
    return int(_planes(image)[0].get("IFD", 0))


def files_of(image: Element, root: Element, holder: str) -> frozenset[str]:
    """The real paths of the files with an image's pixels. `holder` has the XML, and may have been renamed."""
    own = root.get("UUID", "").strip().lower()
    links = (data.find("{*}UUID") for data in _planes(image))
    names = {
        "" if link is None or own == (link.text or "?").strip().lower() else link.get("FileName", "") for link in links
    }
    folder = os.path.dirname(holder)
    return frozenset(os.path.realpath(os.path.join(folder, name) if name else holder) for name in names)


def xml_of(image: Element, root: Element) -> str:
    """The description of one image alone, with which tifffile opens no file of the others."""
    alone = copy.copy(root)
    alone[:] = [child for child in root if child is image or not child.tag.endswith("Image")]
    return ElementTree.tostring(alone, "unicode")


def note_of(image: Element) -> str | None:
    key, _, note = image.findtext("{*}Description", "").partition("=")
    return note if key == ATTRIBUTE else None


def read_info(image: Element) -> ImageInfo:
    pixels = image.findall("{*}Pixels")[0]
    channels = pixels.findall("{*}Channel")
    planes = [plane for plane in pixels.findall("{*}Plane") if plane.get("TheC", "0") == plane.get("TheZ", "0") == "0"]
    planes.sort(key=lambda plane: int(plane.get("TheT", 0)))
    times = [to_seconds(plane.get("DeltaT"), plane.get("DeltaTUnit", "s")) for plane in planes]
    are_all_timed = None not in times and len(times) == int(pixels.get("SizeT", 1))
    first = planes[0].attrib if planes else {}
    return ImageInfo(
        pixel_size=to_pixel_size(
            (axis, pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"
        ),
        channel_names=to_names(channel.get("Name") for channel in channels),
        time_step=to_time_step(
            to_seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
            [time or 0 for time in times if are_all_timed],
        ),
        # Unlike a size, a position without a unit is in the stage's own steps.
        origin=to_positions((axis, first.get(f"Position{axis}"), first.get(f"Position{axis}Unit")) for axis in "ZYX"),
        # A colour is red, green, blue and alpha in a signed integer, and white by default.
        channel_colors=to_colors((int(channel.get("Color", -1)) % 2**32).to_bytes(4) for channel in channels),
    )
