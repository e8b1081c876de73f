"""Keep what this version writes, for every later one to open: `python -m tests.formats.fixtures`.

Run it once for each release, and never change the folder of an earlier one.
"""

import contextlib
import json
import os
import platform
import re
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np

from bioimageflow_nb import RunnerConfig, RunnerError, blocks, create_source
from bioimageflow_nb.engine.nodes.software import kernel_identity
from bioimageflow_nb.execution.tasks.journal import RESULT, read_records

WRITTEN = Path(__file__).with_name("written_by")
PROJECT_TOOL = """
from bioimageflow_nb import DataFrameTool

class Total(DataFrameTool):
    def transform(self, df, arguments):
        return df[["size"]].sum().to_frame("total")
"""
CELL = """
import datetime
from pathlib import Path

from bioimageflow_nb import IOModel, ProcessingTool, Template, Workflow, tool
from bioimageflow_nb.tools import CrossJoin, Generate
from tools.summing import Total

UNIT = "µm"

def describe(number):
    return f"{number * number} {UNIT}"

class Count(ProcessingTool):
    class Inputs(IOModel):
        stop: int
    class Outputs(IOModel):
        number: int
    def process_row(self, arguments):
        return [self.Outputs(number=number) for number in range(1, arguments.stop + 1)]

class Square(ProcessingTool):
    class Inputs(IOModel):
        number: int
        days: dict[int, datetime.date]
    class Outputs(IOModel):
        note: Path = Template("square_{number}.txt")
        day: datetime.date | None
    def process_row(self, arguments):
        arguments.note.write_text(describe(arguments.number), encoding="utf-8")
        return self.Outputs(note=arguments.note, day=arguments.days.get(arguments.number))

@tool
def size(note: Path) -> int:
    return len(note.read_bytes())

with Workflow(name="inner") as inner:
    inner.output("size", size(inner.input("note", Path), name="size")["size"])

with Workflow("store", name="squares") as wf:
    count = Count()(stop=wf.input("stop", int, default=3), name="count")
    square = Square()(number=count["number"], days={2: datetime.date(2001, 2, 3)}, name="square")
    total = Total()(inner(note=square["note"], name="inner"), name="total")
    plates = Generate()(column_name="plate", values=["a", "b"], name="plates")
    CrossJoin()(total, plates, name="report")
    Count()(stop=9, name="unused").disable()

wf.compute()
wf.export("workflow.json")
"""
OBJECTS = """
from pathlib import Path

from bioimageflow_nb import IOModel, ProcessingTool, Template, Workflow
from bioimageflow_nb.tools import Aggregate, Collect, Generate

class Acquire(ProcessingTool):
    class Inputs(IOModel):
        count: int
    class Outputs(IOModel):
        image: Path = Template("image_{count}.txt")
    def process_row(self, arguments):
        arguments.image.write_text(str(arguments.count))
        return self.Outputs(image=arguments.image)

class Measure(ProcessingTool):
    class Inputs(IOModel):
        image: Path
    class Outputs(IOModel):
        label: int
        area: float
        unit: str
    def process_row(self, arguments):
        labels = range(1, int(arguments.image.read_text()) + 1)
        return [self.Outputs(label=label, area=label / 2, unit="px") for label in labels]

with Workflow("objects", name="objects") as wf:
    images = Acquire()(count=Generate()(column_name="count", values=[3000, 2, 1500])["count"], name="images")
    cells = Measure()(image=images["image"], name="cells")
    Collect()(images, cells, name="collected")
    Aggregate()(cells, images, columns="area", name="means")

tables = wf.compute("collected", "means")
"""
IMAGE = np.arange(16, dtype="uint8").reshape(4, 4)


def date_the_image():
    """A run knows its input by the time of this file, which an archive does not keep."""
    os.utime("image.zarr/zarr.json", (10**9, 10**9))


def write_workflow_and_store():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    Path("tools").mkdir()
    Path("tools/summing.py").write_text(PROJECT_TOOL, encoding="utf-8")
    sys.path.insert(0, os.getcwd())
    InteractiveShell.instance(config=Config(HistoryManager={"enabled": False})).run_cell(CELL, True).raise_error()
    InteractiveShell.instance().run_cell(OBJECTS, True).raise_error()


def write_run():
    """The mean of an image, stopped after three blocks of four."""
    create_source("image.zarr", shape=IMAGE.shape, dtype=IMAGE.dtype, chunks=(2, 2))[...] = IMAGE
    date_the_image()
    last = max(file for file in Path("image.zarr/c").rglob("*") if file.is_file())
    sound = last.read_bytes()
    last.write_bytes(b"damaged")
    with contextlib.suppress(RunnerError):
        config = RunnerConfig(tmp_root=".", tasks_per_worker=1)
        blocks.stats.mean("image.zarr", block_shape=(2, 2), job_type="subprocess", job_config=config, num_workers=1)
    last.write_bytes(sound)
    (run,) = Path().glob("mean-*")
    for file in (each for each in run.rename("run").rglob("*") if each.is_file()):
        make_portable(file)


def make_portable(file):
    """Take out of a run's file what names this machine, and leave the run as if it had been killed."""
    if file.name == "call.pkl":
        # A relative path of the same length keeps the pickle sound.
        here = os.getcwdb()
        file.write_bytes(file.read_bytes().replace(here, b".".ljust(len(here), b"/")))
    elif file.suffix == ".journal":
        os.truncate(file, max(record.end for record in read_records(file) if record.kind == RESULT))
    elif file.name == "plan.json":
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"import_path": []}), encoding="utf-8")
    elif file.suffix != ".json":
        file.unlink()


def pack(target, *folders):
    private = re.compile(
        "|".join(map(re.escape, [os.getcwd(), str(Path.home()), sys.prefix, platform.node()])).encode()
    )
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(each for folder in folders for each in Path(folder).rglob("*") if each.is_file()):
            if found := private.search(bytes(file) + file.read_bytes()):
                sys.exit(f"{file} names this machine: {found[0]}")
            archive.writestr(file.as_posix(), file.read_bytes())


def main():
    target = WRITTEN / metadata.version("bioimageflow-nb")
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_run()
        write_workflow_and_store()
        pack(target / "run.zip", "run", "image.zarr")
        pack(target / "store.zip", "store")
        pack(target / "objects.zip", "objects")
        (target / "workflow.json").write_bytes(Path("workflow.json").read_bytes())
    versions = kernel_identity() | {"python": platform.python_version()}
    (target / "versions.json").write_text(json.dumps(versions, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
