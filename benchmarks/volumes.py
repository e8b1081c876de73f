"""The images of the block-wise benchmarks: synthetic nuclei of any size, and a real embryo repeated."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorstore

SIGMA = 2.0
EMBRYO = Path(__file__).resolve().parents[2] / "shared" / "data" / "omezarr_v05_sharded"
NAMES = ("image", "mask", "labels", "rival", "heights", "seeds")

_ZSTD = {"name": "zstd", "configuration": {"level": 3}}
_BLOSC = {"name": "blosc", "configuration": {"cname": "zstd", "clevel": 1, "shuffle": "shuffle"}}


def open_array(path):
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    return tensorstore.open(spec, context=tensorstore.Context({"file_io_sync": False})).result()


def create_array(path, shape, chunks, dtype, codec=_BLOSC):
    metadata = {
        "shape": shape,
        "data_type": np.dtype(dtype).name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, codec],
    }
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, "metadata": metadata}
    tensorstore.open(spec, create=True, delete_existing=True).result()
    return open_array(path)


def regions(shape, sides):
    axes = zip(shape, sides, strict=True)
    spans = [[slice(at, min(at + side, size)) for at in range(0, size, side)] for size, side in axes]
    return itertools.product(*spans)


@dataclass(frozen=True)
class Nuclei:
    """One round nucleus in each cube of side `cell`, so that they straddle the seams between chunks."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str = "uint16"
    cell: int = 24

    @property
    def cells(self):
        return tuple(size // self.cell for size in self.shape)

    @property
    def count(self):
        return math.prod(self.cells)

    @property
    def threshold(self):
        return 100 if self.dtype == "uint8" else 1000

    def write(self, folder, names=NAMES):
        """Write each named image as `<name>.zarr`, a row of chunks at a time."""
        rng, arrays = np.random.default_rng(0), {}
        centres, radii = rng.uniform(10, 13, (len(self.shape), *self.cells)), rng.uniform(5, 8, self.cells)
        for roi in regions(self.shape, (*self.chunks[:-1], self.shape[-1])):
            images = self._draw(np.ogrid[roi], centres, radii, rng)
            for name in names:
                values = images[name]()
                if name not in arrays:
                    arrays[name] = create_array(folder / f"{name}.zarr", self.shape, self.chunks, values.dtype, _ZSTD)
                arrays[name][roi] = values

    def _draw(self, positions, centres, radii, rng):
        """Lengths are in 24ths of a cell."""
        cell = tuple(np.minimum(at // self.cell, count - 1) for at, count in zip(positions, self.cells, strict=True))
        offsets = (
            24 * (positions[axis] / self.cell - cell[axis]) - centre[cell] for axis, centre in enumerate(centres)
        )
        distance = np.sqrt(sum(offset**2 for offset in offsets), dtype=np.float32)
        inside = distance < radii[cell]
        ids = (np.ravel_multi_index(cell, radii.shape) + 1).astype(np.uint32)
        return {
            "image": lambda: (self.threshold * (0.4 + 1.6 * inside + rng.random(ids.shape) / 5)).astype(self.dtype),
            "mask": lambda: inside.astype(np.uint8),
            "labels": lambda: ids * inside,
            "rival": lambda: ids * (distance < 6.5),
            "heights": lambda: distance + rng.random(ids.shape, np.float32) / 2,
            "seeds": lambda: ids * (distance < 2),
        }


@dataclass(frozen=True)
class Embryos:
    """The 16-cell embryo of the public test data, `tiles` times along each axis."""

    tiles: tuple[int, ...]
    chunks: tuple[int, ...]
    threshold = 200

    def write(self, folder, names):
        (root,) = EMBRYO.glob("*.zarr")
        (truth,) = root.glob("labels/*/0")
        image, labels = (open_array(path).read().result().squeeze() for path in (root / "0", truth))
        offsets = np.kron(np.arange(math.prod(self.tiles)).reshape(self.tiles), np.ones(labels.shape, int))
        labels = np.tile(labels, self.tiles)
        labels = np.where(labels, labels + offsets * labels.max(), 0).astype(np.uint32)
        images = {
            "image": np.tile(image, self.tiles),
            "mask": (labels > 0).astype(np.uint8),
            "labels": labels,
            "rival": np.roll(labels, 2, axis=-1),
        }
        for name in names:
            array = create_array(folder / f"{name}.zarr", labels.shape, self.chunks, images[name].dtype, _ZSTD)
            array[...] = images[name]
