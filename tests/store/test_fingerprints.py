import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

from bioimageflow_nb import IOModel, ProcessingTool, Workflow, as_source
from bioimageflow_nb.store import fingerprints
from tests.abilities import needs_symlinks
from tests.toys import Read, Scale, calls_of, generated, listed, write


class Sum(ProcessingTool):
    Inputs, Outputs = Read.Inputs, Read.Outputs

    def process_row(self, arguments):
        return self.Outputs(number=as_source(arguments.path)[...].sum())


def reader(kind, read):
    class Reader(ProcessingTool):
        Inputs = type("Inputs", (IOModel,), {"__annotations__": {"given": kind}})
        Outputs = Read.Outputs

        def process_row(self, arguments):
            return self.Outputs(number=int(Path(read(arguments.given)).read_text()))

    return Reader()


def overwrite_keeping_times(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_f7_an_overwritten_tiff_is_noticed(tmp_path):
    with Workflow(tmp_path / "store"):
        node = Sum()(path=tmp_path / "a.tif")

    for value, total in ((1, 64), (2, 128)):
        tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), value, "uint8"))
        assert node.compute()["number"].item() == total


def test_f7_a_rewritten_chunk_of_a_zarr_is_noticed(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(8, 8), dtype="uint8")
    with Workflow(tmp_path / "store"):
        node = Sum()(path=tmp_path / "a.zarr")

    for value, total in ((1, 64), (2, 128)):
        array[:] = value
        assert node.compute()["number"].item() == total


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        (Path | None, lambda path: path, lambda path: path),
        (list[Path], lambda path: [path], lambda paths: paths[0]),
        (dict[str, Path], lambda path: {"a": path}, lambda paths: paths["a"]),
        (Path, lambda path: path.parent, lambda folder: folder / "a.txt"),
    ],
    ids=["optional", "list", "dict", "folder"],
)
@pytest.mark.parametrize("is_column", [False, True])
def test_a_path_is_fingerprinted_in_any_form(tmp_path, kind, given, read, is_column):
    write(tmp_path, a=1)
    wf, column = generated(tmp_path, [given(tmp_path / "data/a.txt")])
    with wf:
        node = reader(kind, read)(given=column if is_column else given(tmp_path / "data/a.txt"))
    node.compute()

    overwrite_keeping_times(tmp_path / "data/a.txt", "2")

    assert node.compute()["number"].item() == 2


def test_a_column_of_paths_is_fingerprinted_even_for_a_text_input(tmp_path):
    node = reader(str, str)(given=listed(tmp_path, a=1)[1]["path"])
    node.compute()

    write(tmp_path, a=2)

    assert node.compute()["number"].item() == 2


@pytest.mark.parametrize("store", ["data", "data/results"])
def test_a_folder_that_holds_the_store_is_fingerprinted_without_it(tmp_path, store):
    write(tmp_path, a=1)
    with Workflow(tmp_path / store) as wf:
        node = reader(Path, lambda folder: folder / "a.txt")(given=tmp_path / "data")
    node.compute()
    assert wf.plan()[node.name].cached

    write(tmp_path, a=2)

    assert node.compute()["number"].item() == 2


@needs_symlinks
def test_a_link_counts_by_what_it_points_to(tmp_path):
    _, files = listed(tmp_path)
    (tmp_path / "data/link.txt").symlink_to(tmp_path / "target")
    node = Read()(path=files)

    for number in (1, 2):
        (tmp_path / "target").write_text(str(number))
        assert node.compute()["number"].item() == number


def test_an_unchanged_file_is_not_read_again_even_by_a_new_workflow(tmp_path, monkeypatch):
    Read()(path=Scale()(path=listed(tmp_path, a=1)[1])["scaled"]).compute()
    monkeypatch.setattr(fingerprints, "content_digest", pytest.fail)

    assert calls_of(Read()(path=Scale()(path=listed(tmp_path)[1])["scaled"])) == []


def test_a_very_large_file_is_not_read_whole_and_an_edit_that_keeps_its_times_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "CONTENT_LIMIT", 2)
    monkeypatch.setattr(fingerprints, "content_digest", pytest.fail)
    node = Read()(path=listed(tmp_path, a=100)[1])
    assert [calls_of(node), calls_of(node)] == [["Read a"], []]

    overwrite_keeping_times(tmp_path / "data/a.txt", "200")

    assert node.compute()["number"].item() == 200


def test_on_request_a_file_is_trusted_by_its_path(tmp_path):
    node = Read()(path=listed(tmp_path, {"fingerprint": "path"}, a=1)[1])
    node.compute()

    write(tmp_path, a=2)

    assert node.compute()["number"].item() == 1


def test_a_row_whose_output_comes_out_the_same_leaves_those_downstream_cached(tmp_path):
    scale = Scale()(path=listed(tmp_path, zero=0, one=1)[1])
    node = Read()(path=scale["scaled"])
    node.compute()

    scale.update(factor=3)

    assert calls_of(node) == ["Read one", "Scale one", "Scale zero"]
