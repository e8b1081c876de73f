"""Names with the characters that shells, URLs, patterns and row labels give a meaning to."""

import os
import unicodedata
from pathlib import Path

import numcodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from bioimageflow_nb import RunnerConfig, Workflow, blocks, provenance
from bioimageflow_nb import tools as t
from bioimageflow_nb.cli import main
from bioimageflow_nb.sources import as_source, create_source, from_spec, open_source, write_tiff
from tests.abilities import USUAL_VIEW, WINDOWS

NAMES = ["a b", "caf\u00e9 µ", "the\u0301", "x[1]", "50%20 %s", "#1", "it's", "{x}$HOME", "-v", "a.zip", "a,b;c=d&"]
if os.name != "nt":
    NAMES += ["a::0", "why?*", 'say "hi"', "back\\slash"]
ODD = " ".join(NAMES)
PIXELS = np.zeros((12, 12), "uint8")
PIXELS[2:4, 2:5] = PIXELS[7:9, 7:9] = 200


def write(path):
    kind = path.name.rpartition("_")[2]
    if kind in ("image.zarr", "image.ome.zarr", "image.n5", "image.h5"):
        create_source(path, PIXELS.shape, "uint8", (4, 4))[...] = PIXELS
    elif kind == "lzma.zarr":  # Which tensorstore leaves to zarr.
        zarr.create_array(path, data=PIXELS, zarr_format=2, compressors=numcodecs.LZMA())
    elif kind == "tiles.tif":
        tifffile.imwrite(path, PIXELS, tile=(16, 16), compression="zlib")
    elif path.suffix == ".tif":
        write_tiff(path, PIXELS)
    elif path.suffix == ".npy":
        np.save(path, PIXELS)
    else:
        Image.fromarray(PIXELS).save(path)


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch):
    # Windows has room in a path for these names only once.
    (folder := tmp_path_factory.mktemp("o") if WINDOWS else tmp_path / ODD).mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", os.environ.get("HOME", "home"))  # A tmp_root may name variables.
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    "kind",
    ["lzma.zarr", "tiles.tif"]
    + [f"image.{ending}" for ending in ("zarr", "ome.zarr", "n5", "h5", "tif", "ome.tif", "npy", "png", "bmp")],
)
def test_each_format_is_written_and_read(tmp_path, kind):
    for name in (name for name in NAMES if kind != "image.n5" or "\\" not in name):
        (tmp_path / name).mkdir()
        write(path := tmp_path / name / f"{name}_{kind}")

        for given in (path, str(path), path.as_uri()):
            assert_array_equal(from_spec(open_source(given).to_spec()), PIXELS, err_msg=str(given))
        assert os.listdir(tmp_path / name) == [path.name]


@pytest.mark.skipif(os.name == "nt", reason="a backslash is the separator")
def test_n5_refuses_a_backslash_rather_than_use_another_folder(tmp_path):
    with pytest.raises(ValueError, match="backslash"):
        write(tmp_path / "a\\b_image.n5")
    assert not os.listdir(tmp_path)

    write(tmp_path / "b_image.n5")
    with pytest.raises(OSError, match="backslash"):
        open_source((tmp_path / "b_image.n5").rename(tmp_path / "a\\b.n5"))


def test_an_open_zarr_array_is_the_one_that_is_written(folder):
    array = zarr.create_array(folder / "a.zarr", shape=(12, 12), dtype="uint8")

    as_source(array)[...] = PIXELS

    assert_array_equal(array[...], PIXELS)


def build():
    with Workflow(f"{ODD} store", name="study") as wf:
        files = t.Files()(path=wf.input("folder", Path, default=Path(ODD)), name="files")
        objects = t.LabelObjects()(mask=files["path"], name="objects")
        cells = t.MeasureObjects()(labels=objects["labels"], name="cells")
        counts = t.Aggregate()(cells, files, columns="area", name="counts")
        t.SaveTable()(counts, path=f"{ODD}.csv")
    return wf


@pytest.fixture
def study(folder):
    (folder / ODD).mkdir()
    for name in NAMES:
        write_tiff(folder / ODD / f"{name}.tif", PIXELS)
    return build()


def assert_counted(table):
    assert dict(zip(table["stem"], table["count"], strict=True)) == dict.fromkeys(NAMES, 2)
    assert set(table["area_mean"]) == {5}


def test_rows_keep_their_files_through_the_cache_exports_and_cleaning(study, folder):
    study.compute()
    assert_counted(study.compute("counts"))
    assert sorted(study.trace("cells")["source"]) == sorted(2 * [str(folder / ODD / f"{name}.tif") for name in NAMES])

    for mode in (USUAL_VIEW, "copy"):
        exported = study.export_outputs(mode=mode)
        assert [tifffile.imread(path).max() for path in exported] == [2] * len(NAMES)
        assert len(provenance(exported[0]).files) == 1
    study.clean()

    again = build()
    assert again.plan()["cells"].rows_cached == len(NAMES)
    assert_counted(again.compute("counts"))


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_a_saved_workflow_runs_from_the_command(study, folder, suffix):
    study.export(saved := folder / f"{ODD}{suffix}")

    assert main(["run", str(saved), f"--folder={folder / ODD}", f"--results={ODD} other", "--quiet"]) == 0

    with open(f"{ODD}.csv", "rb") as table:
        assert_counted(pd.read_csv(table).replace("'-v", "-v"))  # A spreadsheet would take -v for a formula.
    assert_counted(Workflow.load(saved, storage_path=f"{ODD} other").compute("counts"))


def test_rows_and_blocks_run_in_subprocesses(study, folder):
    config = RunnerConfig(tmp_root=folder / f"{ODD} runs", poll_interval=0.1)
    write(image := folder / f"{ODD}_image.ome.zarr")
    study.nodes["objects"].run_on("subprocess", config)

    labels = blocks.copy(image, f"{ODD}.zarr", job_type="subprocess", job_config=config, num_workers=1)

    assert_array_equal(labels[...], PIXELS)
    assert_counted(study.compute("counts"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_table_of_names_is_saved_read_and_joined(study, folder, suffix):
    with study:
        files = study.nodes["files"]
        t.SaveTable()(files, path=f"{ODD} names{suffix}").compute()
        joined = t.JoinOnColumn()(files, t.ReadTable()(path=f"{ODD} names{suffix}"), join_column="stem").compute()

    assert joined["row"].tolist() == joined.index.tolist()
    assert len(joined) == len(NAMES)


def test_an_image_is_saved_for_viewers(folder):
    write(image := folder / f"{ODD[-60:]}_image.tif")
    with Workflow(ODD):
        saved, sheet = t.SaveOmeZarr()(image=image, labels=image), t.Montage()(image=image, caption=ODD)

    assert_array_equal(open_source(saved.compute()["path"].item(), "labels/objects"), PIXELS)
    assert open_source(sheet.compute()["montage"].item()).axes == "YXS"


def test_each_name_is_found_by_a_pattern_that_spells_it(study):
    for name in NAMES:
        with Workflow("patterns"):
            found = t.Files()(path=ODD, pattern=unicodedata.normalize("NFC", f"{name}.*"))

        assert found.compute()["stem"].tolist() == [name]


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_in_a_files_name_matches_the_one_in_a_table(folder, stored, typed):
    (folder / unicodedata.normalize(stored, "1_traité.tif")).touch()
    Path("map.csv").write_text(unicodedata.normalize(typed, "group,dose\ntraité,5\n"), encoding="utf-8")
    with Workflow("store"):
        named = t.ColumnRegex()(t.Files()(path=".", pattern="*.tif"), column_name="stem", regex=r"_(?P<group>\w+)")
        joined = t.JoinOnColumn()(named, t.ReadTable()(path="map.csv"), join_column="group")

    assert joined.compute()[["group", "dose"]].to_numpy().tolist() == [["trait\u00e9", 5]]


def test_a_name_that_is_not_unicode_is_pointed_out(folder):
    try:
        Path(os.fsdecode(b"5\xb5M.tif")).touch()
    except (OSError, UnicodeError):
        pytest.skip("this file system holds only Unicode names")

    with Workflow("store"), pytest.raises(ValueError, match=r"5\\xb5M\.tif.* not UTF-8.*Rename"):
        t.Files()(path=".").compute()
