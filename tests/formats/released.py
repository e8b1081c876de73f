"""A program that runs on the last release and on this one. As a script, it leaves work for the later one to open."""

import contextlib
from pathlib import Path

import numpy as np

import bioimageflow_nb
from bioimageflow_nb import RunnerConfig, RunnerError, Workflow, blocks, create_source, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import CastSource, RoiSource, ThresholdSource

PIXELS = np.random.default_rng(0).integers(0, 9, (8, 8), dtype="uint8")
IMAGE = "image.ome.zarr"


def smooth(**options):
    image = CastSource(RoiSource(open_source(IMAGE), np.s_[:, :]), "float32")
    return blocks.filters.gaussian_smoothing(image, 0.3, "smooth.zarr", **options)


def label(**options):
    return blocks.segmentation.label(ThresholdSource(open_source(IMAGE), 5), "labels.zarr", **options)


def measure(**options):
    return blocks.morphology.measure(IMAGE, **options)


def add_up(job_type, job_config, **options):
    def total(block, inputs, outputs, mask):
        return int(inputs[0][blocks.to_roi(block)].sum())

    return blocks.get_runner(job_type, job_config).run(total, [IMAGE], has_return_val=True, **options)


def options_of(operation):
    config = RunnerConfig(tmp_root=operation.__name__, tasks_per_worker=1)
    return {"block_shape": (4, 4), "job_type": "subprocess", "job_config": config, "num_workers": 1}


def leave_runs():
    """Each stops at a damaged chunk, which is then mended."""
    create_source(IMAGE, PIXELS.shape, PIXELS.dtype, (4, 4), axes="YX")[...] = PIXELS
    last = Path(IMAGE, "0/c/1/1")
    sound = last.read_bytes()
    last.write_bytes(b"damaged")
    for operation in (smooth, label, measure, add_up):
        Path(operation.__name__).mkdir()
        with contextlib.suppress(RunnerError):
            operation(**options_of(operation))
    last.write_bytes(sound)


def leave_workflow():
    with Workflow("results") as wf:
        raw = t.Files()(path=samples.write_nuclei("nuclei", 1))
        flat = t.SubtractBackground()(image=t.ReadImage()(image=raw["path"])["image"], radius=15)
        mask = t.Threshold()(image=t.GaussianSmooth()(image=flat["image"], sigma=2)["image"])
        nuclei = t.FilterObjects()(labels=t.LabelObjects()(mask=mask["mask"])["labels"], min_size=9, name="nuclei")
        grown = t.ExpandLabels()(labels=nuclei["labels"], distance=2)
        cells = t.MeasureObjects()(labels=grown["labels"], image=raw["path"], name="cells")
    wf.compute(cells).to_parquet("cells.parquet")
    Path("labels.txt").write_text(wf.compute(nuclei)["labels"].item(), encoding="utf-8")
    wf.export("workflow.json")


if __name__ == "__main__":
    assert Path(bioimageflow_nb.__file__).is_relative_to(Path.cwd())
    leave_runs()
    leave_workflow()
