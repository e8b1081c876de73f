"""A project that is moved or copied: nothing reruns, no answer is stale, and a copy leaves the original alone."""

import functools
import gzip
import importlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image as Pillow
from skimage import io

from bioimageflow_nb import Image, IOModel, ProcessingTool, Workflow, open_source, provenance, samples, tool
from bioimageflow_nb.core.observing import observing
from bioimageflow_nb.samples import remove_folder
from bioimageflow_nb.sources import create_source, write_tiff
from bioimageflow_nb.store import fingerprints, sampling
from bioimageflow_nb.tools import (
    Files,
    GaussianSmooth,
    GroupRows,
    MeasureObjects,
    SaveOmeZarr,
    SaveTable,
    SplitTouching,
    Threshold,
)

PLACES = {"kernel": {}, "workers": {"max_workers": 2}, "tasks": {"job_type": "subprocess", "max_workers": 1}}


class Project:
    """The folder `control`, with `day1/a.tif` and `day1/b.tif`. It is the working folder, wherever it goes."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch, self.ran = folder, monkeypatch, []
        (folder / "day1").mkdir(parents=True)
        monkeypatch.chdir(folder)
        for name, value in ("a", 3), ("b", 5):
            tifffile.imwrite(f"day1/{name}.tif", np.full((4, 4), value, "uint8"))

    def go(self, transfer=shutil.move):
        """Returns where it was."""
        former, self.folder = self.folder, self.folder.with_name("treated")
        self._monkeypatch.chdir(former.parent)  # Windows moves no working folder.
        transfer(former, self.folder)
        self._monkeypatch.chdir(self.folder)
        return former

    def workflow(self, **options):
        self.ran = []
        return Workflow("results", on_progress=self._note, **options)

    def _note(self, event):
        if event.status == "row_complete":
            self.ran.append(f"{event.node_name} {event.row_index}")

    def run(self, step, folder="day1", options=None, pattern="*.tif", **inputs):
        with self.workflow(**options or {}):
            node = step(Files()(path=folder, pattern=pattern)["path"], name="step", **inputs)
        return node.compute().iloc[:, 0].tolist()


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path / "control", monkeypatch)


def asking(question):
    class Ask(ProcessingTool):
        class Inputs(IOModel):
            path: Path

        class Outputs(IOModel):
            answer: object

        def process_row(self, arguments):
            return self.Outputs(answer=question(arguments.path))

    return lambda path, name: Ask()(path=path, name=name)


def plain_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def main_job(project, images="images", **options):
    with project.workflow(**options) as wf:
        raw = Files()(path=images, name="raw")
        smooth = GaussianSmooth()(image=raw["path"], sigma=2.0, name="smooth")
        nuclei = SplitTouching()(mask=Threshold()(image=smooth["image"])["mask"], name="nuclei")
        cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"], name="cells")
        SaveTable()(cells, path="cells.csv", name="save")
    return wf


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree, plain_copy])
def test_the_main_job_reruns_nothing_and_provenance_names_the_new_place(project, transfer):
    images = samples.write_nuclei(".", 2).name
    before = main_job(project, images).compute("save")
    assert len(project.ran) == 8
    project.go(transfer)

    wf = main_job(project, images)
    plan = wf.plan()

    assert [plan[name].rows_cached for name in ("smooth", "nuclei", "cells")] == [2] * 3
    assert plan["smooth"].reason == "2 moved files"
    labels = next(Path("results/cache").rglob("*_split.tif"))
    assert provenance(labels).steps["smooth"].parameters["sigma"] == 2.0
    pd.testing.assert_frame_equal(wf.compute("save"), before)
    assert project.ran == []
    wf.clean()
    inputs = sorted(map(str, (project.folder / images).iterdir()))
    assert list(provenance(wf.compute("nuclei")["labels"].iloc[0]).files) == inputs[:1]
    assert sorted(provenance("cells.csv", "results").files) == inputs
    assert project.ran == []


def test_images_on_another_disk_rerun_nothing_but_the_one_that_is_edited_there(project, tmp_path):
    images = samples.write_nuclei(".", 2)
    main_job(project, images).compute("cells")
    plain_copy(images, disk := tmp_path / "disk/plate")
    remove_folder(images)
    source = open_source(edited := max(disk.iterdir()))
    write_tiff(edited, source[...][::-1], info=source.info)

    main_job(project, disk).compute("cells")

    assert [each.split()[1] for each in project.ran] == [edited.name] * 4


@pytest.mark.parametrize("name", ["study.json", "study.zip"])
def test_s3_a_saved_workflow_in_a_copy_neither_reads_nor_writes_the_original(project, name):
    wf = main_job(project, samples.write_nuclei(".", 2).name)
    wf.compute("save")
    wf.export(name)
    original = project.go(shutil.copytree)
    max(Path("images").iterdir()).unlink()
    before = contents(original)

    with observing() as reads:
        Workflow.load(name).compute("save")

    assert not [path for _, path in reads.stamps if path.startswith(f"{original}/")]
    assert contents(original) == before
    assert len(set(pd.read_csv("cells.csv")["row"].str.partition("::")[0])) == 1


@pytest.mark.parametrize(
    ("path", "file", "moves_along"),
    [
        ("day1", "study.json", True),
        (Path("day1"), "day1/study.json", True),
        ("{project}/day1", "study.json", False),
        ("day1", "{project}/../study.json", False),
    ],
)
def test_a_relative_path_starts_from_a_file_in_the_project(project, monkeypatch, path, file, moves_along):
    def spelled(text):
        return os.path.normpath(text.format(project=project.folder)) if isinstance(text, str) else text

    with Workflow("results") as wf:
        Files()(path="day0", name="files").update(path=spelled(path))
    wf.export(spelled(file))
    original = project.go(shutil.copytree)
    Workflow.load(spelled(file)).export("again.json")
    monkeypatch.chdir("/")

    loaded = Workflow.load(project.folder / "again.json")

    assert loaded.nodes["files"].constants["path"] == (project.folder if moves_along else original) / "day1"


def first_byte(path):
    with open(path, "rb") as file:
        return file.read(1)[0]


def with_pillow(path):
    with Pillow.open(path) as picture:
        return picture.getpixel((0, 0))


def with_gzip(path):
    with gzip.open(path) as file:
        return file.readable()


BLIND = {
    "name": lambda path: f"{path.name} {path.stem} {path.suffix} {os.path.basename(path)}",
    "bytes": lambda path: len(path.read_bytes()) * path.exists() * os.path.isfile(path),
    "open": first_byte,
    "gzip": with_gzip,
    "tifffile": lambda path: tifffile.imread(path).sum(),
    "skimage": lambda path: io.imread(path).sum(),
    "pillow": with_pillow,
    "source": lambda path: open_source(path)[...].sum(),
}


@pytest.mark.parametrize("question", BLIND)
def test_a_tool_that_only_reads_its_input_or_its_name_does_not_rerun(project, question):
    before = project.run(asking(BLIND[question]))
    project.go()

    assert (project.run(asking(BLIND[question])), project.ran) == (before, [])


def opened_and_parsed(path):
    text = os.fspath(path)
    return first_byte(text) * ("control" in text)


def from_the_reader(path):
    with tifffile.TiffFile(path) as file:
        return f"Read from {file.filehandle.path}."


CURIOUS = {
    "parents": lambda path: path.parent.parent.name,
    "parts": lambda path: int("control" in path.parts),
    "str": lambda path: "control" in str(path),
    "format": lambda path: len(f"{path}".split("control")),
    "repr": lambda path: "control" in repr(path),
    "dirname": lambda path: "control" in os.path.dirname(path),
    "abspath": lambda path: "control" in os.path.abspath(path),
    "copy": lambda path: Path(path).match("control/*/*"),
    "pandas": lambda path: pd.Series([path]).astype(str).str.contains("control").item(),
    "opened": opened_and_parsed,
    "reader": from_the_reader,
    "cwd": lambda path: Path.cwd().name,
}


@pytest.mark.parametrize(
    ("question", "place"),
    [*((question, "kernel") for question in CURIOUS), ("str", "workers"), ("parents", "tasks"), ("cwd", "workers")],
)
def test_a_tool_that_looks_at_the_folder_gets_the_new_one(project, question, place):
    step = asking(CURIOUS[question])
    before = project.run(step, options=PLACES[place])
    assert (project.run(step), project.ran) == (before, [])
    project.go()

    after = project.run(step, options=PLACES[place])

    assert after == [CURIOUS[question](project.folder / "day1" / name) for name in ("a.tif", "b.tif")]
    assert after != before


@pytest.mark.parametrize("place", ["workers", "tasks"])
def test_what_only_read_its_input_elsewhere_does_not_rerun(project, place):
    before = project.run(asking(first_byte), options=PLACES[place])
    project.go()

    assert (project.run(asking(first_byte)), project.ran) == (before, [])


@tool
def same_file(path: Path) -> Path:
    return path


@tool
def folder_as_text(path: str) -> bool:
    return "control" in path


@tool
def brightness(image: Image) -> float:
    return image.mean()


class Remembers(ProcessingTool):
    class Inputs(IOModel):
        path: Path

    class Outputs(IOModel):
        condition: str

    def process_row(self, arguments):
        if not hasattr(self, "condition"):
            self.condition = arguments.path.parts[-3]
        return self.Outputs(condition=self.condition)


def test_an_input_that_is_handed_on_is_the_copys(project):
    project.run(same_file)
    project.go(shutil.copytree)

    assert project.run(same_file) == [str(project.folder / "day1" / name) for name in ("a.tif", "b.tif")]


def test_a_path_that_arrives_as_text_counts_whole(project):
    assert project.run(folder_as_text) == [True, True]
    project.go()

    assert project.run(folder_as_text) == [False, False]


@tool
def conditions(paths: list[Path]) -> int:
    return sum("control" in path.parts for path in paths)


@tool
def total(images: list[Image]) -> float:
    return sum(image.mean() for image in images)


@pytest.mark.parametrize("place", ["kernel", "workers"])
@pytest.mark.parametrize(("step", "answers", "reruns"), [(conditions, (2, 0), 1), (total, (8, 8), 0)])
def test_the_files_of_a_group_count_as_single_ones_do(project, place, step, answers, reruns):
    def run():
        return project.run(lambda path, name: step(GroupRows()(path.node)["path"], name=name), options=PLACES[place])

    before = run()
    project.go()

    assert (*before, *run(), len(project.ran)) == (*answers, reruns)


def test_a_temporary_image_is_made_again_from_the_copy(project):
    def run(value):
        with project.workflow():
            smooth = GaussianSmooth()(image=Files()(path="day1")["path"], sigma=1.0).temporary()
            return Threshold()(image=smooth["image"], value=value).compute()["mask"]

    run(1)
    remove_folder(project.go(shutil.copytree))
    run(1)
    assert project.ran == []

    assert [tifffile.imread(mask).any() for mask in run(4)] == [False, True]


def test_a_folder_that_an_earlier_row_has_seen_counts_for_the_later_ones(project):
    def step(path, name):
        return Remembers()(path=path, name=name)

    assert project.run(step) == ["control"] * 2
    project.go()

    assert project.run(step) == ["treated"] * 2


def test_equal_files_in_two_folders_keep_their_own_answers(project):
    step = asking(lambda path: path.parent.name)
    shutil.copytree("day1", "day2")
    assert project.run(step, ".", pattern="day*/a.tif") == ["day1", "day2"]

    os.rename("day1", "day3")

    assert project.run(step, ".", pattern="day*/a.tif") == ["day2", "day3"]


@pytest.mark.parametrize(
    ("opener", "path_of"),
    [
        (open, lambda file: file.name),
        (Pillow.open, lambda file: file.filename),
        (tifffile.TiffFile, lambda file: file.filehandle.path),
    ],
)
def test_the_name_of_a_folder_that_an_open_file_has_told_is_the_new_one(project, opener, path_of):
    def question(path):
        with opener(path) as file:
            return f"plate_{Path(path_of(file)).parent.name}"

    project.run(asking(question))
    os.rename("day1", "day2")

    assert project.run(asking(question), "day2") == ["plate_day2"] * 2


def test_a_renamed_file_is_a_new_one(project):
    project.run(step := asking(lambda path: path.stem))
    os.rename("day1/b.tif", "day1/c.tif")

    assert (project.run(step), project.ran) == (["a", "c"], ["step c.tif"])


@tool
def ratio(image: Image, top: Image, bottom: Image) -> float:
    return image.mean() * top.mean() / bottom.mean()


@pytest.mark.parametrize(("fingerprint", "reruns"), [("content", 0), ("path", 2)])
def test_constant_files_move_along_and_are_not_mixed_up(project, fingerprint, reruns):
    for folder, value in ("x", 4), ("y", 2):
        os.mkdir(folder)
        tifffile.imwrite(f"{folder}/flat.tif", np.full((4, 4), value, "uint8"))
    run = functools.partial(project.run, ratio, options={"fingerprint": fingerprint})
    assert run(top="x/flat.tif", bottom="y/flat.tif") == [6, 10]
    assert run(top="y/flat.tif", bottom="x/flat.tif") == [1.5, 2.5]
    project.go()

    assert (run(top="x/flat.tif", bottom="y/flat.tif"), len(project.ran)) == ([6, 10], reruns)


@functools.cache
def load_gain(name):
    return int(tifffile.imread(f"{name}.tif")[0, 0])


OWN_FILES = {
    "literal": (lambda path: int(tifffile.imread("gain.tif")[0, 0]), True),
    "computed": (lambda path: with_pillow("gain" + path.suffix), True),
    "cached": (lambda path: load_gain("gain"), True),
    "from the input": (lambda path: with_pillow(path.parents[1] / ("gain" + path.suffix)), False),
    "from the working folder": (lambda path: with_pillow(Path.cwd() / ("gain" + path.suffix)), False),
}


@pytest.mark.parametrize("way", OWN_FILES)
def test_a_file_that_a_tool_opens_by_itself_is_the_copys(project, way, monkeypatch):
    step, is_portable = asking(OWN_FILES[way][0]), OWN_FILES[way][1]
    tifffile.imwrite("gain.tif", np.full((2, 2), 7, "uint8"))
    project.run(step)
    original, read, digest = project.go(shutil.copytree), [], fingerprints.content_digest
    monkeypatch.setattr(fingerprints, "content_digest", lambda path: read.append(path) or digest(path))
    assert (project.run(step), not project.ran) == ([7, 7], is_portable)

    tifffile.imwrite("gain.tif", np.full((2, 2), 9, "uint8"))

    assert project.run(step) == [9, 9]
    assert str(project.folder / "gain.tif") in read
    assert not [path for path in read if path.startswith(f"{original}/")]


def test_a_file_that_is_named_in_full_stays_where_it_is(project):
    tifffile.imwrite(gain := str(project.folder / "gain.tif"), np.full((2, 2), 7, "uint8"))
    project.run(step := asking(lambda path: with_pillow(gain)))
    project.go(shutil.copytree)
    assert (project.run(step), project.ran) == ([7, 7], [])

    tifffile.imwrite(gain, np.full((2, 2), 9, "uint8"))

    assert project.run(step) == [9, 9]


def test_a_module_that_a_tool_imports_by_itself_is_the_copys(project, monkeypatch):
    def run():
        with monkeypatch.context() as patch:
            patch.syspath_prepend(project.folder)
            try:
                return project.run(asking(lambda path: importlib.import_module(f"gain_{path.suffix[1:]}").GAIN))
            finally:
                sys.modules.pop("gain_tif", None)

    Path("gain_tif.py").write_text("GAIN = 7")
    assert run() == [7, 7]
    project.go(shutil.copytree)
    Path("gain_tif.py").write_text("GAIN = 1000")

    assert run() == [1000, 1000]


FLOW = """
from pathlib import Path
from bioimageflow_nb import Image, Workflow, tool
from bioimageflow_nb.tools import Files, GaussianSmooth
{top}

@tool
def gain(image: Image) -> int:
    return int({body})

def build_workflow():
    with Workflow("results") as wf:
        gain(GaussianSmooth()(image=Files()(path="day1")["path"], sigma=1.0)["image"], name="gain")
    return wf
"""


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", "Path(__file__).with_name('gain.txt').read_text()"),
        ("TOP = Path.cwd()", "(TOP / 'gain.txt').read_text()"),
    ],
)
def test_a_file_beside_the_code_is_the_copys(project, top, body):
    def run(gain):
        Path("gain.txt").write_text(gain)
        return Workflow.from_python("flow.py").compute("gain")["gain"].tolist()

    Path("flow.py").write_text(FLOW.format(top=top, body=body))
    assert run("7") == [7, 7]
    project.go(shutil.copytree)

    assert run("9") == [9, 9]


def test_tools_from_a_file_of_the_project_do_not_rerun(project):
    Path("flow.py").write_text(FLOW.format(top="", body="image.mean()"))
    Workflow.from_python("flow.py").compute("gain")
    project.go()

    assert Workflow.from_python("flow.py").plan()["gain"].rows_cached == 2


@tool
def exported(image: Image) -> Path:
    (path := Path(f"mean_{image.mean():.0f}.txt")).touch()
    return path


def test_what_a_step_leaves_outside_the_store_is_left_in_the_copy(project):
    def zarrs(path, name):
        return SaveOmeZarr()(image=path, path="zarrs", name=name)

    project.run(exported), project.run(zarrs)
    original = project.go(shutil.copytree)
    remove_folder("zarrs")
    before = contents(original)

    assert project.run(exported) == [str(project.folder / f"mean_{value}.txt") for value in (3, 5)]
    project.run(zarrs)
    assert (sorted(os.listdir("zarrs")), contents(original)) == (["a.zarr", "b.zarr"], before)


def test_the_other_files_of_a_set_are_looked_for_in_the_copy(project):
    def write(name, value):
        planes = "".join(
            f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{file}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
            for z, file in enumerate("mn")
        )
        sizes = 'SizeX="4" SizeY="4" SizeZ="2" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint8"'
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{"mn".index(name)}"><Image ID="Image:0"><Pixels ID="Pixels:0" {sizes}>'
            f'<Channel ID="Channel:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"day1/{name}.ome.tif", np.full((4, 4), value, "uint8"), description=xml, metadata=None)

    write("m", 2), write("n", 4)
    assert project.run(brightness, pattern="m.ome.tif") == [3]
    project.go(shutil.copytree)
    assert (project.run(brightness, pattern="m.ome.tif"), project.ran) == ([3], [])

    write("n", 8)

    assert project.run(brightness, pattern="m.ome.tif") == [5]


@pytest.mark.parametrize(("piece", "transfer"), [(1 << 16, plain_copy), (2, shutil.copytree), (2, shutil.move)])
def test_zarrs_move_along_and_an_edit_in_the_copy_shows(project, monkeypatch, piece, transfer):
    monkeypatch.setattr(sampling, "_PIECE_BYTES", piece)
    create_source("day1/a.zarr", (8, 8), "uint8")[...] = 3
    create_source("day1/b.ome.zarr", (8, 8), "uint8", axes="YX")[...] = 5
    project.run(brightness, pattern="*.zarr")
    project.go(transfer)
    assert (project.run(brightness, pattern="*.zarr"), project.ran) == ([3, 5], [])

    open_source("day1/a.zarr", mode="r+")[...] = 4

    assert (project.run(brightness, pattern="*.zarr"), project.ran) == ([4, 5], ["step a.zarr"])


def test_an_edit_that_a_sample_misses_is_not_forgotten_in_a_copy(project, monkeypatch):
    monkeypatch.setattr(fingerprints, "CONTENT_LIMIT", 100)
    monkeypatch.setattr(sampling, "_PIECE_BYTES", 1)
    run = functools.partial(project.run, asking(lambda path: sum(path.read_bytes())), pattern="*.raw")
    (path := Path("day1/large.raw")).write_bytes(bytes(1000))
    assert run() == [0]
    status = path.stat()
    path.write_bytes(bytes([0, 1]) + bytes(998))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run() == [1]
    project.go(shutil.copytree)

    assert run() == [1]
