"""The tool that makes one image of many tiles."""

from typing import Annotated, Literal, NamedTuple

from bioimageflow_nb.authoring import ImageSource, Length, MaskSource
from bioimageflow_nb.core import Category, GUIMeta, ImageSpec, Range, Semantic, Template
from bioimageflow_nb.tools.fields import PIN, built_in

_Tile = Annotated[ImageSource, ImageSpec({Semantic.INTENSITY})]
_USUAL_REACH = 0.1  # Of a tile's longer side.


class Stitched(NamedTuple):
    image: Annotated[ImageSource, Template("{row_index}_mosaic.tif")]
    covered: Annotated[MaskSource, Template("{row_index}_covered.tif")]
    fitted_y: list[float]
    fitted_x: list[float]
    confidence: list[float]
    doubtful: list[str]


@built_in(Category.CONVERSION, per="series")
def StitchTiles(
    images: Annotated[list[_Tile], GUIMeta("Tiles", connectable=PIN)],
    y: Annotated[list[float] | None, GUIMeta("Y", "Of each tile in pixels, or with overlap its row.", PIN)] = None,
    x: Annotated[list[float] | None, GUIMeta("X", "Of each tile in pixels, or with overlap its column.", PIN)] = None,
    overlap: Annotated[
        float | None,
        Range(0, 0.9),
        GUIMeta("Overlap", "The share that neighbours in a grid have in common.", step=0.01),
    ] = None,
    columns: Annotated[int | None, Range(1), GUIMeta("Columns", "For a grid that the list fills row by row.")] = None,
    snake: Annotated[bool, GUIMeta("Snake", "Every second row of that grid runs backwards.")] = False,
    reverse: Annotated[
        Literal["Y", "X", "YX"] | None, GUIMeta("Reverse", "Where the positions run against the image's axes.")
    ] = None,
    max_shift: Annotated[
        Length | None, Range(0), GUIMeta("Largest shift", "Between neighbours, in pixels or as 20 µm.", max=200, step=1)
    ] = None,
    channel: Annotated[int | str | None, GUIMeta("Channel", "The one to align by. All are stitched.")] = None,
) -> Stitched:
    """Align tiles on their overlaps, and blend them into one image.

    They start from the stage positions in their files, from `y` and `x` in pixels, or from a grid with an `overlap`.
    Neighbours may be off by `max_shift`, by default a tenth of a tile. With 0 the positions are taken as they are.
    A tile that cannot be aligned with the rest keeps its nominal place, and is named in `doubtful`.

    Neighbours are compared by phase correlation, a stack by its brightest value along Z and a series by its first time
    point. A match with a confidence under 0.3 is dropped. All positions are then fitted at once by least squares,
    without the matches that the others contradict by more than 2 pixels. Tiles that match each other but not the
    largest group are aligned among themselves, and are doubtful too. A tile is laid down at the nearest whole pixel, so
    its values are never interpolated, and `fitted_y` and `fitted_x` say where.
    """
    import numpy as np

    from bioimageflow_nb.authoring import warn
    from bioimageflow_nb.tools.mosaics import blending, layout
    from bioimageflow_nb.tools.mosaics.fitting import fit_positions
    from bioimageflow_nb.tools.mosaics.matching import match_neighbours

    tiles = layout.Tiles.of(images)
    nominal = layout.nominal_positions(tiles, y, x, overlap, columns, snake, reverse or "")
    reach = _USUAL_REACH * max(tiles.plane) if max_shift is None else max_shift
    positions, confidence, doubtful = nominal, np.zeros(len(images)), []
    if reach:
        positions, confidence, is_doubtful = fit_positions(nominal, match_neighbours(tiles, nominal, reach, channel))
        doubtful = [tiles.names[number] for number in np.flatnonzero(is_doubtful)]
    if doubtful:
        warn(
            f"{len(doubtful)} of {len(images)} tiles could not be aligned with the rest, such as {doubtful[0]}. "
            "The column 'doubtful' names them. Unless they are empty, check their order, overlap and max_shift."
        )
    positions = positions - positions.min(axis=0)
    info = tiles.mosaic_info(positions, is_mirrored=bool(reverse))
    mosaic = blending.Mosaic(images, np.rint(positions).astype(int), tiles.shape, tiles.dtype, info)
    fitted_y, fitted_x = positions.round(2).T.tolist()
    return Stitched(mosaic, blending.Coverage(mosaic), fitted_y, fitted_x, confidence.round(2).tolist(), doubtful)
