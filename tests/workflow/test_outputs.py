import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from bioimageflow_nb import (
    CacheCorruptionError,
    IOModel,
    OutputView,
    ProcessingTool,
    Storage,
    Template,
    Workflow,
    provenance,
)
from bioimageflow_nb.store.files import files_under
from bioimageflow_nb.store.outputs import exports
from bioimageflow_nb.store.outputs.links import followed
from bioimageflow_nb.tools import Collect
from tests.abilities import USUAL_VIEW, VIEW_MODES, needs_symlinks
from tests.toys import Scale, calls_of, listed, row_tool, write


class Unpack(ProcessingTool):
    class Inputs(IOModel):
        path: Path

    class Outputs(IOModel):
        folder: Path = Template("deep/{path.stem}.zarr")

    def process_row(self, arguments):
        (arguments.folder / "0").mkdir(parents=True)
        shutil.copyfile(arguments.path, arguments.folder / "0" / "chunk")
        return self.Outputs(folder=arguments.folder)


def scaling(tmp_path, view=None, **numbers):
    wf, files = listed(tmp_path, {"output_view": view}, **(numbers or {"a": 1, "b": 2}))
    return wf, Scale()(path=files["path"], name="scale")


def shown(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {
        path.relative_to(folder).as_posix().removesuffix(".bioimageflow-link.json"): Path(
            followed(str(path))
        ).read_text()
        for path in files
    }


@pytest.mark.parametrize("scope", ["latest", "runs", "both"])
@pytest.mark.parametrize("mode", VIEW_MODES)
def test_each_mode_and_scope_shows_the_files_even_after_the_store_has_moved(tmp_path, mode, scope):
    wf, _ = scaling(tmp_path, {"mode": mode, "scope": scope})
    wf.compute()
    root = wf.storage_path.rename(tmp_path / "moved")

    run = json.loads((root / "provenance_graph.json").read_text())["run_id"]
    folders = {"latest": "latest/scale", "runs": f"runs/{run}/nodes/scale/outputs/assets"}
    expected = [folder for name, folder in folders.items() if scope in (name, "both")]
    assert shown(root / "outputs") == {f"{f}/{name}.txt": n for f in expected for name, n in (("a", "2"), ("b", "4"))}
    first = min((root / "outputs" / expected[0]).glob("a*"))
    assert (first.is_symlink(), first.lstat().st_nlink > 1) == (mode == "symlink", mode == "hardlink")


@pytest.mark.parametrize("mode", VIEW_MODES)
def test_a_folder_is_one_output(tmp_path, mode):
    wf, files = listed(tmp_path, a=7)
    Unpack()(path=files["path"], name="unpack").compute()

    (path,) = wf.export_outputs(mode=mode)

    assert path.parent == wf.storage_path / "outputs/latest/unpack/deep"
    assert Path(followed(str(path)), "0/chunk").read_text() == "7"


def test_no_view_is_the_default(tmp_path):
    wf, _ = scaling(tmp_path)
    wf.compute()

    assert wf.output_view.to_dict() == {"mode": "none", "scope": "latest"}
    assert not (wf.storage_path / "outputs").exists()


def test_one_more_image_costs_one_copy_and_a_few_inodes(tmp_path):
    wf, _ = scaling(tmp_path, "copy", **{f"n{number}": number for number in range(60)})
    wf.compute()
    before = {path.lstat().st_ino for path in wf.storage_path.rglob("*")}
    write(tmp_path, z=9)
    wf.compute()

    assert len(shown(wf.storage_path / "outputs")) == 61
    assert len({path.lstat().st_ino for path in wf.storage_path.rglob("*")} - before) < 40


@pytest.mark.parametrize("mode", VIEW_MODES)
def test_latest_follows_the_results_and_keeps_what_a_person_put_there(tmp_path, mode):
    wf, scale = scaling(tmp_path, mode)
    wf.compute()
    folder = wf.storage_path / "outputs/latest/scale"
    (folder / "rois.txt").write_text("mine")
    (tmp_path / "data/b.txt").unlink()
    scale.update(factor=10)
    wf.compute()

    assert shown(folder) == {"a.txt": "10", "rois.txt": "mine"}
    assert os.listdir(folder.parent) == ["scale"]


def test_an_edited_copy_is_set_aside(tmp_path):
    wf, _ = scaling(tmp_path, "copy", a=1)
    wf.compute()
    folder = wf.storage_path / "outputs/latest/scale"
    (folder / "a.txt").write_text("corrected")

    assert calls_of(wf) == []
    assert (folder / "a.txt").read_text() == "2"
    assert [path.read_text() for path in folder.glob("edited-*/a.txt")] == ["corrected"]


@needs_symlinks
def test_a_failed_view_warns_and_leaves_the_former_one_but_a_failed_export_raises(tmp_path, monkeypatch):
    wf, scale = scaling(tmp_path, "symlink")
    wf.compute()
    scale.update(factor=3)

    def refuse(*arguments, **options):
        raise OSError(errno.ENOTSUP, "no links here")

    monkeypatch.setattr(os, "symlink", refuse)
    with pytest.warns(UserWarning, match="outputs/ is not up to date.*no links here"):
        assert len(wf.compute(scale)) == 2
    with pytest.raises(OSError, match="no links here"):
        wf.export_outputs(mode="symlink")

    assert shown(wf.storage_path / "outputs/latest") == {"scale/a.txt": "2", "scale/b.txt": "4"}
    found = Storage(wf.storage_path).probe_output_view_mode("symlink")
    assert (found.supported, found.code) == (False, "filesystem_unsupported")


def test_the_former_folder_is_put_back_if_the_new_one_cannot_be_installed(tmp_path, monkeypatch):
    wf, scale = scaling(tmp_path)
    wf.compute()
    wf.export_outputs()
    scale.update(factor=3)
    wf.compute()
    rename = os.rename
    monkeypatch.setattr(exports.os, "rename", lambda old, new: rename("absent" if old.endswith(".tmp") else old, new))

    with pytest.raises(FileNotFoundError):
        wf.export_outputs()

    assert shown(wf.storage_path / "outputs/latest") == {"scale/a.txt": "2", "scale/b.txt": "4"}


def test_the_nodes_that_finished_are_shown_when_a_later_one_fails(tmp_path):
    wf, scale = scaling(tmp_path, USUAL_VIEW)
    failing_at_b = row_tool(lambda self, arguments, _: self.Outputs(result=1 // (Path(arguments.value).stem != "b")))
    failing_at_b(value=scale["scaled"])

    with pytest.raises(ZeroDivisionError):
        wf.compute()

    assert shown(wf.storage_path / "outputs/latest") == {"scale/a.txt": "2", "scale/b.txt": "4"}


def test_the_rows_that_finished_beside_a_failed_one_are_shown_and_traced_but_are_no_hit(tmp_path):
    wf, scale = scaling(tmp_path, "copy", a=1, b="bad", c=3)
    Scale()(path=Collect()(scale)["scaled"], factor=10, name="again")
    with pytest.warns(UserWarning, match="1 row failed"):
        wf.compute(on_error="continue")
    wf.clean(keep_runs=0)
    latest = wf.storage_path / "outputs/latest"

    assert shown(latest) == {"scale/a.txt": "2", "scale/c.txt": "6", "again/a.txt": "20", "again/c.txt": "60"}
    assert list(provenance(latest / "again/c.txt").files) == [str(tmp_path / "data/c.txt")]
    assert [name for name, entry in wf.plan().items() if entry.cached] == ["files"]
    write(tmp_path, b=2)
    assert calls_of(wf) == ["Scale b", "Scale b"]
    assert shown(latest / "again") == {"a.txt": "20", "b.txt": "40", "c.txt": "60"}


def test_an_earlier_run_can_be_exported_and_another_workflow_is_not(tmp_path):
    wf, scale = scaling(tmp_path)
    with pytest.raises(CacheCorruptionError, match="no successful run"):
        wf.export_outputs(scope="runs")
    wf.compute()
    first = json.loads((wf.storage_path / "provenance_graph.json").read_text())["run_id"]
    scale.update(factor=3)
    wf.compute()
    other, files = listed(tmp_path, {"name": "other"})
    Scale()(path=files["path"], factor=100, name="scale")
    other.compute()

    assert [path.read_text() for path in wf.export_outputs(scope="runs", run_id=first)] == ["2", "4"]
    assert [path.read_text() for path in wf.export_outputs(scope="both")] == ["3", "6", "3", "6"]
    with pytest.raises(ValueError, match="has no run"):
        wf.export_outputs(scope="runs", run_id="../..")


def test_a_view_does_not_change_the_fingerprint_of_a_folder_around_the_store(tmp_path):
    scaling(tmp_path, OutputView("copy", "both"))[0].compute()

    assert [name for name, _ in files_under(str(tmp_path))] == ["data/a.txt", "data/b.txt"]


def test_bad_values_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"mode must be one of none, pointer.*'link'"):
        Workflow(tmp_path, output_view="link")
    with pytest.raises(ValueError, match="scope must be"):
        OutputView("copy", "all")
    with pytest.raises(ValueError, match="needs a mode"):
        Workflow(tmp_path).export_outputs(mode="none")


def test_a_probe_leaves_nothing_behind(tmp_path):
    modes = ["none", "pointer", USUAL_VIEW, "copy", "hardlink", "link"]

    found = [Storage(tmp_path).probe_output_view_mode(mode) for mode in modes]

    assert [each.code for each in found] == ["ok"] * 5 + ["invalid_mode"]
    assert os.listdir(tmp_path) == []


def test_the_graph_of_the_last_run_is_written(tmp_path):
    wf, _ = scaling(tmp_path)
    wf.compute()

    graph = json.loads((wf.storage_path / "provenance_graph.json").read_text())

    assert graph["edges"] == [{"source": "files", "column": "path", "target": "scale", "input": "path"}]
    assert graph["nodes"][1]["parameters"] == {"factor": 2}
    assert graph["nodes"][1]["record_id"] == wf.plan()["scale"].selected_record_id


def test_the_examples_in_the_manual_run(manual):
    assert manual("outputs").run()["freed"].runs == 2


def test_a_nested_node_has_a_nested_folder_and_can_be_traced_and_cleaned(tmp_path):
    with Workflow(name="inner") as inner:
        inner.output("scaled", Scale()(path=inner.input("path", Path), name="scale")["scaled"])
    wf, files = listed(tmp_path, {"output_view": USUAL_VIEW}, a=1)
    with wf:
        inner(path=files["path"], name="outer")
    wf.compute()
    wf.clean(keep_runs=0, keep_others=False)

    assert shown(wf.storage_path / "outputs/latest") == {"outer/scale/a.txt": "2"}
    assert list(provenance(wf.storage_path / "outputs/latest/outer/scale/a.txt").steps) == ["files", "outer/scale"]
    assert calls_of(wf) == []
