"""A tissue section that was imaged in overlapping tiles, by a stage that is a little off."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.samples.files import add_image
from bioimageflow_nb.store.outputs.user_files import local_path

_CELL, _TILE, _STEP, _STAGE_ERROR = 24, 256, 216, 6
_PIXEL = 0.5
_STAGE = 12_000, 31_000  # Where the section lies, in µm.


class _Section(NamedTuple):
    """The channels `membrane` and `marker`, without noise, and the true cells."""

    image: NDArray[np.float32]
    truth: NDArray[np.uint32]


def _section(shape: tuple[int, int], rng: np.random.Generator) -> _Section:
    from scipy import ndimage
    from scipy.spatial import KDTree

    grid = np.mgrid[: shape[0] + _CELL : _CELL, : shape[1] + _CELL : _CELL].reshape(2, -1).T
    centres = grid + rng.uniform(-0.3, 0.3, grid.shape) * _CELL
    distances, nearest = KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1), k=2)
    walls = np.exp(-((distances[..., 1] - distances[..., 0]) ** 2) / 12)
    grain = ndimage.gaussian_filter(rng.standard_normal(shape), 2)
    membrane = 600 * walls * (1 + 0.2 * grain / grain.std()).clip(0)
    in_patch = np.linalg.norm(centres / shape - (0.45, 0.6), axis=1) < 0.25
    marker = ((80 + 500 * in_patch) * rng.uniform(0.8, 1.2, len(centres)))[nearest[..., 0]] * (1 - walls)
    return _Section(100 + np.array([membrane, marker], np.float32), nearest[..., 0].astype(np.uint32) + 1)


def write_tiles(folder: str | os.PathLike[str], rows: int = 3, columns: int = 4, *, seed: int = 0) -> Path:
    """Write an epithelium as `tiles/section_r1_c1.tif` and so on, and its true cells as `truth.tif`.

    A tile has 256 × 256 pixels of 0.5 µm, overlaps its neighbours by about 16%, and states a stage position that is off
    by up to 6 pixels. The channel `membrane` outlines the cells, and `marker` is bright in a round patch of them. The
    truth has the shape of a mosaic that is stitched rightly, and 0 where no tile lies. Files that exist are left alone.

    Returns:
        The folder of the tiles.
    """
    tiles, rng = local_path(folder) / "tiles", np.random.default_rng(seed)
    grid = np.array(list(np.ndindex(rows, columns)))
    corners = grid * _STEP + rng.integers(-_STAGE_ERROR, _STAGE_ERROR + 1, grid.shape)
    corners -= corners.min(axis=0)
    image, truth = _section((int(corners[:, 0].max()) + _TILE, int(corners[:, 1].max()) + _TILE), rng)
    covered = np.zeros(truth.shape, bool)
    for (row, column), (y, x) in zip(grid, corners, strict=True):
        covered[y : y + _TILE, x : x + _TILE] = True
        pixels = rng.poisson(image[:, y : y + _TILE, x : x + _TILE]).astype(np.uint16)
        stage = dict(zip("YX", np.multiply((row, column), _STEP * _PIXEL) + _STAGE, strict=True))
        path = tiles / f"section_r{row + 1}_c{column + 1}.tif"
        add_image(path, pixels, pixel_size=_PIXEL, origin=stage, channel_names=("membrane", "marker"))
    add_image(tiles.with_name("truth.tif"), truth * covered, pixel_size=_PIXEL)
    return tiles
