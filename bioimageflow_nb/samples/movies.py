"""Cells that wander and divide on a stage that drifts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.samples.files import add_image, add_text
from bioimageflow_nb.store.outputs.user_files import local_path

_CHANNELS = ("nuclei", "reporter", "beads")
_SPACING = 24  # Pixels from a nucleus to its neighbours, at which they stop pushing.
_DRIFT = (12, -18)  # Pixels, after 30 frames. Then the stage drifts back.
_CYCLE = (11, 17)  # Frames from birth to division.


class Movie(NamedTuple):
    """A time series with its truth.

    Attributes:
        image: TCYX, with the channels nuclei, reporter and beads. The beads are fixed to the dish.
        truth: TYX. A cell keeps its id until it divides, and its daughters get new ones.
        parents: The mother of each id, which is 0 for the cells of the first frame.
        shifts: For each frame, the pixels along Y and X by which it must move to lie on the first.
    """

    image: NDArray[np.uint16]
    truth: NDArray[np.uint16]
    parents: dict[int, int]
    shifts: NDArray[np.float64]


@dataclass
class _Cell:
    id: int
    parent: int
    place: NDArray[np.float64]
    age: int
    cycle: int
    reporter: float
    gain: float  # Of the reporter in each frame, which daughters inherit.


def movie(frames: int = 30, shape: tuple[int, int] = (288, 288), count: int = 8, *, seed: int = 0) -> Movie:
    """Nuclei that divide about every 14 frames until the dish is full. The stage drifts by some 20 pixels.

    The reporter rises from 200 by 20 a frame in the descendants of every other first cell, and stays in the others.
    A longer movie begins with the frames of a shorter one.

    >>> found = movie(frames=3, count=5)
    >>> found.image.shape, found.parents[5]
    ((3, 3, 288, 288), 0)
    """
    from scipy.ndimage import gaussian_filter

    rng, stage = np.random.default_rng(seed).spawn(2)
    drift = np.sin(np.arange(frames) * np.pi / 60)[:, None] ** 2 * _DRIFT + stage.uniform(-1.5, 1.5, (frames, 2))
    drift -= drift[0]
    # The cells keep to what every frame shows.
    low, high = 14 - np.minimum(_DRIFT, 0), np.subtract(shape, 14) - np.maximum(_DRIFT, 0)
    room = int(np.prod((high - low).clip(0)) / (2 * _SPACING**2))
    if count > room:
        raise ValueError(f"{count} cells do not fit the shape {shape}, which has room for {room}.")
    beads = rng.uniform(0, shape, (shape[0] * shape[1] // 1000, 2))
    image, truth, parents = np.empty((frames, 3, *shape), np.uint16), np.zeros((frames, *shape), np.uint16), {}
    y, x = np.arange(shape[0]), np.arange(shape[1])
    for time, cells in zip(range(frames), _colony(count, room, low, high, rng), strict=False):
        signal = np.zeros((3, *shape))
        for cell in cells:
            parents[cell.id], (down, across) = cell.parent, cell.place + drift[time]
            inside = np.hypot(y[:, None] - down, x - across) <= 6 + 2.5 * min(1, cell.age / cell.cycle)
            truth[time][inside], signal[0][inside], signal[1][inside] = cell.id, 900, cell.reporter
        along_y, along_x = (
            np.exp(-((at[:, None] - axis) ** 2) / 4) for at, axis in zip((beads + drift[time]).T, (y, x), strict=True)
        )
        signal[2] = 1500 * along_y.T @ along_x
        image[time] = rng.poisson(gaussian_filter(signal, (0, 0.8, 0.8)) + 100)
    return Movie(image, truth, parents, -drift)


def write_movie(folder: str | os.PathLike[str], frames: int = 30, *, seed: int = 0) -> Path:
    """Write a `movie` with a file for each time point, as `images/dish_t0.tif` and `truth/dish_t0.tif` and so on.

    `parents.csv` and `shifts.csv` hold the rest of its truth. Files that exist are left alone.

    Returns:
        The folder of the images.
    """
    root, sample = local_path(folder), movie(frames, seed=seed)
    for part, series, names in ("images", sample.image, _CHANNELS), ("truth", sample.truth, None):
        for time, pixels in enumerate(series):
            add_image(root / part / f"dish_t{time}.tif", pixels, channel_names=names)
    tables = {
        "parents.csv": ["track,parent_track", *(f"{cell},{mother}" for cell, mother in sample.parents.items())],
        "shifts.csv": ["time,shift_y,shift_x", *(f"{at},{y:z.3f},{x:z.3f}" for at, (y, x) in enumerate(sample.shifts))],
    }
    for name, lines in tables.items():
        add_text(root / name, "\n".join(lines) + "\n")
    return root / "images"


def _colony(
    count: int, room: int, low: NDArray[np.float64], high: NDArray[np.float64], rng: np.random.Generator
) -> Iterator[list[_Cell]]:
    """The cells of one frame after another."""
    cells = [
        _Cell(
            number, 0, rng.uniform(low, high), int(rng.integers(10)), int(rng.integers(*_CYCLE)), 200, number % 2 * 20
        )
        for number in range(1, count + 1)
    ]
    _push_apart(cells, low, high, rounds=50)
    while True:
        yield cells
        born: list[_Cell] = []
        for cell in cells:
            cell.place, cell.age, cell.reporter = (
                cell.place + rng.normal(0, 1.2, 2),
                cell.age + 1,
                cell.reporter + cell.gain,
            )
            if cell.age >= cell.cycle and len(cells) + len(born) // 2 < room:
                angle = rng.uniform(0, np.pi)
                for side in -8, 8:
                    place, count = cell.place + side * np.array([np.sin(angle), np.cos(angle)]), count + 1
                    born.append(_Cell(count, cell.id, place, 0, int(rng.integers(*_CYCLE)), cell.reporter, cell.gain))
        mothers = {cell.parent for cell in born}
        cells = [cell for cell in cells if cell.id not in mothers] + born
        _push_apart(cells, low, high, rounds=2)


def _push_apart(cells: list[_Cell], low: NDArray[np.float64], high: NDArray[np.float64], rounds: int) -> None:
    places = np.reshape([cell.place for cell in cells], (-1, 2))
    for _ in range(rounds):
        apart = places[:, None] - places
        distances = np.linalg.norm(apart, axis=2, keepdims=True).clip(1e-6)
        places = (places + 0.2 * (apart / distances * (_SPACING - distances).clip(0)).sum(axis=1)).clip(low, high)
    for cell, place in zip(cells, places, strict=True):
        cell.place = place
