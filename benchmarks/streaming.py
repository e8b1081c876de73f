"""How a plate streams through the main job: its first result, its waits in a queue, and the size of its store.

    python benchmarks/streaming.py [IMAGES]

Each figure stands beside that of one node at a time with every file kept. Without Slurm, the queue is left out.
The exit status is 1 if a target is missed or a table differs.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from main_job import write_images
from meters import print_table, timed

from bioimageflow_nb import SlurmConfig, Workflow
from bioimageflow_nb.tools import Files, GaussianSmooth, MeasureObjects, SplitTouching, Threshold

FULL_SIZE, QUEUED_IMAGES = 1000, 8
FIRST_SHARE, STORE_RATIO = 0.02, 0.3


def main_job(images, store, is_temporary=False, **settings):
    with Workflow(store, **settings):
        raw = Files()(path=images, pattern="*.tif")
        smooth = GaussianSmooth()(image=raw["path"], sigma=2.0).temporary(is_temporary)
        nuclei = SplitTouching()(mask=Threshold()(image=smooth["image"], method="otsu")["mask"])
        return MeasureObjects()(labels=nuclei["labels"], image=raw["path"], name="cells")


def bytes_in(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def run_here(images, store, **settings):
    """The table, the CPU seconds, the share of them before the first measured row, and the store against the inputs."""
    first = []

    def note_first(event):
        if not first and (event.node_name, event.status) == ("cells", "row_complete"):
            first.append(time.process_time())

    cells, start = main_job(images, store, on_progress=note_first, **settings), time.process_time()
    table, figures = timed(cells.compute)
    ratio = bytes_in(store) / bytes_in(images)
    shutil.rmtree(store)
    return table, figures["cpu"], (first[0] - start) / figures["cpu"], ratio


def run_on_slurm(images, store, **settings):
    """The table, and how often `sbatch` was called."""
    cells = main_job(images, store, job_type="slurm", job_config=SlurmConfig(poll_interval=0.5), **settings)
    with mock.patch.object(subprocess, "Popen", wraps=subprocess.Popen) as popen:
        table = cells.compute()
    return table, sum(Path(call.args[0][0]).name == "sbatch" for call in popen.call_args_list)


def compare(scratch, count):
    write_images(images := scratch / "images", count)
    write_images(few := scratch / "few", QUEUED_IMAGES)
    expected = main_job(few, scratch / "warm-up").compute()  # Imports are not timed.
    theirs, their_cpu, their_first, their_ratio = run_here(images, scratch / "store", execution="sequential")
    ours, cpu, first, ratio = run_here(images, scratch / "store", is_temporary=True)
    # A smaller run is held to as many images' time.
    share = FIRST_SHARE * FULL_SIZE / count
    yield f"CPU seconds for {count:,} images", f"{their_cpu:.1f}", f"{cpu:.1f}", "the same table", ours.equals(theirs)
    yield "The first measured row comes after", f"{their_first:.1%}", f"{first:.1%}", f"{share:.0%}", first <= share
    yield (
        "The store against its inputs",
        f"{their_ratio:.2f}×",
        f"{ratio:.2f}×",
        f"{STORE_RATIO}×",
        ratio <= STORE_RATIO,
    )
    if shutil.which("sbatch"):
        _, their_jobs = run_on_slurm(few, scratch / "one by one", execution="sequential", max_workers=1)
        table, jobs = run_on_slurm(few, scratch / "chain", is_temporary=True, max_workers=1)
        yield "Calls of sbatch", their_jobs, jobs, 1, jobs == 1 and table.equals(expected)


if __name__ == "__main__":
    # In the working folder, since Slurm's tasks may not see this machine's temporary one.
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=Path.cwd()) as folder:
        rows = list(compare(Path(folder), int(sys.argv[1]) if sys.argv[1:] else FULL_SIZE))
    header = ["Work", "One node at a time, all kept", "Flowing, smoothed image temporary", "Target", "Met"]
    print_table(header, ((*row, "yes" if is_met else "NO") for *row, is_met in rows))
    sys.exit(not all(row[-1] for row in rows))
