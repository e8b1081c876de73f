"""Seeded synthetic nuclei with their true labels, for tutorials and tests that run offline."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.sources import write_tiff

__all__ = ["Sample", "nuclei", "write_nuclei"]

_TRIES_PER_NUCLEUS = 200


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
        paths = [Path(folder, part, f"nuclei_{number}.tif") for part in ("images", "truth")]
        if all(path.exists() for path in paths):
            continue
        sample = nuclei(count=14 + 5 * number % 13, gap=gap, seed=seed * 100_003 + number)
        for path, pixels in zip(paths, (sample.image, sample.truth.astype(np.uint16)), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                write_tiff(path, pixels, axes="YX", pixel_size={"Y": 0.65, "X": 0.65})
    return Path(folder, "images")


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
