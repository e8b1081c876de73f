"""Read the pixels that fall on a screen, from the pyramid level that fits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source, SourceLike, as_source
from bioimageflow_nb.sources.axes import guess_axes
from bioimageflow_nb.sources.formats.pictures import PictureSource
from bioimageflow_nb.sources.metadata import channel_axis

type Position = Mapping[str, int]
type _Index = dict[str, int | slice]

_BAND_PIXELS = 2**22
_CACHE_BYTES = 192 * 2**20
# Without chunks, rows this far apart are cheaper to read one by one.
_ROW_GAP = 8
# Work is counted in decoded voxels. A pixel that is also copied out counts for more, and so does opening a chunk.
_WORK_PER_PIXEL = 4
_LEAST_CHUNK_WORK = 2**14


class Grid(NamedTuple):
    """The row and the column of the image under each pixel of a picture, and the picture's pixels per image pixel."""

    rows: Array
    columns: Array
    zoom: float


class Pyramid:
    """An image as planes: one for each channel and for each position along its other axes.

    Attributes:
        sizes: The size of each axis, by its letter.
        channel: The letter of the axis of channels or colours, or "".
    """

    def __init__(self, image: SourceLike, axes: str | None = None) -> None:
        self.source = source = as_source(image)
        guessed = guess_axes(source)
        self.axes = axes or guessed
        if not (len(self.axes) == len(set(self.axes)) == source.ndim and {"Y", "X"} <= set(self.axes)):
            raise ValueError(f"axes must give each axis of {source.shape} its own letter, with Y and X; got {axes!r}.")
        self.sizes = dict(zip(self.axes, source.shape, strict=True))
        position = channel_axis(self.axes)
        self.channel = "" if position is None else self.axes[position]
        self._levels = source.levels
        self._cached = (source, source.cached(_CACHE_BYTES))

    @property
    def channel_count(self) -> int:
        return self.sizes.get(self.channel, 1)

    @property
    def sliders(self) -> dict[str, int]:
        """The size of each axis along which one plane is chosen."""
        return {axis: size for axis, size in self.sizes.items() if size > 1 and axis not in ("Y", "X", self.channel)}

    def read(self, position: Position, channel: int, grid: Grid) -> Array:
        """One plane at the points of a grid. Values are picked and never mixed, so labels stay labels."""
        level, rows, columns = self._on_level(grid)
        if self._cached[0] is not level:
            self._cached = (level, level.cached(_CACHE_BYTES))
        index = self._index(position, channel, level)
        bands = self._bands(level, rows, columns)
        return np.concatenate([self._picked(self._cached[1], index, band, columns) for band in bands])

    def project(self, position: Position, channel: int, grid: Grid) -> tuple[Array, Array]:
        """The highest value along Z at the points of a grid, and the plane that has it."""
        level, rows, columns = self._on_level(grid)
        index, (depth, step) = self._index(position, channel, level), self._slabs(level)
        highest, planes = [], []
        for band in self._bands(level, rows, columns, step):
            best = self._picked(level, index | {"Z": 0}, band, columns)
            where = np.zeros(best.shape, np.intp)
            for start in range(0, depth, step):
                slab = self._picked(level, index | {"Z": slice(start, start + step)}, band, columns)
                for z, plane in enumerate(slab, start):
                    where[plane > best] = z
                    best = np.fmax(best, plane)
            highest.append(best)
            planes.append(where)
        return np.concatenate(highest), (2 * np.concatenate(planes) + 1) * self.sizes["Z"] // (2 * depth)

    def value(self, position: Position, channel: int) -> Any:
        """One voxel at full resolution."""
        place = self._place(position, channel)
        source = self._cached[1] if self._cached[0] is self.source else self.source
        return source[tuple(place[axis] for axis in self.axes)]

    def work(self, grid: Grid, *, projected: bool = False) -> int:
        """Roughly how many voxels must be decoded to read one plane, or to project all."""
        level, rows, columns = self._on_level(grid)
        if projected and "Z" in self.sliders:
            depth, step = self._slabs(level)
            return self.work(grid) * math.ceil(depth / step)
        if level.chunks is None:
            height = sum(int(band[-1] - band[0]) + 1 for band in self._bands(level, rows, columns))
            return _WORK_PER_PIXEL * height * int(columns[-1] - columns[0] + 1)
        height, width = (level.chunks[self.axes.index(axis)] for axis in "YX")
        count = len(np.unique(rows // height)) * int(columns[-1] // width - columns[0] // width + 1)
        return count * max(math.prod(level.chunks), _WORK_PER_PIXEL * height * width, _LEAST_CHUNK_WORK)

    def piece(self, grid: Grid) -> tuple[int, ...]:
        """The shape of what must be decoded at once to read any of a plane."""
        level = self._on_level(grid)[0]
        return level.shape if isinstance(level, PictureSource) else level.chunks or ()

    def _place(self, position: Position, channel: int) -> dict[str, int]:
        wanted = {**position, self.channel: channel}
        return {axis: min(wanted.get(axis, 0), size - 1) for axis, size in self.sizes.items()}

    def _index(self, position: Position, channel: int, level: Source) -> _Index:
        place = self._place(position, channel)
        return {axis: int(self._scaled(np.array(at), axis, level)) for axis, at in place.items()}

    def _picked(self, level: Source, index: _Index, rows: Array, columns: Array) -> Array:
        """Some rows and columns of a plane, or of a slab of planes."""
        index = index | {"Y": slice(rows[0], rows[-1] + 1), "X": slice(columns[0], columns[-1] + 1)}
        kept = [axis for axis in self.axes if isinstance(index[axis], slice)]
        box = np.moveaxis(level[tuple(index[axis] for axis in self.axes)], [kept.index("Y"), kept.index("X")], [-2, -1])
        return box[..., (rows - rows[0])[:, None], columns - columns[0]]

    def _slabs(self, level: Source) -> tuple[int, int]:
        """The number of planes, and how many of them are decoded together."""
        z = self.axes.index("Z")
        return level.shape[z], level.chunks[z] if level.chunks else 1

    def _on_level(self, grid: Grid) -> tuple[Source, Array, Array]:
        """The coarsest level that still has about one pixel for each of the picture's, and the grid on it."""
        x = self.axes.index("X")
        fitting = [level for level in self._levels if level.shape[x] >= 0.7 * grid.zoom * self.sizes["X"]]
        level = fitting[-1] if fitting else self.source
        return level, self._scaled(grid.rows, "Y", level), self._scaled(grid.columns, "X", level)

    def _scaled(self, indices: Array, axis: str, level: Source) -> Array:
        return (2 * indices + 1) * level.shape[self.axes.index(axis)] // (2 * self.sizes[axis])

    def _bands(self, level: Source, rows: Array, columns: Array, depth: int = 1) -> list[Array]:
        """The rows in groups that are each read as one box of bounded size, sharing no chunk."""
        unit = level.chunks[self.axes.index("Y")] if level.chunks else _ROW_GAP
        is_sparse = rows[-1] - rows[0] > unit * len(rows)
        row = depth * int(columns[-1] - columns[0] + 1)
        height = unit if is_sparse else unit * max(1, _BAND_PIXELS // (unit * row))
        return np.split(rows, np.flatnonzero(np.diff(rows // height)) + 1)
