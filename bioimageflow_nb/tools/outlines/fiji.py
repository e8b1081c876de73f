"""ImageJ's ROIs as GeoJSON features, and back."""

import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiread

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source
from bioimageflow_nb.tools.annotations.drawings import class_of, polygons_of
from bioimageflow_nb.tools.outlines.geometry import Feature, enclosing, make_feature, name_of, plane_of

_MOVE, _LINE, _CLOSE = 0, 1, 4  # The steps of a composite ROI's path. 2 and 3 are curves with so many points.
_LINES = ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE
_MARKS = ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE
_SLICE_IN_NAME = re.compile(r"(\d{4,})-\d{4,}-\d{4,}(-\d+)?")
_LARGEST_SHORT = 2**15 - 1


def read_rois(path: Path, image: Source | None) -> list[Feature]:
    found = roiread(path)
    features = []
    for roi in found if isinstance(found, list) else [found]:
        if roi.subtype not in _MARKS and roi.roitype != ROI_TYPE.NOROI:
            features.append(make_feature(_geometry(roi), _plane(roi, image), roi.name, _class(roi)))
    return features


def write_rois(path: Path, features: Sequence[Feature]) -> None:
    rois = [_as_roi(feature) for feature in features]
    if path.suffix.lower() == ".roi":
        if len(rois) != 1:
            raise ValueError(f"A .roi file holds one outline, and there are {len(rois)}. Name the file .zip instead.")
        path.write_bytes(rois[0].tobytes())
        return
    taken, counts = set[str](), Counter[str]()
    with zipfile.ZipFile(path, "w") as archive:
        for roi in rois:
            entry = stem = re.sub(r"[^\w .-]", "_", roi.name)[:100] or "region"
            while entry in taken:
                counts[stem] += 1
                entry = f"{stem}-{counts[stem]}"
            taken.add(entry)
            archive.writestr(zipfile.ZipInfo(f"{entry}.roi"), roi.tobytes(), zipfile.ZIP_DEFLATED)


def _plane(roi: ImagejRoi, image: Source | None) -> dict[str, int]:
    if roi.c_position or roi.z_position or roi.t_position:
        return {axis: at - 1 for axis, at in (("z", roi.z_position), ("t", roi.t_position)) if at > 0}
    named = _SLICE_IN_NAME.fullmatch(roi.name)  # An older ImageJ kept the slice only there.
    if (position := roi.position or (int(named[1]) if named else 0)) <= 0:
        return {}
    # It was drawn on a plain stack, whose slices may be anything. Like ImageJ, take them for what the image has.
    sizes = dict(zip(image.axes or "", image.shape, strict=False)) if image else {}
    axis = next((axis for axis in "ZTC" if axis in sizes), "Z")
    return {} if axis == "C" and position <= sizes["C"] else {"t" if axis == "T" else "z": position - 1}


def _class(roi: ImagejRoi) -> str | None:
    if match := re.search(r"^class: (.+)$", roi.props, re.MULTILINE):
        units = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), match[1])
        return units.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "replace")
    return f"group {roi.group}" if roi.group else None


def _escaped(text: str) -> str:
    """ImageJ reads properties as Java does, which garbles all but plain ASCII."""
    return re.sub(r"[^ -\[\]-~]", lambda odd: "\\u" + odd[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"), text)


def _geometry(roi: ImagejRoi) -> dict[str, Any]:
    if roi.composite and roi.multi_coordinates is not None:
        return enclosing([ring for ring in _rings(roi.multi_coordinates.tolist()) if len(ring) > 2])
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return enclosing([_rounded_box(roi)])
    points = np.array(roi.coordinates(), float)
    if roi.roitype == ROI_TYPE.POINT or roi.roitype in _LINES:
        # Unlike those of areas, their whole coordinates are the centres of pixels.
        kind = "MultiPoint" if roi.roitype == ROI_TYPE.POINT else "LineString"
        return {"type": kind, "coordinates": (points + 0.5).tolist()}
    return enclosing([_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points])


def _rounded_box(roi: ImagejRoi) -> Array:
    whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    left, top, width, height = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole
    size, corners = np.array([width, height], float), np.array([[1, 1], [0, 1], [0, 0], [1, 0]])
    radii = np.minimum(size, np.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size) / 2
    count = math.ceil(12 * math.sqrt(radii.max())) + 1  # The chords stay within a 400th of a pixel of the arc.
    angles = (np.arange(4)[:, None] + np.linspace(0, 1, count)) * np.pi / 2
    arcs = radii * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=-1)) + (corners * (size - 2 * radii))[:, None]
    return (arcs.reshape(-1, 2) + np.array([left, top])).round(4)


def _spline(points: Array) -> Array:
    from scipy.interpolate import CubicSpline

    closed = np.concatenate([points, points[:1]])
    lengths = np.hypot(*np.diff(closed, axis=0).T)
    along = np.concatenate([[0], np.cumsum(np.sqrt(lengths).clip(1e-3))])
    count = max(100, int(min(lengths.sum(), 2**20) / 2))  # ImageJ fills a polygon through about so many points.
    return CubicSpline(along, closed, bc_type="periodic")(np.linspace(0, along[-1], count)[:-1])


def _rings(path: list[float]) -> Iterator[Array]:
    from scipy.interpolate import BPoly

    ring: list[Any] = []
    at = 0
    while at < len(path):
        if (step := int(path[at])) not in range(_CLOSE + 1):
            raise ValueError(f"A path has the step {step}.")
        count = 0 if step == _CLOSE else max(1, step)
        points, at = np.reshape(path[at + 1 : at + 1 + 2 * count], (count, 2)), at + 1 + 2 * count
        if step in (_MOVE, _CLOSE):
            yield _without_repeats(ring)
            ring = []
        if count > 1:
            points = BPoly(np.array([ring[-1], *points])[:, None], [0, 1])(np.linspace(0, 1, 33)[1:])
        ring += points.tolist()
    yield _without_repeats(ring)


def _without_repeats(ring: list[Any]) -> Array:
    return np.array([point for point, before in zip(ring, ring[-1:] + ring, strict=False) if point != before])


def _as_roi(feature: Feature) -> ImagejRoi:
    geometry = feature["geometry"]
    if geometry["type"] in ("Point", "MultiPoint", "LineString"):
        roi = ImagejRoi.frompoints(np.array(geometry["coordinates"], float, ndmin=2)[:, :2] - 0.5)
        roi.roitype = ROI_TYPE.POLYLINE if geometry["type"] == "LineString" else ROI_TYPE.POINT
    else:
        roi = _as_area([np.array(ring, float)[:, :2] for rings in polygons_of(feature) for ring in rings])
    plane = plane_of(feature) if "plane" in geometry else {}
    roi.name, roi.z_position, roi.t_position = name_of(feature) or "", plane.get("z", -1) + 1, plane.get("t", -1) + 1
    if not roi.z_position:  # Fiji opens a movie as a plain stack, in which the ROI Manager heeds no time point.
        roi.position, roi.t_position = roi.t_position, 0
    if of_class := class_of(feature):
        roi.props = f"class: {_escaped(of_class)}\n"
    return roi


def _as_area(rings: list[Array]) -> ImagejRoi:
    rings = [ring[:-1] if (ring[0] == ring[-1]).all() else ring for ring in rings]
    points = np.concatenate(rings)
    fits_in_shorts = points.min() >= 0 and max(points.max(), len(points)) <= _LARGEST_SHORT
    if len(rings) == 1 and fits_in_shorts:
        is_whole = (points == points.round()).all()
        roi = ImagejRoi.frompoints(points.astype(np.int32) if is_whole else points)
        # ImageJ's own Wand gives traced outlines, whose perimeter it corrects for their steps.
        is_traced = is_whole and (points == np.roll(points, 1, axis=0)).any(axis=1).all()
        roi.roitype = ROI_TYPE.TRACED if is_traced else ROI_TYPE.POLYGON
        return roi
    steps = (np.insert(ring, 0, np.where(np.arange(len(ring)), _LINE, _MOVE), axis=1) for ring in rings)
    path = np.concatenate([np.append(each, _CLOSE) for each in steps]).astype(np.float32)
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path))
    box = np.concatenate([np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))]).clip(0, _LARGEST_SHORT)
    roi.left, roi.top, roi.right, roi.bottom = map(int, box)
    return roi
