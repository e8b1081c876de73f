"""What a tool reads by itself counts, wherever it runs."""

import functools
import glob
import importlib
import json
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import tifffile
import zarr

from bioimageflow_nb import Image, MemoError, ProcessingTool, open_source, provenance, tool
from bioimageflow_nb.authoring import warn
from bioimageflow_nb.tools import Files, GaussianSmooth
from tests.abilities import WINDOWS
from tests.toys import Read, generated, listed, row_tool, table_tool, write

PLACES = {"kernel": {}, "workers": {"max_workers": 2}, "tasks": {"job_type": "subprocess", "max_workers": 1}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=PLACES)
def place(request):
    return PLACES[request.param]


def hundred_over(divisor, tmp_path, values=(1,), **options):
    """A node that divides 100 by `divisor(value)`."""
    dividing = row_tool(lambda self, arguments, task: self.Outputs(result=100 // int(divisor(arguments.value))))
    return dividing(value=generated(tmp_path, values, **options)[1], name="divide")


def results(node):
    return node.compute()["result"].tolist()


def plan_of(node):
    return node.workflow.plan()[node.name]


def save_hdf5(path, number):
    with h5py.File(path, "w") as file:
        file["flat"] = [[number]]


def load_hdf5(path):
    with h5py.File(path) as file:
        return file["flat"][0, 0]


def save_zarr(path, number):
    array = zarr.open_array(path) if Path(path).exists() else zarr.create_array(path, shape=(1, 1), dtype="uint8")
    array[...] = number


def load_on_a_thread(path):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Path(path).read_text).result()


def save_text(path, number):
    Path(path).write_text(str(number))


CAT, PIPE = (["cmd", "/c", "type"], "type {} 2>nul") if WINDOWS else (["cat"], "cat {} | cat")
FORMATS = {
    "flat_1.txt": (save_text, lambda path: Path(path).read_text()),
    "flat_1.tif": (lambda path, n: tifffile.imwrite(path, np.full((1, 1), n)), lambda p: tifffile.imread(p)[0, 0]),
    "flat_1.h5": (save_hdf5, load_hdf5),
    "flat_1.hdf5": (save_hdf5, lambda path: open_source(path)[0, 0]),
    "flat_1.parquet": (
        lambda path, number: pd.DataFrame({"flat": [number]}).to_parquet(path),
        lambda path: pyarrow.parquet.read_table(path)["flat"][0].as_py(),
    ),
    "flat_1.zarr": (save_zarr, lambda path: zarr.open_array(path, mode="r")[0, 0]),
    "flat_1.lazy.zarr": (save_zarr, lambda path: open_source(path)[0, 0]),
    "flat_1.threaded": (save_text, load_on_a_thread),
    "flat_1.by-program": (save_text, lambda path: subprocess.check_output([*CAT, os.path.abspath(path)])),
    "flat_1.by-size": (lambda path, number: Path(path).write_bytes(bytes(number)), os.path.getsize),
    "flat_1.by-status": (lambda path, number: Path(path).write_bytes(bytes(number)), lambda p: Path(p).stat().st_size),
    "flat_1.by-lstat": (lambda path, number: Path(path).write_bytes(bytes(number)), lambda p: os.lstat(p).st_size),
    "flat_1.by-shell": (
        save_text,
        lambda p: subprocess.check_output(PIPE.format(os.path.abspath(p)), shell=True),
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_whose_name_the_tool_puts_together_counts(tmp_path, name):
    (save, load), calibration, suffix = FORMATS[name], str(tmp_path), name.removeprefix("flat_1")
    save(name, 2)
    node = hundred_over(lambda channel: load(f"{calibration}/flat_{channel}{suffix}"), tmp_path)
    assert (results(node), plan_of(node).cached) == ([50], True)

    save(name, 4)

    assert plan_of(node).reason == f"{name} changed"
    assert (results(node), plan_of(node).cached) == ([25], True)


@pytest.mark.parametrize("name", ["stat", "lstat", "access", "getcwd"])
def test_a_question_that_the_cache_could_not_hear_is_refused(tmp_path, name):
    ask = getattr(os, name)  # As after `from os import stat`.

    with pytest.raises(ValueError, match=rf"under the name 'ask'.*call os\.{name}\("):
        results(hundred_over(lambda value: bool(ask), tmp_path))


def test_a_file_beside_the_input_reruns_its_own_row_alone(tmp_path, place):
    class Calibrated(Read):
        def process_row(self, arguments):
            sidecar = arguments.path.with_suffix(".json")
            return self.Outputs(number=100 // (json.loads(sidecar.read_text()) if sidecar.exists() else 1))

    wf, files = listed(tmp_path, place, a=0, b=0, c=0)
    files.update(pattern="*.txt")
    save_text("data/a.json", 2)
    node = Calibrated()(path=files, name="calibrated")
    assert node.compute()["number"].tolist() == [50, 100, 100]

    save_text("data/a.json", 4)
    save_text("data/b.json", 5)

    assert (plan_of(node).reason, plan_of(node).rows_cached) == ("a.json, b.json changed", 1)
    assert node.compute()["number"].tolist() == [25, 20, 100]
    save_text("data/a.json", 2)
    assert plan_of(node).rows_cached == 3
    assert node.compute()["number"].tolist() == [50, 20, 100]
    wf.clean(keep_runs=0)
    wf.invalidate(files, cascade=False)
    write(tmp_path, d=0)
    assert plan_of(node).rows_cached == 3


def read_from_c(path):
    """No hook hears of this."""
    with pyarrow.OSFile(str(path)) as file:
        return file.read()


@pytest.mark.parametrize("named_by", ["constant", "column", "global", "literal"])
def test_a_text_that_names_a_file_counts_though_the_file_is_opened_from_c(tmp_path, place, named_by):
    flat = {"flats": [str(tmp_path / "flat.txt")]}
    divisors = {"global": lambda _: read_from_c(flat["flats"][0]), "literal": lambda _: read_from_c("flat.txt")}
    node = hundred_over(divisors.get(named_by, read_from_c), tmp_path, ["flat.txt" * (named_by == "column")], **place)
    if named_by == "constant":
        node.update(value="flat.txt")
    save_text("flat.txt", 2)
    assert results(node) == [50]

    save_text("flat.txt", 4)

    assert (plan_of(node).reason, results(node)) == ("flat.txt changed", [25])


def test_a_listed_folder_counts_by_its_names(tmp_path, place):
    (folder := tmp_path / "flats").mkdir()
    save_text(folder / "a.tif", 0)
    node = hundred_over(lambda _: len(list(folder.glob("*.tif"))), tmp_path, **place)
    assert results(node) == [100]
    save_text(folder / "Thumbs.db", 0)
    assert plan_of(node).cached

    save_text(folder / "b.tif", 0)

    assert (plan_of(node).reason, results(node)) == ("the folder flats changed", [50])


def test_a_variable_counts_and_its_value_is_not_stored(tmp_path, monkeypatch, place):
    node = hundred_over(lambda _: len(os.environ.get("LAB_KEY", "x")), tmp_path, **place)
    assert results(node) == [100]

    monkeypatch.setenv("LAB_KEY", "opensesame")

    assert (plan_of(node).reason, results(node)) == ("the variable LAB_KEY changed", [10])
    assert plan_of(node).cached
    assert not any(b"opensesame" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_what_describes_the_machine_does_not_stop_a_hit_on_another_backend(tmp_path, monkeypatch):
    def divisor(_):
        Path("/proc/uptime" if sys.platform == "linux" else os.devnull).read_text()
        return 2 + 0 * len([os.getenv("SLURM_JOB_ID"), os.environ.copy(), os.getenv("OMP_NUM_THREADS")])

    assert results(hundred_over(divisor, tmp_path, **PLACES["tasks"])) == [50]
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    assert plan_of(hundred_over(divisor, tmp_path)).cached


def test_a_default_that_a_tool_gives_a_variable_yields_to_the_user_and_to_an_edit(tmp_path, monkeypatch, place):
    def run(default):
        node = hundred_over(lambda _: os.environ.setdefault("LAB_SCALE", default), tmp_path, (1, 2, 3), **place)
        return results(node), plan_of(node).cached

    monkeypatch.setenv("LAB_SCALE", "")
    monkeypatch.delenv("LAB_SCALE")
    assert [run("2"), run("4")] == [([50] * 3, True), ([25] * 3, True)]

    os.environ["LAB_SCALE"] = "5"

    assert run("4") == ([20] * 3, True)


def test_a_variable_in_a_shell_command_counts(tmp_path, monkeypatch):
    command = "echo %LAB_SCALE%" if WINDOWS else "echo ${LAB_SCALE}"
    node = hundred_over(lambda _: subprocess.check_output(command, shell=True), tmp_path)

    for scale in 2, 4:
        monkeypatch.setenv("LAB_SCALE", str(scale))
        assert results(node) == [100 // scale]


def test_a_folder_on_a_command_line_counts_unless_the_program_writes_there(tmp_path):
    script = "cat $0/scale.txt; date +%N > $1/$$.log"
    command = ["sh", "-c", script]
    if WINDOWS:
        Path("show.bat").write_text("@type %1\\scale.txt\n@echo %TIME% > %2\\%RANDOM%.log")
        command = ["cmd", "/c", "show.bat"]
    node = hundred_over(lambda _: subprocess.check_output([*command, "models", "logs"]), tmp_path, (1, 2))
    for folder in "models", "logs":
        os.mkdir(folder)

    for scale in 2, 4:
        save_text("models/scale.txt", scale)
        assert (results(node), plan_of(node).cached) == ([100 // scale] * 2, True)


@pytest.mark.parametrize("is_there", [glob.glob, lambda path: os.access(path, os.R_OK)], ids=["glob", "access"])
def test_a_file_that_is_looked_for_counts(tmp_path, is_there):
    node = hundred_over(lambda value: 1 + bool(is_there(f"bad_{value}.txt")), tmp_path)
    assert results(node) == [100]

    Path("bad_1.txt").touch()

    assert results(node) == [50]


def test_an_open_database_counts_with_its_log_and_keeps_its_locks(tmp_path):
    def scale(_):
        connection = sqlite3.connect("lab.db")
        try:
            return connection.execute("select scale from settings").fetchone()[0]
        finally:
            connection.close()

    notebooks = sqlite3.connect("lab.db", autocommit=True)
    notebooks.executescript("pragma journal_mode=wal; create table settings(scale); insert into settings values (2)")
    node = hundred_over(scale, tmp_path)
    assert results(node) == [50]
    # Were our lock lost, this program would take itself for the last user, and remove the log.
    visit = "import sqlite3; c = sqlite3.connect('lab.db'); c.execute('select * from settings').fetchall(); c.close()"
    subprocess.run([sys.executable, "-c", visit], check=True)
    assert Path("lab.db-wal").exists()

    notebooks.execute("update settings set scale = 4")

    assert results(node) == [25]
    notebooks.close()


@pytest.mark.parametrize("wrap", [np.array, list, lambda values: pd.DataFrame({"flat": values})])
def test_a_row_that_edits_what_a_loader_gave_it_does_not_reach_the_next(tmp_path, place, wrap):
    load = functools.cache(lambda: wrap([1]))

    def doubled(_):
        flat = load()
        flat[:] = np.array(flat) * 2
        return np.sum(np.array(flat))

    assert results(hundred_over(doubled, tmp_path, range(4), **place)) == [50] * 4


def test_an_array_of_the_notebook_that_is_edited_under_another_name_is_refused(tmp_path, place):
    flat = np.ones(3)
    node = hundred_over(lambda _: np.multiply(flat, 2, out=flat)[0], tmp_path, range(2), **place)

    with pytest.raises(MemoError, match="the array 'flat', which it changes in place"):
        results(node)


def test_a_program_counts(tmp_path, monkeypatch, place):
    name = "count-cells.bat" if WINDOWS else "count-cells"

    def install(number):
        (program := tmp_path / "bin" / name).write_text(("@" if WINDOWS else "#!/bin/sh\n") + f"echo {number}")
        program.chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    install(2)
    node = hundred_over(lambda _: subprocess.check_output([name]), tmp_path, **place)
    assert results(node) == [50]

    install(4)

    assert (plan_of(node).reason, results(node)) == (f"the program {name} changed", [25])


def test_a_module_that_is_found_as_the_tool_runs_counts(tmp_path, monkeypatch, place):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("plugin_1.py").write_text("FLAT = 2")
    node = hundred_over(lambda number: importlib.import_module(f"plugin_{number}").FLAT, tmp_path, [1, 1], **place)
    assert results(node) == [50, 50]
    Path("plugin_1.py").write_text("FLAT = 2  # A comment")
    assert plan_of(node).cached

    Path("plugin_1.py").write_text("FLAT = 4")

    assert (plan_of(node).reason, plan_of(node).rows_cached) == ("plugin_1.py changed", 0)
    if not place:
        with pytest.raises(RuntimeError, match=r"plugin_1\.py has been edited since it was imported"):
            node.compute()
        del sys.modules["plugin_1"]
    assert results(node) == [25, 25]
    sys.modules.pop("plugin_1", None)


def test_a_relative_path_counts_with_the_working_folder(tmp_path, monkeypatch):
    for folder, number in ("monday", 2), ("tuesday", 4):
        (tmp_path / folder).mkdir()
        save_text(f"{folder}/flat_1.txt", number)
    node = hundred_over(lambda channel: Path(f"flat_{channel}.txt").resolve().read_text(), tmp_path)
    monkeypatch.chdir("monday")
    assert results(node) == [50]

    monkeypatch.chdir("../tuesday")

    assert (plan_of(node).reason, results(node)) == ("the working folder changed", [25])


def test_what_a_tool_writes_is_no_dependency(tmp_path, place):
    def divisor(number):
        with open("log.txt", "a") as log:
            log.write("called\n")
        save_text(f"scratch_{number}.txt", number)
        return Path(f"scratch_{number}.txt").read_text()

    save_text("log.txt", "")
    node = hundred_over(divisor, tmp_path, [2, 4], **place)
    assert results(node) == [50, 25]

    save_text("log.txt", "")
    save_text("scratch_2.txt", "")

    assert plan_of(node).cached


def test_a_download_counts_as_the_tool_left_it(tmp_path):
    def divisor(_):
        if not (model := tmp_path / "model.txt").exists():
            save_text(model, 2)
        return model.read_text()

    node = hundred_over(divisor, tmp_path, [1, 2])
    assert (results(node), plan_of(node).cached) == ([50, 50], True)

    save_text("model.txt", 4)

    assert results(node) == [25, 25]


def test_a_result_is_not_stored_if_a_file_changed_between_its_rows(tmp_path):
    def overwrite(event):
        if event.status == "row_complete":
            node.workflow.on_progress = save_text("flat_1.txt", 4)

    save_text("flat_1.txt", 2)
    node = hundred_over(lambda number: Path(f"flat_{number}.txt").read_text(), tmp_path, [1, 1], on_progress=overwrite)
    with pytest.warns(UserWarning, match=r"not stored, since .*flat_1\.txt changed"):
        node.compute()

    assert (plan_of(node).rows_cached, results(node)) == (1, [25, 25])


def test_a_rows_warning_comes_once_and_again_from_the_cache(tmp_path, place):
    def doubtful(value):
        if value % 2:
            warn("It is odd.")
        return value

    node = hundred_over(doubtful, tmp_path, (1, 2, 5), **place)

    for _ in range(2):
        with pytest.warns(UserWarning, match="odd") as given:
            assert results(node) == [100, 50, 20]
        assert [str(each.message) for each in given] == ["divide: It is odd. (At '0', '2'.)"]
    assert plan_of(node).cached


def test_a_table_tool_is_observed(tmp_path):
    node = table_tool(lambda table: table.assign(result=100 // int((tmp_path / "flat.txt").read_text())))
    node = node(listed(tmp_path, a=1)[1])
    save_text("flat.txt", 2)
    assert (results(node), plan_of(node).cached) == ([50], True)

    save_text("flat.txt", 4)

    assert (plan_of(node).reason, results(node)) == ("flat.txt changed", [25])


@pytest.mark.parametrize("spread", [False, True])
def test_what_a_block_reads_counts(tmp_path, monkeypatch, place, spread):
    @tool(halo=0, block_shape=(4, 4))
    def corrected(image: Image) -> Image:
        return image // int((tmp_path / "flat.txt").read_text())

    if spread:
        monkeypatch.setattr("bioimageflow_nb.engine.rows.task_executor.SPREAD_VOXELS", 1)
        monkeypatch.setattr("bioimageflow_nb.authoring.writing.SMALL_VOXELS", 1)
    tifffile.imwrite("image.tif", np.full((8, 8), 100, "uint8"))
    with generated(tmp_path, [], **place)[0]:
        node = corrected(tmp_path / "image.tif")
    for flat, expected in (2, 50), (4, 25):
        save_text("flat.txt", flat)
        path = node.compute()["image"].item()

        assert np.unique(open_source(path)[...]).tolist() == [expected]
        assert str(tmp_path / "flat.txt") in provenance(path).files


def test_the_rows_of_a_failed_run_are_not_taken_over_once_what_they_read_has_changed(tmp_path, place):
    node = hundred_over(lambda value: int((tmp_path / "flat.txt").read_text()) - value, tmp_path, [0, 2], **place)
    save_text("flat.txt", 2)
    with pytest.raises(ZeroDivisionError):
        node.compute()

    save_text("flat.txt", 4)

    assert results(node) == [25, 50]


@pytest.mark.parametrize("spread", [False, True])
def test_blocks_of_an_old_flat_field_are_not_resumed_with_a_new_one(tmp_path, monkeypatch, place, spread):
    if spread:
        monkeypatch.setattr("bioimageflow_nb.engine.rows.task_executor.SPREAD_VOXELS", 1)
        monkeypatch.setattr("bioimageflow_nb.authoring.writing.SMALL_VOXELS", 1)

    @tool(halo=0, block_shape=(4, 4))
    def corrected(image: Image) -> Image:
        flat = int((tmp_path / "flat.txt").read_text())
        if flat == 2 and image.max() > 100:
            raise RuntimeError("interrupted")
        return image // flat

    tifffile.imwrite("image.tif", image := np.repeat([[100, 100, 200]], 4, 1).repeat(4, 0).astype("uint8"))
    with generated(tmp_path, [], **place)[0]:
        node = corrected(tmp_path / "image.tif")
    save_text("flat.txt", 2)
    with pytest.raises(Exception, match="interrupted"):
        node.compute()

    save_text("flat.txt", 4)

    assert np.array_equal(open_source(node.compute()["image"].item())[...], image // 4)


def test_the_other_files_of_an_ome_tiff_count(tmp_path):
    def describe(own):
        plane = '<TiffData FirstZ="{0}" PlaneCount="1"><UUID FileName="z{0}.ome.tif">urn:uuid:{0}</UUID></TiffData>'
        return f"""<?xml version="1.0"?>
            <OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{own}"><Image ID="Image:0">
            <Pixels ID="Pixels:0" SizeX="4" SizeY="4" SizeZ="2" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint8">
            <Channel ID="Channel:0:0"/>{plane.format(0)}{plane.format(1)}</Pixels></Image></OME>"""

    def save(z, value):
        tifffile.imwrite(f"z{z}.ome.tif", np.full((4, 4), value, "uint8"), description=describe(z), metadata=None)

    save(0, 2)
    with generated(tmp_path, [])[0]:
        node = GaussianSmooth()(image=Files()(path=tmp_path, pattern="z0.ome.tif")["path"], sigma=0)
    for value in 4, 6:
        save(1, value)

        assert tifffile.imread(node.compute()["image"].item())[:, 0, 0].tolist() == [2, value]


# Models in memory.


@functools.cache
def load_flat(plate):
    with open("loads", "a") as loads:
        loads.write(str(plate))
    return Path(f"flat_{plate}.txt").read_text()


def test_what_a_cached_loader_read_counts_for_the_rows_that_used_it_and_no_others(tmp_path, place):
    save_text("flat_1.txt", 2)
    save_text("flat_2.txt", 5)
    node = hundred_over(lambda plate: load_flat(plate), tmp_path, [1, 1, 1, 2, 2, 1], **place)
    assert results(node) == [50, 50, 50, 20, 20, 50]
    assert place or Path("loads").read_text() == "12"

    save_text("flat_1.txt", 4)

    assert (plan_of(node).reason, plan_of(node).rows_cached) == ("flat_1.txt changed", 2)
    assert results(node) == [25, 25, 25, 20, 20, 25]


@pytest.mark.parametrize("in_a_list", [False, True])
def test_what_a_cell_has_loaded_is_not_trusted(tmp_path, in_a_list):
    load = functools.cache(lambda plate: Path(f"flat_{plate}.txt").read_text())
    loaders = [load]
    node = hundred_over((lambda plate: loaders[0](plate)) if in_a_list else lambda plate: load(plate), tmp_path, [1, 1])
    for stale, fresh, expected in (1, 2, 50), (5, 4, 25):
        save_text("flat_1.txt", stale)
        loaders[0].cache_clear()
        loaders[0](1)
        save_text("flat_1.txt", fresh)

        assert results(node) == [expected] * 2


class Lazy(Read):
    model = None

    def process_row(self, arguments):
        if self.model is None:
            self.model = int((arguments.path.parents[1] / "model.txt").read_text())
        return self.Outputs(number=int(arguments.path.read_text()) // self.model)


def test_what_an_attribute_was_loaded_from_counts_for_later_rows_but_the_first_rows_image_does_not(tmp_path, place):
    save_text("model.txt", 2)
    node = Lazy()(path=listed(tmp_path, place, a=100, b=100, c=100)[1])
    assert node.compute()["number"].tolist() == [50] * 3
    write(tmp_path, a=200)
    assert plan_of(node).rows_cached == 2

    save_text("model.txt", 4)

    assert node.compute()["number"].tolist() == [50, 25, 25]


def test_an_attribute_does_not_outlive_the_constant_that_chose_it(tmp_path, place):
    class Chosen(ProcessingTool):
        models = {}  # noqa: RUF012

        class Inputs(Read.Outputs):
            pass

        Outputs = Read.Outputs

        def process_row(self, arguments):
            return self.Outputs(number=self.models.setdefault("only", arguments.number))

    with generated(tmp_path, [], **place)[0]:
        node = Chosen()(number=1)
    assert node.compute()["number"].item() == 1

    node.update(number=2)

    assert (node.compute()["number"].item(), Chosen.models) == (2, {})


def hidden_memos():
    class Holder:
        model = None

        def get(self, number):
            self.model = self.model or number
            return self.model

    class Shared:
        model = None

    def on_a_class(number):
        Shared.model = Shared.model or number
        return Shared.model

    def by_default(number, memo={}):  # noqa: B006
        return memo.setdefault("model", number)

    def on_itself(number):
        on_itself.model = getattr(on_itself, "model", number)
        return on_itself.model

    holder, models = Holder(), SimpleNamespace(by_name={})
    return holder.get, on_a_class, by_default, on_itself, lambda number: by_default(number, models.by_name)


@pytest.mark.parametrize("kind", range(5))
def test_a_memo_that_shows_only_as_it_is_filled_is_refused_every_time(tmp_path, place, kind):
    node = hundred_over(hidden_memos()[kind], tmp_path, [2, 4], **place)

    for _ in range(2):
        with pytest.raises(MemoError, match=r"(?s)Custom keeps values in .*@functools\.cache"):
            node.compute()
