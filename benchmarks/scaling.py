"""Show that costs grow in step with the work, that two workers overlap, and that threads do not crowd the cores.

    python benchmarks/scaling.py

Linux only. It takes about three minutes.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from contenders import Ours
from meters import in_turns, print_table, timed
from volumes import Nuclei, open_array
from workflow import run_case

from bioimageflow_nb import blocks, create_source

# Two images at a time, each in blocks, each block in tensorstore and in a function that calls BLAS.
NESTED_POOLS = """
import sys
from bioimageflow_nb import Image, Workflow, tool
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold
import numpy as np

@tool(halo=0)
def multiply(image: Image) -> Image:
    return image @ np.eye(image.shape[-1], dtype=image.dtype)

with Workflow(sys.argv[1] + "/store", max_workers=2) as wf:
    smooth = GaussianSmooth()(image=Files()(path=sys.argv[1], pattern="*/image.zarr")["path"], sigma=2.0)
    mask = Threshold()(image=multiply(image=smooth["image"])["image"], value=1000)
    cells = MeasureObjects()(labels=LabelObjects()(mask=mask["mask"])["labels"])
assert len(wf.compute(cells)) == int(sys.argv[2])
"""


def cpu(work):
    return timed(work, runs=3, seconds=2)[1]["cpu"]


def medians(*works):
    """The figures of each piece of work. They take turns."""
    turns = {work: lambda work=work: timed(work)[1] for work in works}
    return in_turns(turns, rounds=7, seconds=6).values()


def cost_per_unit(scratch):
    rows = [run_case("rows", count, scratch)["cold"]["cpu"] / (3 * count) for count in (10**4, 10**5)]
    yield "Row of a node, µs", "10,000 rows", *(f"{1e6 * each:.0f}" for each in rows)

    def per_block(count):
        empty = create_source(scratch / f"{count}.zarr", (count, 8, 8), "uint8", (1, 8, 8))
        return cpu(lambda: blocks.stats.max(empty, block_shape=(1, 8, 8))) / count

    yield "Block, µs", "10,000 blocks", *(f"{1e6 * per_block(count):.0f}" for count in (10**4, 10**5))

    def per_voxel(side):
        nuclei = Nuclei((side, 256, 256), (64, 64, 64))
        nuclei.write(folder := scratch / f"{side}", ["image"])
        return cpu(Ours(folder, nuclei.threshold).pipeline) / (side * 256**2)

    yield "Voxel of the pipeline, ns", "8 million voxels", *(f"{1e9 * per_voxel(side):.0f}" for side in (128, 1280))

    operations = {
        "label": blocks.segmentation.label,
        "measure": blocks.morphology.measure,
        "matching": lambda labels: blocks.evaluation.matching(labels, labels),
    }
    for name, operation in operations.items():
        small, large = medians(*(partial(operation, squares(count)) for count in (10**5, 10**6)))
        costs = small["cpu"] / 10**5, large["cpu"] / 10**6
        yield f"Object in {name}, µs", "100,000 objects", *(f"{1e6 * each:.1f}" for each in costs)


def squares(count):
    """A label image with `count` squares of 8 × 8 pixels."""
    ids = np.arange(1, count + 1, dtype=np.uint32).reshape(-1, 200)
    return np.kron(ids, np.pad(np.ones((8, 8), np.uint32), 1))


class InMemory(Ours):
    """With no decoding, which has threads of its own, only our workers can overlap."""

    def read(self, name):
        return self.arrays[name]

    def create(self, dtype):
        return np.empty(self.arrays["image"].shape, dtype)


def longest_stall(work):
    """The longest time for which `work` keeps another thread from running Python."""
    worker, gaps = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        start = time.perf_counter()
        time.sleep(0.001)
        gaps.append(time.perf_counter() - start)
    return max(gaps)


def sort_rows(image, workers):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(lambda part: np.sort(part.astype("float32")).size, np.array_split(image, 8)))


def overlap(scratch):
    nuclei, names = Nuclei((256, 256, 256), (64, 64, 64)), ("image", "mask", "labels", "rival")
    nuclei.write(folder := scratch / "overlap", names)
    InMemory.arrays = {name: open_array(folder / f"{name}.zarr").read().result() for name in names}
    alone, paired = medians(*(partial(sort_rows, InMemory.arrays["image"], workers) for workers in (1, 2)))
    yield "NumPy's sort, for comparison", f"{alone['wall'] / paired['wall']:.1f}×", "", ""
    for work in ("mean_and_std", "gaussian", "label", "measure", "variation_of_information", "pipeline"):
        alone, paired = (getattr(InMemory(folder, nuclei.threshold, workers), work) for workers in (1, 2))
        stored = getattr(Ours(folder, nuclei.threshold), work)
        one, two, on_disk = medians(alone, paired, stored)
        busy, stall = on_disk["cpu"] / on_disk["wall"], 1000 * longest_stall(stored)
        yield work, f"{one['wall'] / two['wall']:.1f}×", f"{busy:.1f}", f"{stall:.0f}"


def runnable_threads(scratch):
    """How many threads of a workflow's process want a core, every 5 ms."""
    nuclei, folder, counts = Nuclei((640, 256, 256), (64, 64, 64)), scratch / "nested", []
    for name in "ab":
        nuclei.write(folder / name, ["image"])
    (script := scratch / "nested.py").write_text(NESTED_POOLS)
    with subprocess.Popen([sys.executable, script, folder, str(2 * nuclei.count)]) as process:
        while process.poll() is None:
            try:
                states = [
                    path.read_text().rpartition(")")[2][1] for path in Path(f"/proc/{process.pid}/task").glob("*/stat")
                ]
                counts.append(states.count("R"))
            except OSError:  # A thread has just ended.
                continue
            time.sleep(0.005)
    assert process.returncode == 0
    yield len(os.sched_getaffinity(0)), f"{statistics.mean(counts):.1f}", max(counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        print_table(["CPU time per", "Size", "At that size", "At ten times it"], cost_per_unit(Path(name)))
        header = ["Work", "Speed-up with two workers, in memory", "Cores busy, from zarr", "Longest stall, ms"]
        print_table(header, overlap(Path(name)))
        print_table(["Cores", "Threads that want one, mean", "At most"], runnable_threads(Path(name)))
