import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage

from bioimageflow_nb import (
    GENERAL_ENV,
    EnvironmentSpec,
    Image,
    ImageShared,
    IOModel,
    Labels,
    ProcessingTool,
    ResourceSpec,
    RunnerConfig,
    RunnerError,
    SlurmConfig,
    Template,
    Workflow,
    WorkflowCancelledError,
    load_versioned_package,
    open_source,
    samples,
    tool,
    tools,
    unload_versioned_package,
)
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.engine.rows import task_executor
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import Files, GaussianSmooth, Generate, LabelObjects, MeasureObjects, Threshold
from tests.backends import wait_until
from tests.toys import is_set

pytestmark = pytest.mark.timeout(400)


def main_job(folder, store, **settings):
    with Workflow(store, **settings) as wf:
        raw = Files()(path=folder)
        mask = Threshold()(image=GaussianSmooth()(image=raw["path"], sigma=2)["image"])
        return wf, MeasureObjects()(labels=LabelObjects()(mask=mask["mask"])["labels"], image=raw["path"])


def numbers(count):
    return Generate()(column_name="value", values=list(range(count)))


@pytest.fixture
def all_images_are_large(monkeypatch):
    monkeypatch.setattr(task_executor, "SPREAD_VOXELS", 1000)
    monkeypatch.setattr(writing, "SMALL_VOXELS", 1000)


def test_the_main_job_gives_the_local_table_and_hits_on_another_backend(backend, tmp_path):
    folder, events = samples.write_nuclei(tmp_path, 3), []
    expected = main_job(folder, tmp_path / "local")[1].compute()

    _, cells = main_job(folder, tmp_path / "far", on_progress=events.append, max_workers=2, **backend(tmp_path))

    pd.testing.assert_frame_equal(cells.compute(), expected)
    assert "tasks: 0 pending, 0 running, 2 done, 0 failed" in [event.message for event in events]
    assert all(entry.cached for entry in main_job(folder, tmp_path / "far")[0].plan().values())
    assert not list((tmp_path / "far").rglob("tasks*"))


def test_a_large_image_has_its_blocks_spread(tmp_path, all_images_are_large):
    folder, events = samples.write_nuclei(tmp_path, 1), []
    expected = main_job(folder, tmp_path / "local")[1].compute()

    _, cells = main_job(folder, tmp_path / "far", on_progress=events.append, job_type="subprocess")

    pd.testing.assert_frame_equal(cells.compute(), expected)
    by_blocks = {event.node_name for event in events if event.row_index and "tasks:" in (event.message or "")}
    assert by_blocks == {"GaussianSmooth_1", "Threshold_1", "LabelObjects_1", "MeasureObjects_1"}


def test_every_image_tool_can_spread_its_blocks(tmp_path, all_images_are_large):
    sample = samples.nuclei((12, 40, 40), 3, radius=4, gap=2)
    write_tiff(tmp_path / "a.tif", sample.image, axes="ZYX")

    def tables(**settings):
        with Workflow(tmp_path / settings["job_type"], max_workers=1, **settings) as wf:
            image = tools.ExtractChannel()(image=tmp_path / "a.tif", channel=0)["image"]
            mask = Threshold()(image=tools.SubtractBackground()(image=image, radius=9)["image"], value=300)["mask"]
            split = tools.SplitTouching()(mask=mask, min_distance=3)["labels"]
            kept = tools.FilterObjects()(labels=tools.ExpandLabels()(labels=split, distance=1), min_size=20)["labels"]
            spots = tools.DetectSpots()(image=image, threshold=20)["labels"]
            flat = Threshold()(image=tools.Project()(image=image)["image"])
            saved = tools.SaveOmeZarr()(image=image, labels=kept)
            ends = [
                tools.AssignToParents()(labels=spots, parents=kept),
                tools.CompareToTruth()(labels=kept, truth=split),
            ]
        return [table.select_dtypes("number") for table in wf.compute(*ends, flat, saved).values()]

    for spread, local in zip(tables(job_type="subprocess"), tables(job_type="local"), strict=True):
        assert len(local)
        pd.testing.assert_frame_equal(spread, local)


@pytest.mark.parametrize("isolated", [False, True])
def test_the_blocks_of_a_function_run_in_tasks(backend, tmp_path, all_images_are_large, require, isolated):
    require(not isolated or shutil.which("pixi"), "isolated environments need pixi on PATH")
    environment = EnvironmentSpec("old", {"python": "3.9", "pip": ["numpy==1.26.4"]}) if isolated else GENERAL_ENV
    stripes = np.zeros((40, 60), "uint8")
    stripes[5], stripes[30, 10:50] = 1, 2
    write_tiff(tmp_path / "a.tif", stripes)

    @tool(halo=0, block_shape=(20, 20), environment=environment)
    def where(image: Image) -> Image:
        return np.full(image.shape, os.getpid() + sys.version_info.minor / 100)

    @tool(halo=3, block_shape=(20, 20), stitch=True, environment=environment)
    def segment(image: Image) -> Labels:
        return image * 9

    events, options = [], backend(tmp_path)
    with Workflow(tmp_path / "results", max_workers=2, on_progress=events.append, **options) as wf:
        places, labels = wf.compute(where(image=tmp_path / "a.tif"), segment(image=tmp_path / "a.tif")).values()

    seen = np.unique(open_source(places["image"].item()))
    assert any(each.node_name == "where_1" and "2 done" in (each.message or "") for each in events)
    assert len(seen) > 1 or options["job_type"] == "dask"  # It may give both tasks to one worker.
    assert os.getpid() not in seen.astype(int)
    assert set(np.round(seen % 1 * 100)) == {9 if isolated else sys.version_info.minor}
    np.testing.assert_array_equal(open_source(labels["labels"].item()), scipy.ndimage.label(stripes)[0])


def test_spread_blocks_resume_after_their_input_is_touched(tmp_path, all_images_are_large):
    image = np.arange(1600, dtype="uint16").reshape(40, 40)
    write_tiff(tmp_path / "a.tif", image)

    @tool(halo=0, block_shape=(20, 40))
    def double(image: Image, mended: str) -> Image:
        if image[0, 0] and not os.path.exists(mended):
            raise OSError("unlucky")
        return image * 2

    with Workflow(tmp_path / "results", job_type="subprocess", max_workers=1):
        node = double(image=tmp_path / "a.tif", mended=str(tmp_path / "mended"))
    with pytest.raises(RunnerError, match="unlucky"):
        node.compute()
    for name in "a.tif", "mended":
        (tmp_path / name).touch()

    np.testing.assert_array_equal(open_source(node.compute()["image"].item()), image * 2)


class Fragile(ProcessingTool):
    class Inputs(IOModel):
        value: int
        folder: str

    class Outputs(IOModel):
        file: Path = Template("{value}.txt")

    def process_row(self, arguments, *, context):
        with open(Path(arguments.folder, "calls"), "a") as calls:
            calls.write(str(arguments.value))
        if not is_set(Path(arguments.folder, "mended")):
            if arguments.value == 1:
                raise KeyError("unlucky")
            if arguments.value == 3:
                os._exit(5)
        arguments.file.write_text(context.row_index)
        return self.Outputs()


def test_failed_rows_are_named_and_only_they_run_again(tmp_path):
    with Workflow(tmp_path / "results", job_type="subprocess", max_workers=2) as wf:
        node = Fragile()(value=numbers(4), folder=str(tmp_path))

    with pytest.warns(UserWarning, match="2 rows failed"):
        assert wf.compute(node, on_error="continue").index.tolist() == ["0", "2"]
    assert wf.failures["row"].tolist() == ["1", "3"]
    assert 'raise KeyError("unlucky")' in wf.failures["traceback"].iloc[0]
    assert "exited with code 5" in wf.failures["error"].iloc[1]
    with pytest.raises(KeyError, match="unlucky"):
        wf.compute(node)

    (tmp_path / "mended").touch()
    (tmp_path / "calls").unlink()
    assert [Path(file).read_text() for file in wf.compute(node)["file"]] == ["0", "1", "2", "3"]
    assert sorted((tmp_path / "calls").read_text()) == ["1", "3"]


def test_a_damaged_output_is_not_served_from_an_old_journal(tmp_path):
    with Workflow(tmp_path / "results", job_type="subprocess", job_config=RunnerConfig(latency_wait=0)) as wf:
        node = Fragile()(value=numbers(2), folder=str(tmp_path))
    with pytest.warns(UserWarning, match="1 row failed"):
        file = Path(wf.compute(node, on_error="continue")["file"].item())
    remove_file(file)
    (tmp_path / "mended").touch()

    with pytest.raises(OSError, match="does not see it whole"):
        wf.compute(node)

    assert [Path(file).read_text() for file in wf.compute(node)["file"]] == ["0", "1"]


class Invert(ProcessingTool):
    independent_rows = True

    class Inputs(IOModel):
        value: int

    class Outputs(IOModel):
        inverse: float

    def process_batch(self, arguments_list):
        return [self.Outputs(inverse=1 / each.value) for each in arguments_list]


def test_a_failed_batch_is_tried_row_by_row_and_run_on_moves_one_node(tmp_path):
    @tool
    def process(inverse: float) -> int:
        return os.getpid()

    with Workflow(tmp_path / "results") as wf:
        inverses = Invert()(value=numbers(3)).run_on("subprocess")
        here, there = process(inverse=inverses), process(inverse=inverses["inverse"], name="there")
    there.update(inverse=-1.0).run_on("subprocess")

    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        tables = wf.compute(inverses, here, there, on_error="continue")

    assert tables[inverses.name]["inverse"].to_dict() == {"1": 1.0, "2": 0.5}
    assert set(tables[here.name]["process"]) == {os.getpid()} != set(tables["there"]["process"])


KERNEL = """
import os, sys, time
from bioimageflow_nb import *
from bioimageflow_nb.engine.rows import task_executor
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.tools import Generate

def work(mark):
    with open("calls", "a") as calls:
        calls.write(mark + " ")
    with unobserved():  # The gate is the test's, and no input of the tool.
        while os.path.getsize("calls") > 5 and not os.path.exists("go"):
            time.sleep(0.05)

@tool
def square(value: int) -> int:
    work(str(value))
    return value * value

@tool(halo=0, block_shape=(2, 2))
def double(image: Image) -> Image:
    work(str(image[0, 0]))
    return image * 2

def show(event):
    if "0 pending, 2 running" in (event.message or ""):
        print("running", flush=True)

job_type, what = sys.argv[1:]
config = (SlurmConfig if job_type == "slurm" else RunnerConfig)(poll_interval=0.1)
task_executor.SPREAD_VOXELS = writing.SMALL_VOXELS = 10
with Workflow("results", job_type=job_type, job_config=config, max_workers=2, on_progress=show):
    if what == "rows":
        print(square(value=Generate()(column_name="value", values=list(range(8)))).compute()["square"].sum())
    else:
        print(open_source(double(image="a.tif").compute()["image"].item())[...].sum())
"""


@pytest.mark.parametrize("job_type", ["subprocess", "slurm"])
@pytest.mark.parametrize(("what", "total"), [("rows", 140), ("blocks", 224)])
def test_a_new_kernel_attaches_to_the_tasks_of_a_killed_one(request, tmp_path, job_type, what, total):
    if job_type == "slurm":
        request.getfixturevalue("slurm")
    write_tiff(tmp_path / "a.tif", np.arange(8, dtype="uint8").reshape(2, 4).repeat(2, 0).repeat(2, 1))
    command, calls = [sys.executable, "-c", KERNEL, job_type, what], tmp_path / "calls"

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "running\n"
        wait_until(lambda: calls.exists() and len(calls.read_text()) > 5)
        first.kill()
    rounds = set(tmp_path.rglob("round-*"))
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as second:
        assert second.stdout.readline() == "running\n"
        assert set(tmp_path.rglob("round-*")) == rounds
        (tmp_path / "go").touch()
        assert second.stdout.read().split()[-1] == str(total)

    assert sorted(calls.read_text().split()) == list("01234567")


def test_resources_become_the_request_and_cancel_calls_scancel(slurm, tmp_path):
    @tool(resources=ResourceSpec(cpu=2, memory="300 MB", max_concurrent=1))
    def endless(value: int) -> int:
        time.sleep(1000)

    def look_then_cancel(event):
        if "1 running" in (event.message or ""):
            token = next(tmp_path.rglob("plan.json")).read_text().split('"token": "')[1].partition('"')[0] + "-0"
            queue.extend([token, slurm("squeue", "-h", "-r", "-n", token, "-t", "R", "-o", "%c %m")])
            wf.cancel()

    queue = []
    config = SlurmConfig(poll_interval=0.1, tasks_per_worker=2)
    with Workflow(tmp_path, job_type="slurm", job_config=config, max_workers=9, on_progress=look_then_cancel) as wf:
        node = endless(value=numbers(2))

    with pytest.raises(WorkflowCancelledError):
        wf.compute(node)

    assert queue[1].splitlines() == ["2 300M"]
    wait_until(lambda: not slurm("squeue", "-h", "-n", queue[0]))


def test_what_cannot_run_elsewhere_is_refused(tmp_path):
    class Shared(ProcessingTool):
        class Outputs(IOModel):
            array: ImageShared()

        def process_row(self, arguments): ...

    with Workflow(tmp_path, job_type="subprocess"):
        shared, table = Shared()(), numbers(1)

    with pytest.raises(ValueError, match=r"shared memory.*run_on\('local'\)"):
        shared.compute()
    with pytest.raises(TypeError, match="always runs in the kernel"):
        table.run_on("slurm")
    with pytest.raises(ValueError, match="no job_type 'slrum'"):
        Workflow(job_type="slrum")
    with pytest.raises(TypeError, match="must be a SlurmConfig"):
        shared.run_on("slurm", RunnerConfig())


PACKAGE = """
from bioimageflow_core import IOModel, ProcessingTool
from bioimageflow_nb import tool

def factor():
    from .constants import FACTOR
    return FACTOR

class Scale(ProcessingTool):
    class Outputs(IOModel):
        result: int

    def process_row(self, arguments):
        return self.Outputs(result=factor())

@tool
def result() -> int:
    return -factor()
"""


def test_versioned_packages_run_in_tasks(tmp_path):
    for factor in (1, 2):
        (package := tmp_path / "store" / "far_tools" / f"{factor}.0" / "far_tools").mkdir(parents=True)
        (package / "__init__.py").write_text(PACKAGE)
        (package / "constants.py").write_text(f"FACTOR = {factor}")
    one, two = (load_versioned_package("far_tools", version, tmp_path / "store") for version in ("1.0", "2.0"))

    with Workflow(tmp_path / "results", job_type="subprocess") as wf:
        tables = wf.compute(one.Scale()(), two.Scale()(), two.result())
    for version in ("1.0", "2.0"):
        unload_versioned_package("far_tools", version)

    assert [table["result"].item() for table in tables.values()] == [1, 2, -2]


def test_the_progress_of_a_row_comes_back_from_its_task(tmp_path):
    @tool
    def slow(value: int, gate: str, task) -> int:
        task.update("halfway", current=1, maximum=2)
        while value and not os.path.exists(gate):
            time.sleep(0.02)
        return value

    def open_gate(event):
        if (event.row_index, event.message, event.current, event.maximum) == ("1", "halfway", 1, 2):
            (tmp_path / "gate").touch()

    with Workflow(tmp_path / "results", job_type="subprocess", max_workers=1, on_progress=open_gate):
        assert slow(value=numbers(2), gate=str(tmp_path / "gate")).compute()["slow"].tolist() == [0, 1]
