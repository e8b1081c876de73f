"""Stitch a mosaic of 30,000² pixels from TIFF tiles, beside a plain copy of those tiles into it. Linux only.

    python benchmarks/mosaic.py [--small]

It needs about 6 GB of temporary disk space. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from meters import in_fresh_process, print_table, timed

TILE, STEP, STAGE_ERROR = 2048, 1864, 15
PERIOD = 2311  # The scene repeats, but never within a search.
MOST_MB, MOST_ERROR = 1000, 0.2


def write_tiles(folder, count):
    """Returns the true positions."""
    from scipy import ndimage

    from bioimageflow_nb.sources import write_tiff

    rng = np.random.default_rng(0)
    scene = ndimage.gaussian_filter(rng.standard_normal((PERIOD, PERIOD), np.float32), 3, mode="wrap")
    scene = np.pad((2000 + 3000 * scene).astype("uint16"), (0, TILE), "wrap")
    noise = rng.integers(0, 100, (2 * TILE, 2 * TILE), "uint16")
    corners = np.array(list(np.ndindex(count, count))) * STEP + rng.integers(0, 2 * STAGE_ERROR, (count**2, 2))
    for number, (y, x) in enumerate(corners % PERIOD):
        top, left = rng.integers(0, TILE, 2)
        pixels = scene[y : y + TILE, x : x + TILE] + noise[top : top + TILE, left : left + TILE]
        write_tiff(folder / f"tile_{number}.tif", pixels, axes="YX", compress=False)
    return corners - corners.min(axis=0)


def stitch(folder, count):
    from bioimageflow_nb import Workflow, open_source
    from bioimageflow_nb import tools as t

    with tempfile.TemporaryDirectory(dir=folder) as store:
        with Workflow(store):
            tiles = t.GroupRows()(t.Files()(path=folder, pattern="*.tif"))
            mosaic = t.StitchTiles()(images=tiles["path"], overlap=1 - STEP / TILE, columns=count)
        table, figures = timed(mosaic.compute)
        row = table.iloc[0]
        return figures | {
            "shape": open_source(row.image).shape,
            "positions": np.c_[row.fitted_y, row.fitted_x].tolist(),
        }


def copy(folder, count):
    """The floor: read each tile, and store it in the same format, with no alignment and no blending."""
    from bioimageflow_nb.sources import create_source, open_source

    def write(target):
        for number, (row, column) in enumerate(np.ndindex(count, count)):
            box = np.s_[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
            target[box] = open_source(folder / f"tile_{number}.tif")[...]

    with tempfile.TemporaryDirectory(dir=folder) as store:
        target = create_source(Path(store) / "copy.ome.zarr", (count * TILE,) * 2, "uint16", axes="YX")
        return timed(lambda: write(target))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="stitch 4 × 4 tiles, and not 16 × 16")
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        work, folder, count = arguments.run
        return print(json.dumps({"stitch": stitch, "copy": copy}[work](Path(folder), int(count))))
    count = 4 if arguments.small else 16
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        truth = write_tiles(Path(scratch), count)
        ours, floor = (in_fresh_process("mosaic.py", "--run", work, scratch, count) for work in ("stitch", "copy"))
    error = np.abs(ours["positions"] - truth).max()
    met = ours["peak"] <= MOST_MB and error <= MOST_ERROR
    figures = f"{ours['cpu']:.1f}", f"{floor['cpu']:.1f}", f"{ours['peak']:.0f}", f"{error:.2f}"
    header = ["Mosaic", "Tiles", "CPU s", "A plain copy", "Peak MB", "Worst position, px", "Met"]
    print_table(header, [("{:,} × {:,}".format(*ours["shape"]), count**2, *figures, "yes" if met else "NO")])
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
