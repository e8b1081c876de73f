"""Whatever writes outside the store loses nothing of the user's."""

import stat
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bioimageflow_nb import BindingError, Workflow, blocks, samples
from bioimageflow_nb.cli import main
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import Files, GaussianSmooth, Generate, ReadTable, SaveTable
from tests.abilities import HAS_SYMLINKS, needs_permissions

NAMES = ["t.csv", "t.tsv", "t.xlsx", "t.parquet", "t.html", "t.json", "t.zip"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, value=1):
    with Workflow("store") as wf:
        node = Generate()(column_name="x", values=[value])
    if name.endswith(".html"):
        wf.report(name)
    elif name.endswith((".json", ".zip")):
        wf.export(name)
    else:
        SaveTable()(node, path=name).compute()


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("name", NAMES)
def test_our_own_file_is_replaced_and_keeps_its_mode_and_its_link(name):
    write(name)
    Path(name).chmod(0o600)
    before = Path(name).read_bytes()
    mode, given = mode_of(name), Path(f"link{name}" if HAS_SYMLINKS else name)
    if HAS_SYMLINKS:
        given.symlink_to(name)

    write(str(given), 2)

    assert Path(name).read_bytes() != before
    assert (mode_of(name), given.is_symlink()) == (mode, HAS_SYMLINKS)


@pytest.mark.parametrize("name", NAMES)
def test_a_read_only_file_and_a_foreign_one_stay(name):
    write(name)
    Path(name).chmod(0o444)
    Path(f"my{name}").write_text("row,column,drug\nA,1,DMSO\n")

    with pytest.raises(PermissionError, match="is read-only"):
        write(name, 2)
    with pytest.raises(FileExistsError, match="holds something other than"):
        write(f"my{name}")

    assert Path(f"my{name}").read_text() == "row,column,drug\nA,1,DMSO\n"


@pytest.mark.parametrize("edit", [lambda book: book.create_sheet("Notes"), lambda book: book.active.cell(2, 3, "dim")])
def test_a_workbook_that_was_edited_stays(edit):
    write("t.xlsx")
    edit(book := openpyxl.load_workbook("t.xlsx"))
    book.save("t.xlsx")
    before = Path("t.xlsx").read_bytes()

    with pytest.raises(FileExistsError, match="as SaveTable wrote it"):
        write("t.xlsx", 2)

    assert Path("t.xlsx").read_bytes() == before


def test_a_table_that_pandas_saved_stays():
    pd.DataFrame({"dose": [1]}).to_parquet("t.parquet")

    with pytest.raises(FileExistsError):
        write("t.parquet")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_table_does_not_replace_the_file_that_it_is_made_from(name):
    write(name)
    with Workflow("store") as wf:
        SaveTable()(ReadTable()(path=name, name="reader"), path=name)

    with pytest.raises(BindingError, match=f"would replace .*{name}, which 'reader' reads"):
        wf.compute()


@pytest.mark.parametrize("other", ["t.csv", "./folder/../T.csv"])
def test_two_nodes_do_not_write_one_file(other):
    with Workflow("store") as wf:
        first = SaveTable()(Generate()(column_name="x", values=[1]), path="t.csv", name="first")
        SaveTable()(Generate()(column_name="x", values=[2]), path=other, name="second")

    for run in (wf.compute, first.compute, Workflow.from_dict(wf.to_dict()).compute):
        with pytest.raises(BindingError, match="'first' and 'second' both write"):
            run()
    assert not Path("t.csv").exists()

    wf.nodes["second"].disable()
    wf.compute()
    assert pd.read_csv("t.csv")["x"].tolist() == [1]


def test_two_calls_of_one_workflow_do_not_write_one_file():
    with Workflow(name="inner") as inner:
        SaveTable()(Generate()(column_name="x", values=[1]), path="t.csv", name="saved")
    with Workflow("store") as outer:
        inner(name="a"), inner(name="b")

    with pytest.raises(BindingError, match="'a/saved' and 'b/saved' both write"):
        outer.compute()


@pytest.mark.parametrize("name", NAMES)
def test_a_url_does_not_become_a_folder(tmp_path, name):
    with pytest.raises(ValueError, match="is a URL") as caught:
        write(f"s3://ada:SESAME@bucket/{name}")

    assert "SESAME" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_no_command_or_sample_makes_a_folder_of_a_url(tmp_path, capsys):
    write("t.json")
    for command in (["demo", "--results"], ["tutorials"], ["run", "t.json", "--results"]):
        assert main([*command, "s3://bucket/x"]) == 1
        assert "is a URL" in capsys.readouterr().err
    for call in (samples.write_nuclei, samples.write_plate, samples.write_volume):
        with pytest.raises(ValueError, match="is a URL"):
            call("s3://bucket/x.zarr")
    with pytest.raises(ValueError, match="is a URL"):
        Workflow.import_archive("t.json", "s3://bucket/x")

    assert [each.name for each in tmp_path.iterdir()] == ["t.json"]


def test_no_array_is_written_to_a_folder_named_like_a_url(tmp_path):
    with pytest.raises(ValueError, match="only a local"):
        blocks.copy(np.eye(4), "s3://bucket/x.zarr")
    with pytest.raises(ValueError, match="is a URL"):
        write_tiff("s3://bucket/x.tif", np.eye(4))

    assert list(tmp_path.iterdir()) == []


def test_samples_leave_a_plate_map_alone():
    Path("plate_map.csv").write_text("mine")

    samples.write_plate(".")

    assert Path("plate_map.csv").read_text() == "mine"


@needs_permissions
def test_private_outputs_stay_private():
    with Workflow("store", output_view="copy") as wf:
        smooth = GaussianSmooth()(image=Files()(path=samples.write_nuclei(".", 1))["path"], sigma=1, name="smooth")
    wf.compute()
    (copy,) = Path("store/outputs/latest/smooth").glob("*.tif")
    before = copy.read_bytes()
    copy.chmod(0o600)
    copy.parent.chmod(0o700)

    smooth.update(sigma=2)
    wf.compute()

    assert copy.read_bytes() != before
    assert (mode_of(copy), mode_of(copy.parent)) == (0o600, 0o700)
