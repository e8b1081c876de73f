"""What the drives of Windows and of Macs do differently. Each case runs on the real drive, or on a simulated one."""

import errno
import os
import shutil
import sys
import tempfile
import threading
import unicodedata
from pathlib import Path

import numpy as np
import psutil
import pytest

from bioimageflow_nb import Storage, Workflow, create_shared_output, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.authoring.memory import memory_limit
from bioimageflow_nb.core import shm
from bioimageflow_nb.core.disk import lengths
from bioimageflow_nb.core.observing import observing
from bioimageflow_nb.execution import config
from bioimageflow_nb.sources import create_source, write_tiff
from bioimageflow_nb.store.files import STORE_MARKER
from tests.abilities import needs_symlinks
from tests.faults.disk import refusing
from tests.toys import Read, Scale, calls_of, listed


def ignores_case(folder):
    (folder / "probe").touch()
    return (folder / "PROBE").exists()


def test_a_store_is_removed_with_its_read_only_results(tmp_path):
    wf, files = listed(tmp_path, a=1)
    assert not Path(Scale()(path=files).compute()["scaled"].item()).stat().st_mode & 0o222

    samples.remove_folder(wf.storage_path)
    samples.remove_folder(wf.storage_path)

    assert os.listdir(tmp_path) == ["data"]


def test_a_copy_of_a_read_only_result_can_be_overwritten(tmp_path):
    write_tiff(tmp_path / "a.tif", np.ones((4, 4), "uint8"))
    with Workflow(tmp_path / "store"):
        stored = t.SaveOmeZarr()(image=tmp_path / "a.tif").compute()["path"].item()
    copy = shutil.copytree(stored, tmp_path / "copy.ome.zarr")

    create_source(copy, (2, 2), "uint8", axes="YX", overwrite=True)

    assert open_source(copy)[...].tolist() == [[0, 0], [0, 0]]


def test_outputs_are_exported_as_copies_where_there_are_no_links(tmp_path):
    wf, files = listed(tmp_path, a=1)
    Scale()(path=files).compute()

    with refusing(errno.EPERM, "symlink"):
        (shown,) = wf.export_outputs()

    assert (shown.is_symlink(), shown.read_text()) == (False, "2")


def test_a_run_waits_for_a_virus_scanner_that_holds_its_files(tmp_path):
    wf, files = listed(tmp_path, a=1)
    Scale()(path=files, name="scale").compute()
    (shown,) = wf.export_outputs(mode="copy")
    (tmp_path / "data/a.txt").write_text("5")
    wf.compute()

    with shown.open() as held:
        (release := threading.Timer(0.3, held.close)).start()
        assert [path.read_text() for path in wf.export_outputs(mode="copy")] == ["10"]
    release.join()


def test_files_on_two_drives_are_listed_and_cached(tmp_path):
    """Under Wine and on GitHub's Windows, the checkout and the temporary folder lie on two drives."""
    (tmp_path / "a.txt").write_text("1")
    given = [tmp_path / "a.txt", Path(__file__)]
    with Workflow(tmp_path / "store") as wf:
        files = t.Files()(files=given, name="files")
        Read()(path=files, name="read")

    with pytest.warns(UserWarning, match="1 row failed"):
        assert wf.compute("read", on_error="continue")["number"].tolist() == [1]
    assert sorted(files.compute()["path"]) == sorted(map(str, given))
    assert wf.plan()["read"].rows_cached == 1


def test_a_file_that_windows_copies_by_itself_counts_as_read(tmp_path):
    (flat := tmp_path / "flat").touch()

    with observing() as reads:
        sys.audit("_winapi.CopyFile2", str(flat), str(tmp_path / "copy"), 0)  # Wine lacks that function.

    assert (list(reads.stamps), reads.written) == ([("file", str(flat))], {str(tmp_path / "copy")})


def test_a_lease_ends_with_its_process_although_another_has_its_number(tmp_path, monkeypatch):
    leases = Storage(tmp_path).leases
    monkeypatch.setattr("bioimageflow_nb.store.running.leases.sys", type("sys", (), {"platform": "win32"}))
    with leases.held("run", "mine"):
        assert len(leases.live("run")) == 1
        monkeypatch.setattr(psutil.Process, "create_time", lambda process: 1.0)
        assert leases.live("run") == []


@pytest.mark.parametrize("names", [("cell", "CELL"), [unicodedata.normalize(form, "é") for form in ("NFC", "NFD")]])
def test_rows_whose_names_a_mac_would_mix_up_get_different_files(tmp_path, names):
    given = [tmp_path / f"{number}/{name}.txt" for number, name in enumerate(names)]
    for number, path in enumerate(given):
        path.parent.mkdir()
        path.write_text(str(number))
    with Workflow(tmp_path / "store"):
        scaled = Scale()(path=t.Files()(files=given)).compute()["scaled"].map(Path)

    assert [path.read_text() for path in scaled] == ["0", "2"]
    assert len({unicodedata.normalize("NFC", path.name).lower() for path in scaled}) == 2


def test_two_tables_whose_names_a_mac_would_mix_up_are_refused(tmp_path):
    wf, files = listed(tmp_path, a=1)
    for form in ("NFC", "NFD"):
        t.SaveTable()(files, path=tmp_path / unicodedata.normalize(form, "é.csv"))

    with pytest.raises(Exception, match="both write"):
        wf.compute()


def test_nodes_whose_names_the_drive_would_mix_up_are_refused(tmp_path):
    wf, files = listed(tmp_path, a=1)
    Scale()(path=files, name="mask"), Scale()(path=files, factor=3, name="Mask")
    if not ignores_case(tmp_path):
        assert len(wf.compute("mask", "Mask")) == 2
        (wf.storage_path / STORE_MARKER.upper()).touch()

    with pytest.raises(ValueError, match="cannot tell the names of the nodes 'mask' and 'Mask' apart"):
        wf.compute()


def test_an_array_is_known_under_another_spelling_of_its_name(tmp_path, monkeypatch):
    first = create_source(tmp_path / "a.zarr", (4,), "uint8")
    if not ignores_case(tmp_path):
        assert not first.shares_storage(create_source(tmp_path / "A.zarr", (4,), "uint8"))
        monkeypatch.setattr(os.path, "samefile", lambda one, other: one.lower() == other.lower())

    assert first.shares_storage(open_source(tmp_path / "A.zarr"))


def test_a_store_works_among_the_companions_that_a_mac_gives_each_file_on_a_foreign_drive(tmp_path):
    wf, files = listed(tmp_path, a=1)
    scale = Scale()(path=files)
    wf.compute()
    for path in list(tmp_path.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")
    companions = set(tmp_path.rglob("._*"))
    (tmp_path / "data/b.txt").write_text("2")

    assert calls_of(scale) == ["Scale b"]
    assert set(tmp_path.rglob("._*")) == companions
    wf.clean()
    assert [path.read_text() for path in wf.export_outputs()] == ["2", "4"]


@needs_symlinks
def test_a_temporary_file_is_no_dependency_under_its_real_path_either(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "var").symlink_to("private")

    with observing([str(tmp_path / "var")]) as reads, tempfile.TemporaryDirectory(dir=tmp_path / "var") as folder:
        Path(folder, "a").touch()
        (tmp_path / "private" / Path(folder).name / "a").read_bytes()

    assert not reads.stamps


def test_on_windows_a_name_neither_ends_in_a_dot_nor_outgrows_its_folder(monkeypatch):
    monkeypatch.setattr(lengths, "LONGEST_PATH", 259)
    names = [f"{'a' * 90}{middle}{'b' * 50}/{'c' * 99}.ome.tif" for middle in "12"]

    fitted = [lengths.fitted(name, "x" * 160) for name in names]

    assert lengths.fitted("day 1./a.tif", "x" * 160) == "day 1_/a.tif"
    assert [(len(name), name[-8:]) for name in set(fitted)] == [(65, ".ome.tif")] * 2


def test_a_mac_takes_the_names_of_our_segments_and_a_longer_one_is_refused(monkeypatch):
    monkeypatch.setattr(shm, "sys", type("sys", (), {"platform": "darwin"}))

    with create_shared_output([1]) as array:
        shm.unlink_segment(array.name)
    assert len(f"/{array.name}") <= 31
    with pytest.raises(ValueError, match="macOS allows"), create_shared_output([1], name="x" * 31):
        pass


def test_cores_and_memory_are_known_without_affinity_and_proc(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)

    assert config.available_cpus() == os.cpu_count()
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
