"""What the tiles have in common, and where each is meant to lie."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bioimageflow_nb.authoring import calibration, times_of
from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.sources import ImageInfo, Source

_SAME_PLACE = 0.05  # Of a tile's side.
_EMPTIEST = 1000  # Pixels of a mosaic for each of its tiles' pixels.


@dataclass(frozen=True)
class Tiles:
    """Images of one shape.

    Attributes:
        images: Opens a tile when it is asked for one.
        names: Their files' names.
        stage: The Y and X that each file states, in µm.
        shape: That of each.
        dtype: A type that holds the values of all.
        info: The description of the first, with the pixel size that any of them states.
    """

    images: Sequence[Source]
    names: list[str]
    stage: Array
    shape: Shape
    dtype: np.dtype[Any]
    info: ImageInfo

    @classmethod
    def of(cls, images: Sequence[Source]) -> Self:
        if not images:
            raise ValueError("There are no tiles to stitch.")
        first, dtype, names, stage = images[0], images[0].dtype, [], []
        for image in images:
            names.append(os.path.basename(str(image.storage[0]).rstrip("/")))
            if _kind(image) != _kind(first):
                raise ValueError(
                    f"Tiles must have one shape and the same channels, but {names[0]} has {_kind(first)} and "
                    f"{names[-1]} has {_kind(image)}. Leave out what is no tile of this mosaic."
                )
            first.pixel_size = calibration(first, image) or first.pixel_size
            times_of(first, image)
            dtype = np.promote_types(dtype, image.dtype)
            stage.append([(image.origin or {}).get(axis, 0.0) for axis in "YX"])
        return cls(images, names, np.array(stage), first.shape, dtype, first.info)

    @property
    def plane(self) -> Shape:
        return tuple(self.shape[(self.info.axes or "").index(axis)] for axis in "YX")

    @property
    def pixel(self) -> Array:
        """Its height and width in µm, or NaN."""
        return np.array([(self.info.pixel_size or {}).get(axis, np.nan) for axis in "YX"])

    def mosaic_info(self, positions: Array, *, is_mirrored: bool) -> ImageInfo:
        """The mosaic lies on the stage where its tiles do, on average."""
        is_placed = self.stage.any() and not is_mirrored and np.isfinite(self.pixel).all()
        corner = (self.stage - positions * self.pixel).mean(axis=0) if is_placed else np.zeros(2)
        return replace(self.info, origin=(self.info.origin or {}) | dict(zip("YX", corner.tolist(), strict=True)))


def _kind(image: Source) -> str:
    return f"{image.shape} ({', '.join([image.axes or '', *(image.channel_names or ())])})"


def nominal_positions(
    tiles: Tiles,
    y: Sequence[float] | None,
    x: Sequence[float] | None,
    overlap: float | None,
    columns: int | None,
    snake: bool,
    reverse: str,
) -> Array:
    """The Y and X of each tile's first pixel."""
    count = len(tiles.names)
    if columns is not None and (overlap is None or y is not None or x is not None):
        raise ValueError("columns lays the tiles out in the order of the list. It needs overlap, and no y or x.")
    if snake and columns is None:
        raise ValueError("snake needs the number of tiles in a row. Pass columns=.")
    if y is not None or x is not None:
        if y is None or x is None or not len(y) == len(x) == count or not np.isfinite([y, x]).all():
            raise ValueError(f"y and x must both have a number for each of the {count} tiles; got {y} and {x}.")
        positions = np.array([y, x], float).T
    elif columns is not None:
        if count % columns:
            raise ValueError(
                f"{count} tiles do not fill rows of {columns}, and a missing one would misplace all after it. Check "
                "columns, or give each tile's row and column as y= and x=."
            )
        rows, along = np.divmod(np.arange(count), columns)
        positions = np.stack([rows, np.where(snake & (rows % 2 == 1), columns - 1 - along, along)], axis=1)
    elif overlap is not None:
        raise ValueError("A grid needs each tile's row and column as y= and x=, or the tiles in a row as columns=.")
    elif count == 1:
        positions = np.zeros((1, 2))
    elif tiles.stage.any() and np.isfinite(tiles.pixel).all():
        positions = tiles.stage / tiles.pixel
    else:
        raise ValueError(
            f"{tiles.names[0]} and the other tiles state no stage position in µm. Give their positions in pixels as "
            "y= and x=, or a grid, as in overlap=0.1, columns=5."
        )
    steps = 1 if overlap is None else np.multiply(tiles.plane, 1 - overlap)
    positions = positions * steps * [-1.0 if axis in reverse else 1.0 for axis in "YX"]
    _check_spread(tiles, positions)
    return positions


def _check_spread(tiles: Tiles, positions: Array) -> None:
    from scipy.spatial import KDTree

    in_tiles = positions / tiles.plane
    distances, nearest = KDTree(in_tiles).query(in_tiles, k=2, p=np.inf)
    for number in np.flatnonzero(distances[:, 1] < _SAME_PLACE)[:1]:
        first, second = (tiles.names[each] for each in sorted(nearest[number]))
        raise ValueError(
            f"{first} and {second} lie at nearly the same place. If y and x count rows and columns, pass overlap= "
            "too. If the files are channels, planes or time points of one tile, join them with StackImages first. "
            "If they belong to different mosaics, group them apart with GroupRows(by=...)."
        )
    if np.prod(np.ptp(in_tiles, axis=0) + 1) > _EMPTIEST * len(positions):
        height, width = np.ptp(positions, axis=0) + tiles.plane
        raise ValueError(
            f"The mosaic would have {height:,.0f} × {width:,.0f} pixels, nearly all empty. With overlap=, y and x "
            "count rows and columns, and without it pixels. If the tiles show several samples, group them apart."
        )
