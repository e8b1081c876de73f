"""Read and write outlines in the format that a file's suffix names."""

import json
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.sources import Source
from bioimageflow_nb.tools.annotations.drawings import polygons_of
from bioimageflow_nb.tools.outlines.geometry import AREAS, Feature, plane_of

_QUPATH, _FIJI = (".geojson", ".json"), (".zip", ".roi")
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, RecursionError, EOFError, struct.error, zlib.error


def read_outlines(path: str | os.PathLike[str], image: Source | None = None) -> list[Feature]:
    """The GeoJSON features in a file of QuPath's (.geojson, .json) or of Fiji's (.zip, .roi).

    Fiji may give only the number of a slice. That is a time point if `image` is a movie of single planes, and else a
    plane. A Fiji ROI's class is its property `class`, or else its group, as in "group 2".
    """
    is_fijis = _is_fijis(path := Path(path))
    try:
        if is_fijis:
            from bioimageflow_nb.tools.outlines.fiji import read_rois

            return [_checked(each) for each in read_rois(path, image)]
        return [_checked(each) for each in _features(json.loads(path.read_bytes()))]
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        advice = "Fiji's ROI Manager, with More > Save" if is_fijis else "QuPath, with File > Export objects as GeoJSON"
        raise ValueError(f"{path} holds no outlines that can be read ({error!r}). Save them from {advice}.") from error


def write_outlines(path: str | os.PathLike[str], features: Sequence[Feature]) -> None:
    """Write GeoJSON features for QuPath (.geojson, .json) or for Fiji's ROI Manager (.zip, .roi)."""
    if _is_fijis(path := Path(path)):
        from bioimageflow_nb.tools.outlines.fiji import write_rois

        write_rois(path, features)
        return
    placed = []
    for feature in features:
        plane = {"c": -1, "z": 0, "t": 0} | (feature["geometry"].get("plane") or {})
        placed.append(feature | {"geometry": feature["geometry"] | {"plane": plane}})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": placed}, separators=(",", ":")), "utf-8")


def _is_fijis(path: Path) -> bool:
    if path.suffix.lower() not in _QUPATH + _FIJI:
        raise ValueError(f"{path} must end in .geojson or .json for QuPath, or in .zip or .roi for Fiji.")
    return path.suffix.lower() in _FIJI


def _features(value: Any) -> Iterator[Feature]:
    """QuPath writes a collection, a list, one feature or one bare geometry, and may nest cells in their region."""
    if isinstance(value, list) or value["type"] == "FeatureCollection":
        for each in value if isinstance(value, list) else value["features"]:
            yield from _features(each)
    elif value["type"] != "Feature":
        yield {"type": "Feature", "geometry": value, "properties": {}}
    else:
        properties = dict(value.get("properties") or {})
        children = properties.pop("childObjects", [])
        if isinstance(known := properties.get("classification"), str):
            properties["classification"] = {"name": known}
        elif known and "names" in known and "name" not in known:  # A class within a class.
            properties["classification"] = known | {"name": ": ".join(known["names"])}
        if value.get("geometry"):
            yield value | {"properties": properties}
        yield from _features(children)


def _checked(feature: Feature) -> Feature:
    for geometry in (feature["geometry"], feature.get("nucleusGeometry")):
        if geometry and geometry["type"] in AREAS:
            for polygon in polygons_of({"geometry": geometry}):
                rings = [np.array(ring, float) for ring in polygon]
                if not rings or not all(ring.shape[1:] in [(2,), (3,)] and np.isfinite(ring).all() for ring in rings):
                    raise ValueError("A polygon is no list of rings of finite points.")
    if not all(isinstance(at, int) and at >= 0 for at in plane_of(feature).values()):
        raise ValueError("A plane is no whole number from 0 up.")
    return feature
