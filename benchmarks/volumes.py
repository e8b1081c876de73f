"""Synthetic nuclei of any size, written a slab at a time, and the meters that the block-wise benchmarks share."""

import itertools
import re
import time
from pathlib import Path

import numpy as np
import tensorstore

CHUNK = 64
SIGMA = 2.0
THRESHOLD = 1000
CELL = 24  # One nucleus lies in each cube of this side, so they straddle the seams between chunks.

_ZSTD = {"name": "zstd", "configuration": {"level": 3}}
_BLOSC = {"name": "blosc", "configuration": {"cname": "zstd", "clevel": 1, "shuffle": "shuffle"}}


def open_array(path):
    return tensorstore.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}).result()


def create_array(path, shape, dtype, codec=_BLOSC):
    metadata = {
        "shape": shape,
        "data_type": np.dtype(dtype).name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [CHUNK] * 3}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, codec],
    }
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, "metadata": metadata}
    return tensorstore.open(spec, create=True, delete_existing=True).result()


def write_volumes(folder, size, names=("image", "mask", "labels", "rival", "heights", "seeds")):
    """Write the named cubes of `size` as `<name>.zarr`, and return how many nuclei they hold."""
    rng = np.random.default_rng(0)
    cells = (size // CELL,) * 3
    centres, radii = rng.integers(10, 14, (3, *cells)), rng.uniform(5, 8, cells)
    arrays = {}
    for z, y in itertools.product(range(0, size, CHUNK), repeat=2):
        roi = np.s_[z : min(z + CHUNK, size), y : min(y + CHUNK, size), 0:size]
        slab = _draw(np.ogrid[roi], centres, radii, rng)
        for name in names:
            values = slab[name]()
            if name not in arrays:
                arrays[name] = create_array(folder / f"{name}.zarr", (size,) * 3, values.dtype, _ZSTD)
            arrays[name][roi] = values
    return radii.size


def _draw(positions, centres, radii, rng):
    cell = tuple(np.minimum(position // CELL, len(radii) - 1) for position in positions)
    offsets = [
        position - CELL * index - centre[cell] for position, index, centre in zip(positions, cell, centres, strict=True)
    ]
    distance = np.sqrt(sum(offset**2 for offset in offsets), dtype=np.float32)
    inside = distance < radii[cell]
    ids = (np.ravel_multi_index(cell, radii.shape) + 1).astype(np.uint32)
    return {
        "image": lambda: (400 + 1600 * inside + rng.integers(0, 200, ids.shape)).astype(np.uint16),
        "mask": lambda: inside.astype(np.uint8),
        "labels": lambda: ids * inside,
        "rival": lambda: ids * (distance < 6.5),
        "heights": lambda: distance + rng.random(ids.shape, np.float32) / 2,
        "seeds": lambda: ids * (distance < 2),
    }


def timed(function):
    """The result of `function`, and the CPU and wall seconds that it took."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = function()
    return result, time.process_time() - cpu, time.perf_counter() - wall


def peak_megabytes():
    """The most memory that this process has held. Unlike getrusage, Linux does not count the parent's in here."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
