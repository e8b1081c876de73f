"""Files that change under a run, and stored files from another time."""

import errno
import os
from pathlib import Path

import pytest

from bioimageflow_nb import InputChangedError, IOModel, provenance
from bioimageflow_nb.core.disk.journal import journal_line
from tests.faults.scenes import build, numbers
from tests.toys import Read, Unlucky, calls_of, listed, table_tool, write


def once_at(wf, node, status, action):
    def listen(event):
        if (event.node_name, event.status) == (node, status):
            wf.on_progress = None
            action()

    wf.on_progress = listen


@pytest.mark.parametrize(
    ("change", "error"), [(Path.unlink, FileNotFoundError), (lambda path: path.write_text("9"), InputChangedError)]
)
def test_an_input_that_goes_or_changes_before_its_turn_fails_alone(tmp_path, change, error):
    write(tmp_path, a=1, b=2, c=3)
    wf = build(tmp_path / "store")
    once_at(wf, "scale", "row_complete", lambda: change(tmp_path / "data/b.txt"))

    with pytest.raises(error, match=r"b\.txt"):
        wf.compute()

    write(tmp_path, b=2)
    assert calls_of(wf) == ["Read b", "Read c", "Scale b", "Scale c"]
    assert numbers(wf) == [2, 4, 6]


def test_an_input_that_is_touched_before_its_turn_is_no_fault(tmp_path):
    write(tmp_path, a=1, b=2)
    wf = build(tmp_path / "store")
    once_at(wf, "scale", "row_complete", lambda: os.utime(tmp_path / "data/b.txt", (1, 1)))

    assert numbers(wf) == [2, 4]


def test_an_input_that_is_copied_over_itself_while_it_is_read_gives_no_result(tmp_path):
    with pytest.raises(InputChangedError, match=r"a\.txt changed"):
        Unlucky()(path=listed(tmp_path, a=12)[1]).compute()


def test_a_constant_input_that_is_copied_over_itself_while_it_is_read_leaves_nothing_stored(tmp_path):
    wf, _ = listed(tmp_path, a=12)

    with wf, pytest.warns(UserWarning, match=r"not stored, since .*a\.txt changed"):
        Unlucky()(path=tmp_path / "data/a.txt", name="unlucky").compute()

    assert wf.plan()["unlucky"].rows_cached == 0


def test_a_checkpoint_is_dropped_once_its_input_was_written_to_although_the_content_is_back(tmp_path):
    class Interrupted(Read):
        def process_row(self, arguments, *, task):
            if (part := task.checkpoint_dir / "part").exists():
                return self.Outputs(number=int(part.read_text()))
            if (arguments.path.parents[1] / "unlucky").exists():
                arguments.path.write_text("2")
            part.write_text(arguments.path.read_text())
            raise RuntimeError("interrupted")

    node = Interrupted()(path=listed(tmp_path, a=1)[1])
    (tmp_path / "unlucky").touch()
    with pytest.raises(RuntimeError, match="interrupted"):
        node.compute()
    (tmp_path / "unlucky").unlink()
    write(tmp_path, a=1)

    with pytest.raises(RuntimeError, match="interrupted"):  # It starts anew.
        node.compute()

    assert node.compute()["number"].tolist() == [1]


def test_a_file_that_a_reader_holds_open_as_on_windows_is_replaced_a_moment_later(tmp_path, monkeypatch):
    def refusing_at_first(change):
        refused = set()

        def patched(path, *others):
            if path not in refused and (others or path.endswith(".run")):
                refused.add(path)
                raise PermissionError(errno.EACCES, "The process cannot access the file")
            change(path, *others)

        return patched

    write(tmp_path, a=1)
    monkeypatch.setattr(os, "replace", refusing_at_first(os.replace))
    monkeypatch.setattr(os, "unlink", refusing_at_first(os.unlink))

    assert numbers(build(tmp_path / "store")) == [2]


@pytest.mark.parametrize("execution", ["parallel", "sequential"])
def test_a_stored_output_that_is_cut_short_in_mid_run_poisons_no_row_downstream(tmp_path, execution):
    def truncate():
        (path,) = (tmp_path / "store").rglob("b.txt")
        path.chmod(0o644)
        os.truncate(path, 1)

    write(tmp_path, a=10, b=20)
    wf = build(tmp_path / "store", execution=execution)
    wf.on_progress = lambda event: (event.node_name, event.row_index) == ("scale", "b.txt") and truncate()

    with pytest.raises(InputChangedError, match=r"b\.txt has 1 bytes instead of 2.*wf.invalidate"):
        wf.compute()

    wf.on_progress = None
    wf.invalidate("scale")
    assert calls_of(wf) == ["Read b", "Scale b"]
    assert numbers(wf) == [20, 40]


def test_rows_that_saw_a_passing_file_in_a_constant_folder_are_not_kept(tmp_path):
    class Count(Read):
        class Inputs(IOModel):
            path: Path
            folder: Path

        def process_row(self, arguments):
            return self.Outputs(number=len(os.listdir(arguments.folder)))

    (folder := tmp_path / "flat-fields").mkdir()
    wf, files = listed(tmp_path, a=1, b=2)
    count = Count()(path=files["path"], folder=folder, name="count")
    count.compute()
    write(tmp_path, c=3, d=4)
    once_at(wf, "count", "row_complete", (folder / "passing").touch)
    with pytest.warns(UserWarning, match="not stored, since .*flat-fields changed"):
        count.compute()

    (folder / "passing").unlink()

    assert wf.plan()["count"].rows_cached == 2
    assert count.compute()["number"].tolist() == [0, 0, 0, 0]


def test_every_stored_file_has_a_version_and_a_newer_one_is_refused_by_name(tmp_path):
    write(tmp_path, a=1)
    store = tmp_path / "store"
    (pointer,) = (build(store, output_view="pointer").compute(), build(store).export_outputs(mode="pointer"))[1]
    files = [path for path in store.rglob("*") if path.is_file() and path.suffix not in (".txt", ".lock")]
    assert all(b'"version":2' in path.read_bytes().replace(b": ", b":") for path in files)

    def use():
        build(store).plan()
        build(store).storage_usage()
        provenance(pointer)

    never_read = ("provenance_graph.json", "record.bioimageflow-link.json", "dataframe.parquet")
    for path in (path for path in files if path.name not in never_read):
        sound = path.read_bytes()
        is_journal = path.suffix == ".journal"
        path.write_bytes(journal_line({"version": 3}) if is_journal else sound.replace(b'n": 2', b'n": 3', 1))
        with pytest.raises(ValueError, match=f"{path.name} has format 3, from a newer bioimageflow-nb"):
            use()
        path.write_bytes(sound)


def test_an_empty_marker_as_a_power_cut_leaves_it_does_no_harm(used_store):
    (used_store / "bioimageflow-store.json").write_bytes(b"")

    assert calls_of(build(used_store)) == ["Read b", "Scale b"]


def test_an_input_that_is_copied_over_itself_while_a_table_tool_reads_it_leaves_nothing_stored(tmp_path):
    def read(table):
        (path,) = map(Path, table["path"])
        path.write_text("1")
        table["number"] = int(path.read_text())
        path.write_text("12")
        return table

    with pytest.warns(UserWarning, match=r"not stored, since .*a\.txt changed"):
        table_tool(read)(listed(tmp_path, a=12)[1]).compute()


def test_the_plan_names_an_edit_although_a_bad_file_has_let_no_run_finish(tmp_path):
    write(tmp_path, a=1, b="bad")
    with pytest.warns(UserWarning, match="1 row failed"):
        build(tmp_path / "store").compute(on_error="continue")

    plan = build(tmp_path / "store", factor=3).plan()

    assert (plan["scale"].reason, plan["read"].reason) == ("factor: 2 → 3", "after scale")
