"""Outlines as QuPath's GeoJSON features.

Coordinates are (x, y) in pixels, with (0, 0) at the top left corner of the image, so the centre of the first pixel is
(0.5, 0.5). QuPath and Fiji agree on that. A geometry's `plane` counts `z` and `t` from 0. One that it leaves out stands
for all of them, and a geometry without a `plane` lies on the first.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array

type Feature = dict[str, Any]

AREAS = ("Polygon", "MultiPolygon")


def make_feature(geometry: dict[str, Any], plane: dict[str, int], name: str | None, of_class: str | None) -> Feature:
    properties = {"objectType": "annotation", "name": name, "classification": of_class and {"name": of_class}}
    return {
        "type": "Feature",
        "geometry": geometry | {"plane": {"c": -1} | plane},
        "properties": {key: value for key, value in properties.items() if value},
    }


def plane_of(feature: Feature) -> dict[str, int]:
    plane = feature["geometry"].get("plane") or {"z": 0, "t": 0}
    return {axis: plane[axis] for axis in "tz" if axis in plane}


def name_of(feature: Feature) -> str | None:
    name = (feature.get("properties") or {}).get("name")
    return None if name is None else str(name)


def enclosing(rings: Sequence[Array]) -> dict[str, Any]:
    """The geometry of what lies in an odd number of rings, which may touch at their corners but do not cross.

    >>> square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    >>> [len(part) for part in enclosing([square + 1, square * 3, square + 5])["coordinates"]]
    [2, 1]
    """
    areas = np.array([area(ring) for ring in rings])
    order = np.argsort(-np.abs(areas), kind="stable")
    rings, areas = [rings[number] for number in order.tolist()], areas[order]
    low, high = (np.array([extreme(ring, axis=0) for ring in rings]) for extreme in (np.min, np.max))
    parts: dict[int, list[Any]] = {}
    for number, ring in enumerate(rings):
        around = np.flatnonzero(((low[:number] <= low[number]) & (high[:number] >= high[number])).all(axis=1))
        nearest = next((each for each in around[::-1].tolist() if _holds(rings[each], ring[:2].mean(axis=0))), None)
        is_hole = nearest in parts
        points = (ring[::-1] if (areas[number] > 0) == is_hole else ring).tolist()  # GeoJSON's sense of rotation.
        parts.setdefault(nearest if is_hole and nearest is not None else number, []).append([*points, points[0]])
    polygons = list(parts.values())
    if len(polygons) == 1:
        return {"type": "Polygon", "coordinates": polygons[0]}
    return {"type": "MultiPolygon", "coordinates": polygons}


def area(ring: Array) -> float:
    """Its sign is the sense of rotation."""
    x, y = (ring - ring[0]).T.astype(float)
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _holds(ring: Array, point: Array) -> bool:
    start, stop = ring - point, np.roll(ring, 1, axis=0) - point
    crosses = (start[:, 1] > 0) != (stop[:, 1] > 0)
    (x, y), (dx, dy) = start[crosses].T, (stop - start)[crosses].T
    return bool(np.count_nonzero(x - y * dx / dy > 0) % 2)
