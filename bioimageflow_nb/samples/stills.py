"""Nuclei and cells at one time point: single images, a volume, and plates."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.samples.files import add_image, add_text
from bioimageflow_nb.sources import create_source
from bioimageflow_nb.store.outputs.user_files import local_path

_TRIES_PER_NUCLEUS = 200
_TILE = (40, 320, 320)  # No power of two, so that nuclei lie across the seams of a reader's blocks.
_NUCLEI_PER_TILE = 40
_PLATE_DRUGS = {"A": "active", "B": "active", "C": "inert", "D": "inert"}
_PLATE_DOSES = {1: 0, 2: 1, 3: 3, 4: 10, 5: 30}
_HALF_EFFECT_DOSE = 3
_SCREEN_DRUGS = {"B": "weak", "C": "inert", "D": "strong", "E": "weak", "F": "inert", "G": "strong"}
_SCREEN_DOSES = dict(enumerate((0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30), 3))
_SCREEN_CONTROLS = {2: "DMSO", 11: "positive"}
_SCREEN_EC50 = {"strong": 0.2, "weak": 1.5}
_BLURRED_WELL = "D05"
_SITE = (192, 192)


class Sample(NamedTuple):
    image: NDArray[np.uint16]
    truth: NDArray[np.uint32]


def nuclei(
    shape: tuple[int, ...] = (256, 256), count: int = 20, *, radius: float = 10, gap: float = 6, seed: int = 0
) -> Sample:
    """Bright, noisy ellipses (or ellipsoids) on a dark background.

    Args:
        shape: Of a 2D or 3D image.
        count: How many nuclei.
        radius: Their mean radius in pixels.
        gap: The least distance between two nuclei. Below zero, some touch.
        seed: The same seed gives the same pixels.

    >>> int(nuclei(count=12).truth.max())
    12
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    truth, signal = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
    for label, (centre, radii) in enumerate(_place(shape, count, radius, gap, rng), 1):
        box = tuple(slice(int(c - r), int(c + r) + 2) for c, r in zip(centre, radii, strict=True))
        distance = sum(((axis - c) / r) ** 2 for axis, c, r in zip(np.ogrid[box], centre, radii, strict=True))
        inside = (distance <= 1) & (truth[box] == 0)
        truth[box][inside] = label
        signal[box][inside] = (rng.uniform(700, 1100) * (1 - 0.25 * np.asarray(distance)))[inside]
    image = gaussian_filter(signal, 1.0) + 200 + 60 * rng.standard_normal(shape, np.float32)
    return Sample(image.clip(0).astype(np.uint16), truth)


def write_nuclei(folder: str | os.PathLike[str], images: int = 8, *, gap: float = 6, seed: int = 0) -> Path:
    """Write `images/nuclei_<n>.tif` and `truth/nuclei_<n>.tif`, and return the folder of the images.

    Files that exist are left alone, so asking for more images adds to a folder.
    """
    for number in range(1, images + 1):
        paths = [local_path(folder) / part / f"nuclei_{number}.tif" for part in ("images", "truth")]
        if all(path.exists() for path in paths):
            continue
        sample = nuclei(count=14 + 5 * number % 13, gap=gap, seed=seed * 100_003 + number)
        for path, pixels in zip(paths, (sample.image, sample.truth.astype(np.uint16)), strict=True):
            add_image(path, pixels)
    return local_path(folder) / "images"


def write_volume(path: str | os.PathLike[str], shape: tuple[int, int, int] = (40, 960, 960), *, seed: int = 0) -> Path:
    """Write a new OME-Zarr of nuclei that do not touch, one tile at a time, and return its path.

    Memory does not grow with `shape`. Each whole tile of 40 × 320 × 320 voxels holds 40 nuclei.
    """
    volume = create_source(local_path(path), shape, "uint16", axes="ZYX", pixel_size=dict.fromkeys("ZYX", 0.65))
    corners = itertools.product(*(range(0, size, step) for size, step in zip(shape, _TILE, strict=True)))
    for number, corner in enumerate(corners):
        tile = nuclei(_TILE, _NUCLEI_PER_TILE, seed=seed * 100_003 + number).image
        tile = tile[tuple(slice(size - start) for size, start in zip(shape, corner, strict=True))]
        volume[tuple(slice(start, start + size) for start, size in zip(corner, tile.shape, strict=True))] = tile
    return local_path(path)


def write_plate(folder: str | os.PathLike[str], *, seed: int = 0) -> Path:
    """Write a dose response in 20 wells as `images/screen_A01_w1.tif` and so on, and its `plate_map.csv`.

    `w1` shows the nuclei and `w2` a marker in them. At full effect, the drug `active` halves the nuclei and raises the
    marker from 200 to 800 above the background. It has half that effect at a dose of 3, and `inert` has none.
    Files that exist are left alone.

    Returns:
        The folder of the images.
    """
    images = local_path(folder) / "images"
    rng = np.random.default_rng(seed)
    for (row, drug), (column, dose) in itertools.product(_PLATE_DRUGS.items(), _PLATE_DOSES.items()):
        effect = dose / (dose + _HALF_EFFECT_DOSE) if drug == "active" else 0
        count = round(24 - 12 * effect + rng.uniform(-2, 2))
        dna, truth = nuclei(count=count, seed=int(rng.integers(2**32)))
        levels = np.append(0, rng.normal(200 + 600 * effect, 40, count))
        marker = (levels[truth] + rng.normal(200, 30, truth.shape)).clip(0).astype(np.uint16)
        for channel, pixels in {"w1": dna, "w2": marker}.items():
            add_image(images / f"screen_{row}{column:02}_{channel}.tif", pixels)
    drugs = _grid("drug", {row: [drug] * len(_PLATE_DOSES) for row, drug in _PLATE_DRUGS.items()})
    doses = _grid("dose", {row: list(map(str, _PLATE_DOSES.values())) for row in _PLATE_DRUGS})
    add_text(images.with_name("plate_map.csv"), f"{drugs}\n{doses}")
    return images


def write_screen(folder: str | os.PathLike[str], *, seed: int = 0) -> Path:
    """Write 60 wells of whole cells as `images/P1_B02_w1.tif` and so on, and their `plate_map.csv`.

    `w1` shows the nuclei and `w2` a reporter that fills the cells. The drugs `strong` and `weak` treble the reporter,
    with an EC50 of 0.2 and 1.5, and `inert` does nothing. The controls are `DMSO` and `positive`. Each image is half as
    bright in its corners as in its middle, and the well D05 is out of focus. Files that exist are left alone.

    Returns:
        The folder of the images.
    """
    images = local_path(folder) / "images"
    lines = ["well,drug,dose"]
    for number, (row, column) in enumerate(itertools.product(_SCREEN_DRUGS, sorted(_SCREEN_DOSES | _SCREEN_CONTROLS))):
        well, dose = f"{row}{column:02}", _SCREEN_DOSES.get(column, 0)
        drug = _SCREEN_CONTROLS.get(column, _SCREEN_DRUGS[row])
        effect = dose / (dose + _SCREEN_EC50[drug]) if drug in _SCREEN_EC50 else float(drug == "positive")
        site = _site(400 + 800 * effect, 4 if well == _BLURRED_WELL else 0.7, np.random.default_rng([seed, number]))
        for channel, pixels in zip(("w1", "w2"), site, strict=True):
            add_image(images / f"P1_{well}_{channel}.tif", pixels)
        lines.append(f"{well},{drug},{dose}")
    add_text(images.with_name("plate_map.csv"), "\n".join(lines) + "\n")
    return images


def _site(reporter: float, blur: float, rng: np.random.Generator) -> list[NDArray[np.uint16]]:
    """The nuclei and the reporter of cells that may touch, under uneven light."""
    from scipy.ndimage import gaussian_filter

    y, x = np.ogrid[: _SITE[0], : _SITE[1]]
    cells = _place(_SITE, int(rng.integers(18, 25)), 13, -6, rng)
    distances = np.array([((y - at[0]) / radii[0]) ** 2 + ((x - at[1]) / radii[1]) ** 2 for at, radii in cells])
    owners, distance = distances.argmin(axis=0), distances.min(axis=0)
    light = 1 - (y / _SITE[0] - 0.5) ** 2 - (x / _SITE[1] - 0.5) ** 2
    channels = []
    for level, extent in (1500, 0.2), (reporter, 1):
        signal = (level * rng.normal(1, 0.05, len(cells)))[owners] * (distance <= extent) * (1 - 0.3 * distance)
        channels.append(rng.poisson((gaussian_filter(signal, blur) + 100) * light).astype(np.uint16))
    return channels


def _grid(name: str, rows: dict[str, list[str]]) -> str:
    lines = {name: list(map(str, _PLATE_DOSES))} | rows
    return "".join(",".join([heading, *cells]) + "\n" for heading, cells in lines.items())


def _place(
    shape: tuple[int, ...], count: int, radius: float, gap: float, rng: np.random.Generator
) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    centres, radii = np.empty((count, len(shape))), rng.uniform(0.8, 1.2, (count, len(shape))) * radius
    reach = radii.max(axis=1)
    for number in range(count):
        low, high = radii[number] + 1, np.subtract(shape, radii[number] + 2)
        for _ in range(_TRIES_PER_NUCLEUS if (low <= high).all() else 0):
            centres[number] = rng.uniform(low, high)
            distances = np.linalg.norm(centres[:number] - centres[number], axis=1)
            if (distances >= reach[:number] + reach[number] + gap).all():
                break
        else:
            raise ValueError(
                f"{count} nuclei of radius {radius} do not fit the shape {shape}. Ask for fewer or smaller."
            )
    return list(zip(centres, radii, strict=True))
