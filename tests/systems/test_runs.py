"""Whole runs that must work on every system. Where Windows has a limit that this system lacks, it is simulated."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from bioimageflow_nb import RunnerConfig, Workflow, open_source
from bioimageflow_nb import tools as t
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.core.disk import lengths
from bioimageflow_nb.engine.rows import task_executor
from bioimageflow_nb.sources import write_tiff
from tests.faults.scenes import build, numbers
from tests.toys import CALLS, Read, Scale, listed, write

ROOT = Path(__file__).parents[2]
HALTING_RUN = """
import sys
from tests.faults.scenes import build

def halt(event):
    if (event.status, event.node_name, event.row_index) == ("row_complete", "read", "b.txt"):
        print("halted", flush=True)
        sys.stdin.read()

build(sys.argv[1], on_progress=halt).compute()
"""
_LIMITED = {"open": (1, 259), "os.rename": (2, 259), "os.link": (2, 259), "os.mkdir": (1, 247)}


@pytest.fixture(scope="module")
def limit_switch():
    """An audit hook cannot be removed, so there is one, which is turned on and off."""
    switch = []

    def refuse_long_paths(event, arguments):
        count, longest = _LIMITED.get(event, (0, 0)) if switch else (0, 0)
        for path in arguments[:count]:
            if isinstance(path, str | os.PathLike) and len(os.fspath(path)) > longest:
                raise FileNotFoundError(errno.ENOENT, "The path is too long", os.fspath(path))

    sys.addaudithook(refuse_long_paths)
    return switch


@pytest.fixture
def short_paths(limit_switch, monkeypatch):
    """As on Windows by default. Wine has no such limit."""
    monkeypatch.setattr(lengths, "LONGEST_PATH", 259)
    limit_switch.append(True)
    yield
    limit_switch.clear()


@pytest.fixture
def folder_of(tmp_path_factory):
    def make(length):
        parent = tmp_path_factory.mktemp("p")
        if len(str(parent)) > length - 2:
            pytest.skip(f"the temporary folder's own path has nearly {length} characters: give a short --basetemp")
        (folder := Path(f"{parent}{os.sep}".ljust(length, "x"))).mkdir()
        return folder

    return make


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.findall(r"```python\n(.*?)wf.show", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)

    exec(example[0], names := {})

    assert len(names["table"]) == sum(tifffile.imread(path).max() for path in tmp_path.rglob("truth/*.tif")) > 0


def overwrite_in_disguise(path, data):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    after = path.stat()
    assert (after.st_size, after.st_mtime_ns, after.st_ino) == (before.st_size, before.st_mtime_ns, before.st_ino)


def test_an_overwrite_that_keeps_size_and_time_runs_that_row_again(tmp_path):
    write(tmp_path, a=1, b=2)
    assert numbers(build(tmp_path / "store")) == [2, 4]
    overwrite_in_disguise(tmp_path / "data/b.txt", b"7")
    CALLS.clear()

    assert (numbers(build(tmp_path / "store")), CALLS) == ([2, 14], ["Scale b", "Read b"])


class Offset(Read):
    def process_row(self, arguments):
        return self.Outputs(number=int(arguments.path.read_text()) + int(Path("offset").read_text()))


def test_so_does_one_of_a_file_that_the_tool_opens_by_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("offset").write_text("10")
    node = Offset()(path=listed(tmp_path, a=1)[1])
    assert node.compute()["number"].item() == 11
    overwrite_in_disguise(Path("offset"), b"20")

    assert node.compute()["number"].item() == 21


def test_an_image_inside_a_file_counts_by_that_file(tmp_path):
    def write_scenes(value):
        with tifffile.TiffWriter(tmp_path / "scenes.ome.tif") as file:
            for each in (1, value):
                file.write(np.full((4, 4), each, "uint8"))

    write_scenes(2)
    with Workflow(tmp_path / "store"):
        node = t.GaussianSmooth()(image=tmp_path / "scenes.ome.tif" / "1", sigma=0)
    assert tifffile.imread(node.compute()["image"].item()).max() == 2
    write_scenes(3)

    assert tifffile.imread(node.compute()["image"].item()).max() == 3


@pytest.mark.filterwarnings("ignore:An earlier run died")
def test_a_killed_run_resumes_and_can_be_cleaned(tmp_path):
    write(tmp_path, a=1, b=2, c=3)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", HALTING_RUN, store := tmp_path / "store"], **pipes) as child:
        assert child.stdout.readline() == "halted\n"
        assert len(build(store).clean(dry_run=True).running) == 1
        child.kill()
    CALLS.clear()

    assert numbers(build(store)) == [2, 4, 6]
    assert {"Read c"} <= set(CALLS) <= {"Scale c", "Read c"}
    assert (build(store).clean().running, os.listdir(store / "cache/v1/leases")) == ((), [])


@pytest.mark.parametrize("size", ["small", "large", "spread over processes"])
def test_a_project_in_a_folder_of_100_characters_has_no_path_over_259(size, folder_of, short_paths, monkeypatch):
    monkeypatch.chdir(project := folder_of(100))
    pixels = np.zeros((40, 40), "uint8")
    pixels[5:15, 5:15] = pixels[25:35, 20:30] = 200
    # They differ only in the part that is cut out.
    names = [f"{'2026-03-14 HeLa ' * 4}{well}{' nocodazole' * 6}.tif" for well in ("B07", "B08")]
    Path("images").mkdir()
    for name in names[: 1 if "spread" in size else 2]:
        write_tiff(project / "images" / name, pixels)
    if size != "small":
        monkeypatch.setattr(writing, "SMALL_VOXELS", 100)
        monkeypatch.setattr(task_executor, "SPREAD_VOXELS", 100)
    longest = set()

    def measure(event):  # Compiled code and other processes pass the audit hook by, and some files do not last.
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(project) for name in names)
        longest.add(max(map(len, paths)) + len(".__lock"))

    with Workflow("results", on_progress=measure) as wf:
        raw = t.Files()(path="images")
        nuclei = t.LabelObjects()(mask=raw["path"])
        cells = t.MeasureObjects()(labels=nuclei["labels"], image=raw["path"])
        t.SaveOmeZarr()(image=raw["path"], labels=nuclei["labels"])
    if "spread" in size:
        nuclei.run_on("subprocess", RunnerConfig(poll_interval=0.1))
    wf.compute()
    exported = wf.export_outputs()
    wf.clean()
    measure(None)

    assert max(longest) <= 259
    assert wf.compute(cells)["area"].tolist() == [100, 100] * len(os.listdir("images"))
    assert sorted(open_source(path)[...].max() for path in exported) == sorted([2, 200] * len(os.listdir("images")))


def test_the_deepest_store_works_and_a_deeper_one_is_refused(folder_of, short_paths, tmp_path):
    def scaled(store):
        files = listed(tmp_path, {"storage_path": store}, **{"a" * 100: 1})[1]
        return Path(Scale()(path=files).compute()["scaled"].item())

    assert scaled(folder_of(124)).read_text() == "2"
    with pytest.raises(ValueError, match=r"has 125 characters.*shorter path"):
        scaled(deeper := folder_of(125))
    assert os.listdir(deeper) == []
