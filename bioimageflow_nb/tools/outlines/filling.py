"""Outlines as a label image, which is drawn where it is read."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source
from bioimageflow_nb.tools.annotations.drawings import Drawing, polygons_of
from bioimageflow_nb.tools.annotations.shapes import enclosed
from bioimageflow_nb.tools.outlines.geometry import AREAS, Feature, area, name_of, plane_of

_LABEL_IN_NAME = re.compile(r"label ([1-9]\d{0,18})(-\d+)*")  # Fiji tells equal names apart by a suffix.


def numbered(features: Sequence[Feature]) -> list[tuple[int, Feature]]:
    """Each feature that encloses an area, with its id. One named "label 7" has 7, and the others follow in order."""
    areas = [each for each in features if each["geometry"]["type"] in AREAS and each["geometry"]["coordinates"]]
    stated = [int(match[1]) if (match := _LABEL_IN_NAME.fullmatch(name_of(each) or "")) else 0 for each in areas]
    free = itertools.count(max(stated, default=0) + 1)
    return [(label or next(free), feature) for label, feature in zip(stated, areas, strict=True)]


def labels_of(outlines: Sequence[tuple[int, Feature]], image: Source, *, all_planes: bool = False) -> Source:
    """Labels on the grid of `image`, from what `numbered` gives.

    A pixel belongs to an outline that holds its centre, and to the smallest of several.
    """
    sizes = {"T": 1, "Z": 1} | dict(zip(image.axes or "", image.shape, strict=True))
    records = []
    for label, feature in outlines:
        polygons = [[np.array(ring, float)[:, :2] for ring in rings] for rings in polygons_of(feature)]
        points, plane = np.concatenate([rings[0] for rings in polygons]), {} if all_planes else plane_of(feature)
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        title = f"The outline {name_of(feature) or label!r}"
        if left >= sizes["X"] or top >= sizes["Y"] or right < 0 or bottom < 0:
            raise ValueError(
                f"{title} lies at x={left:g}, y={top:g}, outside the image of {sizes['X']} × {sizes['Y']} pixels. "
                "Give the image that it was drawn on, at its full size."
            )
        if beyond := [axis for axis, at in plane.items() if at >= sizes[axis.upper()]]:
            raise ValueError(
                f"{title} lies at {beyond[0]}={plane[beyond[0]]}, counted from 0, which the image with the axes "
                f"{image.axes} and the shape {image.shape} lacks. To use it anyway, pass all_planes=True."
            )
        record = {"label": label, "polygons": polygons, "box": (left, top, right, bottom)}
        record["area"] = sum(abs(area(rings[0])) for rings in polygons)
        spans = ([plane[axis]] if axis in plane else range(sizes[axis.upper()]) for axis in "tz")
        records += [record | {"plane": place} for place in itertools.product(*spans)]
    kind = _Filled if all(label < 2**32 for label, _ in outlines) else _FilledWithLargeIds
    return kind.on(image, sorted(records, key=lambda record: -record["area"]))


class _Filled(Drawing):
    def _plane_of(self, record: dict[str, Any]) -> tuple[int, int]:
        return record["plane"]

    def _draw(self, number: int, canvas: Array, rows: Array, columns: Array, thinnest: float) -> None:
        left, top, right, bottom = (record := self.records[number])["box"]
        if top <= rows[-1] + 1 and bottom >= rows[0] and left <= columns[-1] + 1 and right >= columns[0]:
            for rings in record["polygons"]:
                window, covered = enclosed(rings, rows, columns)
                canvas[window][covered] = record["label"]


class _FilledWithLargeIds(_Filled):
    _type = "uint64"
