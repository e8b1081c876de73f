"""The engine beside bioimageflow on trivial tools, and the main job beside a plain loop. `suite.py` runs this."""

import shutil
import sys

import numpy as np
import pandas as pd
from main_job import write_images
from meters import OURS, Result, in_fresh_process, median_of, python_with

CASES = {
    "1,000 rows": ("rows", 1000),
    "100 nodes": ("chain", 100),
    "1,000 files": ("files", 1000),
}
IMAGES = 1000


def run_case(case, size, scratch, library="bioimageflow_nb", python=sys.executable):
    """The figures of each stage. The script itself checks the answers."""
    (folder := scratch / "workflow").mkdir()
    stages = in_fresh_process("workflow_cases.py", library, case, size, folder, python=python)
    shutil.rmtree(folder)
    return stages


def compare_overhead(data, scratch, environments):
    peer = python_with(["bioimageflow==0.9.6"], environments / "workflow")
    libraries = {OURS: (), "bioimageflow": ("bioimageflow", peer)}
    runs = {contender: [] for contender in libraries}
    for contender in [
        OURS,
        OURS,
        "bioimageflow",
        OURS,
        OURS,
        OURS,
    ]:  # The peer takes minutes, in which the noise changes.
        runs[contender].append(run_case(*CASES[data], scratch, *libraries[contender]))
    for contender, stages in runs.items():
        for stage in stages[0]:
            figures = median_of([run[stage] for run in stages])
            remark = f"{figures.pop('inodes'):,} new inodes"
            yield Result(data, stage, contender if stage != "tools alone" else "plain loop", **figures, remark=remark)


def compare_main_job(data, scratch):
    write_images(images := scratch / "images", IMAGES)
    tables = []
    for contender in ("plain loop", OURS):
        (folder := scratch / "main job").mkdir()
        figures = in_fresh_process("main_job.py", contender, images, folder)
        tables.append(pd.read_parquet(folder / "table.parquet")[["area", "mean_intensity"]])
        stored = len(list(folder.rglob("*.tif"))) >= 3 * IMAGES
        # Rounding may put a pixel on the other side of the threshold.
        agrees = stored and tables[0].shape == tables[-1].shape and np.allclose(tables[0], tables[-1], rtol=0.01)
        yield Result(data, "main job", contender, **figures, agrees=bool(agrees))
        shutil.rmtree(folder)


def compare_import(data):
    runs = [{name: in_fresh_process("importing.py", name) for name in ("pandas", OURS)} for _ in range(10)]
    for name in runs[0]:
        yield Result(data, "import", name, **min((run[name] for run in runs), key=lambda figures: figures["cpu"]))
