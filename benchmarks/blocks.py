"""Block-wise operations beside bioimage-py, dask-image, whole-array SciPy and the floor. `suite.py` runs this.

We run with our defaults. Each peer, and the floor, is tried with several block shapes and readers, and keeps its best.
"""

import json
import shutil
import sys

import numpy as np
from contenders import CONTENDERS
from meters import Result, in_fresh_process, python_with
from volumes import Embryos, Nuclei, open_array

REFERENCE, FLOOR, PEERS = "whole array", "floor", ("bioimage-py", "dask-image")
PEER_PACKAGES = ("bioimage-py==0.2.2", "dask-image", "tensorstore", "zarr")
CHUNKS_PER_BLOCK = ((1, 1, 1), (2, 2, 2), (1, 2, 4), (2, 4, 4))
USUAL_WORK = ("max", "mean_and_std", "gaussian", "label", "measure", "variation_of_information", "pipeline")
DATA = {
    "cube": (Nuclei((256, 256, 256), (64, 64, 64)), USUAL_WORK),
    "slab": (Nuclei((40, 600, 700), (10, 200, 200), "uint8", cell=13), USUAL_WORK),
    "plane": (Nuclei((4096, 4096), (512, 512), "float32", cell=96), USUAL_WORK),
    "embryos": (Embryos((5, 2, 2), (32, 128, 128)), USUAL_WORK),
    "crowd": (Nuclei((252, 252, 234), (64, 64, 64), cell=9), ["matching"]),
    "basins": (Nuclei((128, 128, 128), (64, 64, 64)), ["watershed"]),
}


def close(rtol=1e-6, atol=0.0):
    return lambda answer, reference: np.allclose(answer, reference, rtol, atol)


def same_objects(answer, reference):
    pairs = np.unique(answer.astype(np.int64) << 32 | reference)
    return len(pairs) == len(np.unique(answer)) == len(np.unique(reference))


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
    images.write(folder)
    Nuclei((48,) * len(images.chunks), images.chunks).write(folder / "warm-up")
    for work in works:
        yield from _Contest(data, work, folder, images.threshold, peers).results()
    shutil.rmtree(folder)


class _Contest:
    def __init__(self, data, work, folder, threshold, peers):
        self.data, self.work, self.folder, self.threshold, self.peers = data, work, folder, threshold, peers

    def results(self):
        figures, reference = self._measure(REFERENCE)
        yield Result(self.data, self.work, REFERENCE, **figures)
        if (output := self.folder / "output.zarr").exists():  # For the floor to encode.
            shutil.copytree(output, self.folder / "reference.zarr", dirs_exist_ok=True)
        for name in (name for name, kind in CONTENDERS.items() if name != REFERENCE and hasattr(kind, self.work)):
            settings = self._best_settings(name) if name in (FLOOR, *PEERS) else {}
            figures, answer = self._measure(name, **settings)
            wanted = reference
            if name == "bioimage-py" and self.work in ("label", "pipeline"):
                wanted = self._measure(REFERENCE, runs=1, faces_only=True)[1]
            agrees = name == FLOOR or (answer.shape == wanted.shape and AGREEMENT[self.work](answer, wanted))
            remark = ", ".join(map(str, settings.values()))
            yield Result(self.data, self.work, name, **figures, agrees=bool(agrees), remark=remark)
        shutil.rmtree(self.folder / "reference.zarr", ignore_errors=True)

    def _best_settings(self, contender):
        image = open_array(self.folder / "image.zarr")
        chunks = np.array(image.chunk_layout.read_chunk.shape)
        counts = {
            tuple(np.minimum(each[-len(chunks) :], -(-np.array(image.shape) // chunks))) for each in CHUNKS_PER_BLOCK
        }
        # The blocks of a matching only count overlaps, so the peer is tuned on that, at a twentieth of the cost.
        work = "variation_of_information" if self.work == "matching" else self.work
        return self._ask(contender, work=work, block_shapes=[(chunks * each).tolist() for each in sorted(counts)])

    def _measure(self, contender, runs=9, **settings):
        return self._ask(contender, work=self.work, runs=runs, **settings), np.load(self.folder / "answer.npy")

    def _ask(self, contender, **request):
        request |= {"contender": contender, "folder": str(self.folder), "threshold": self.threshold}
        python = self.peers if contender in PEERS else sys.executable
        return in_fresh_process("contenders.py", json.dumps(request), python=python)
