"""Scribbles and regions as images, which are drawn where they are read."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape, widen
from bioimageflow_nb.sources import ImageInfo, Source, SourceSpec
from bioimageflow_nb.tools.annotations.hand_work import Record, grid_of
from bioimageflow_nb.tools.annotations.shapes import brushed, enclosed


class Drawing(Source):
    """Records that each lie on one plane of an image. Later ones cover earlier ones."""

    _type = "uint32"

    def __init__(self, records: list[Record], sizes: dict[str, int], info: ImageInfo) -> None:
        super().__init__(tuple(sizes.values()), self._type, metadata=info)
        self.records, self._sizes = records, sizes
        self._by_plane: dict[tuple[int, int], list[int]] = {}
        for number, record in enumerate(records):
            self._by_plane.setdefault(self._plane_of(record), []).append(number)

    @classmethod
    def on(cls, image: Source, records: list[Record]) -> "Drawing":
        sizes = grid_of(image)
        info = replace(image.info, axes="".join(sizes), channel_names=None, channel_colors=None)
        return cls(records, sizes, info)

    @property
    def planes(self) -> list[dict[str, int]]:
        """Those with a record."""
        return [
            {axis: at for axis, at in zip("TZ", each, strict=True) if axis in self._sizes} for each in self._by_plane
        ]

    def on_plane(self, plane: Mapping[str, int]) -> list[int]:
        """The numbers of a plane's records, from 0."""
        return self._by_plane.get((plane.get("T", 0), plane.get("Z", 0)), [])

    def draw(self, plane: Mapping[str, int], rows: Array, columns: Array, thinnest: float = 0) -> Array:
        """One plane at some rows and columns. A stroke is at least `thinnest` wide, so that it shows from afar."""
        canvas = np.zeros((len(rows), len(columns)), self.dtype)
        for number in self.on_plane(plane):
            self._draw(number, canvas, rows, columns, thinnest)
        return canvas

    def redraw(self, earlier: "Drawing", canvas: Array, plane: Mapping[str, int], *grid: Any) -> Array:
        """Like `draw`, given what an earlier state drew with the same arguments. New records are drawn onto that."""
        if self.records[: len(earlier.records)] != earlier.records:
            return self.draw(plane, *grid)
        for number in self.on_plane(plane)[len(earlier.on_plane(plane)) :]:
            self._draw(number, canvas, *grid)
        return canvas

    def to_spec(self) -> SourceSpec:
        return SourceSpec(type(self), {"records": self.records, "sizes": self._sizes, "info": self.info})

    def _getitem(self, roi: Roi) -> Array:
        values = np.zeros(roi_shape(roi), self.dtype)
        rows, columns = (np.arange(part.start, part.stop) for part in roi[-2:])
        for offsets in product(*map(range, values.shape[:-2])):
            plane = {axis: part.start + at for axis, part, at in zip(self._sizes, roi, offsets, strict=False)}
            if self.on_plane(plane):
                values[offsets] = self.draw(plane, rows, columns)
        return values

    @abstractmethod
    def _plane_of(self, record: Record) -> tuple[int, int]:
        """Its T and Z."""

    @abstractmethod
    def _draw(self, number: int, canvas: Array, rows: Array, columns: Array, thinnest: float) -> None: ...


class ScribbleImage(Drawing):
    """Each stroke has the number of its class. The eraser's is 0."""

    _type = "uint8"

    def boxes(self, time: int) -> list[Roi]:
        """Those around the strokes of one time point, along (Z)YX."""
        boxes = []
        for stroke in (each for each in self.records if each["plane"].get("T", 0) == time):
            depth, reach = [stroke["plane"]["Z"]] if "Z" in self._sizes else [], int(stroke["size"] / 2)
            along = list(zip(*stroke["points"], strict=True))
            low, high = [min(each) for each in along], [max(each) for each in along]
            box = tuple(slice(start, stop + 1) for start, stop in zip(depth + low, depth + high, strict=True))
            boxes.append(widen(box, [*[0] * len(depth), reach, reach], self.shape[-len(box) :]))
        return [box for box in boxes if min(roi_shape(box)) > 0]

    def _plane_of(self, record: Record) -> tuple[int, int]:
        return record["plane"].get("T", 0), record["plane"].get("Z", 0)

    def _draw(self, number: int, canvas: Array, rows: Array, columns: Array, thinnest: float) -> None:
        stroke = self.records[number]
        window, covered = brushed(stroke["points"], max(stroke["size"], thinnest) / 2, rows, columns)
        canvas[window][covered] = stroke["class"]


class RegionImage(Drawing):
    """The first feature is filled with 1, the next with 2, and so on."""

    def _plane_of(self, record: Record) -> tuple[int, int]:
        plane = record["geometry"].get("plane", {})
        return plane.get("t", 0), plane.get("z", 0)

    def _draw(self, number: int, canvas: Array, rows: Array, columns: Array, thinnest: float) -> None:
        for rings in polygons_of(self.records[number]):
            window, covered = enclosed(rings, rows, columns)
            canvas[window][covered] = number + 1


class RegionColumns(RegionImage):
    """Each region on every plane."""

    def on_plane(self, plane: Mapping[str, int]) -> list[int]:
        return list(range(len(self.records)))


def polygons_of(feature: Record) -> list[Any]:
    geometry = feature["geometry"]
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"A region must enclose an area, and one is a {geometry['type']}. Remove it from the file.")
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else list(geometry["coordinates"])


def class_of(feature: Record) -> str | None:
    return ((feature.get("properties") or {}).get("classification") or {}).get("name")
