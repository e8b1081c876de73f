"""Block-wise operations beside bioimage-py, dask-image, whole-array SciPy and the floor. `suite.py` runs this.

We run with our defaults. Each peer, and the floor, is tried with several block shapes and readers, and keeps its best.
"""

import contextlib
import itertools
import json
import shutil
import sys

import numpy as np
from contenders import CONTENDERS
from meters import OURS, Process, Result, in_turns, python_with
from targets import TARGETS
from volumes import NAMES, Embryos, Nuclei, open_array

REFERENCE, FLOOR, PEERS = "whole array", "floor", ("bioimage-py", "dask-image")
PEER_PACKAGES = ("bioimage-py==0.2.2", "dask-image", "tensorstore", "zarr")
CHUNKS_PER_BLOCK = ((1, 1, 1), (2, 2, 2), (1, 2, 4), (2, 4, 4))
USUAL_WORK = ("max", "mean_and_std", "gaussian", "label", "measure", "variation_of_information", "pipeline")
DATA = {
    "cube": (Nuclei((256, 256, 256), (64, 64, 64)), USUAL_WORK),
    "slab": (Nuclei((40, 500, 600), (10, 200, 200), "uint8", cell=13), USUAL_WORK),
    "plane": (Nuclei((3072, 4096), (512, 512), "float32", cell=96), USUAL_WORK),
    "embryos": (Embryos((4, 2, 2), (32, 128, 128)), USUAL_WORK),
    "crowd": (Nuclei((252, 252, 234), (64, 64, 64), cell=9), ["matching"]),
    "basins": (Nuclei((128, 128, 128), (64, 64, 64)), ["watershed"]),
}


def close(rtol=1e-6, atol=0.0):
    return lambda answer, reference: np.allclose(answer, reference, rtol, atol)


def same_objects(answer, reference):
    voxels = (answer.astype(np.int64) << 32 | reference).ravel()
    pairs = np.unique(voxels[np.diff(voxels, prepend=-1) != 0])
    return len(pairs) == len(np.unique(pairs >> 32)) == len(np.unique(pairs % 2**32))


AGREEMENT = {
    "max": close(0),
    "mean_and_std": close(1e-5),  # NumPy sums float32 in float32.
    "gaussian": lambda answer, reference: np.abs(answer - reference).max() <= 1e-5 * np.ptp(reference),
    "label": same_objects,
    "watershed": lambda answer, reference: np.mean(answer == reference) > 0.95,  # Each breaks ties in its own way.
    "measure": close(),
    "variation_of_information": close(),
    "matching": close(),
    "pipeline": close(1e-3, 2),  # Rounding may put a voxel on the other side of the threshold.
}


def compare(data, only, scratch, environments):
    """A result for each contender at each piece of work on one kind of data."""
    images, works = DATA[data]
    if not (works := [work for work in works if not only or work in only]):
        return
    folder, peers = scratch / data, python_with(PEER_PACKAGES, environments / "blocks")
    images.write(folder, NAMES if "watershed" in works else NAMES[:4])
    Nuclei((48,) * len(images.chunks), images.chunks).write(folder / "warm-up")
    for work in works:
        yield from _Contest(data, work, folder, images.threshold, peers).results()
    shutil.rmtree(folder)


class _Contest:
    def __init__(self, data, work, folder, threshold, peers):
        self.data, self.work, self.folder, self.threshold, self.peers = data, work, folder, threshold, peers

    def results(self):
        with contextlib.ExitStack() as self._processes:
            reference, wanted = self._start(REFERENCE)
            if (output := self.folder / "output.zarr").exists():  # For the floor to encode.
                output.rename(self.folder / "reference.zarr")
            turns, agrees = {REFERENCE: reference}, {REFERENCE: True}
            for name in self._contenders():
                turns[name], answer = self._start(name, block_shapes=self._block_shapes() if name != OURS else None)
                agrees[name] = name == FLOOR or self._agrees(name, answer, wanted)
            for name, figures in in_turns(turns, rounds=9, seconds=4).items():
                yield Result(self.data, self.work, name, **figures, agrees=agrees[name])
        for name in ("reference", "output"):
            shutil.rmtree(self.folder / f"{name}.zarr", ignore_errors=True)

    def _agrees(self, name, answer, wanted):
        if name == "bioimage-py" and self.data == "embryos" and self.work in ("label", "pipeline"):
            wanted = self._start(REFERENCE, faces_only=True)[1]  # Some voxels touch only by a corner.
        return bool(answer.shape == wanted.shape and AGREEMENT[self.work](answer, wanted))

    def _contenders(self):
        """Every peer that can do the work runs on the cube. Elsewhere only those with a target do."""
        peers = [name for name in PEERS if self.data == "cube" or name in TARGETS[self.work]]
        return [name for name in (FLOOR, OURS, *peers) if hasattr(CONTENDERS[name], self.work)]

    def _block_shapes(self):
        image = open_array(self.folder / "image.zarr")
        chunks = np.array(image.chunk_layout.read_chunk.shape)
        covering = -(-np.array(image.shape) // chunks)
        counts = {tuple(np.minimum(each[-len(chunks) :], covering)) for each in CHUNKS_PER_BLOCK}
        return [(chunks * each).tolist() for each in sorted(counts)]

    def _start(self, contender, **request):
        """A function that gives the figures of one run after another, and the answer of the first."""
        request |= {"contender": contender, "work": self.work, "folder": str(self.folder), "threshold": self.threshold}
        process = Process(
            "contenders.py", json.dumps(request), python=self.peers if contender in PEERS else sys.executable
        )
        self._processes.callback(process.close)
        runs = itertools.chain([process.ask()], iter(process.ask, None))
        return runs.__next__, np.load(self.folder / "answer.npy")
