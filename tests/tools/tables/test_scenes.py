"""A file of several images is several rows."""

import numpy as np
import pytest
import tifffile
import zarr

from bioimageflow_nb.sources import ImageInfo, create_source, open_source, write_tiff
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, ReadImage, SaveOmeZarr, Threshold
from tests.sources.vendor_files import describe_scenes, write_czi
from tests.tools.tables.test_files import write_ome_set


def write_series(path, *values):
    with tifffile.TiffWriter(path) as writer:
        for value in values:
            writer.write(np.full((5, 6), value, "uint8"), metadata={"Name": f"site {value}"})


def means(files):
    return Threshold()(image=files["path"], method="mean", channel=0).compute()["threshold"].tolist()


def test_each_scene_of_each_file_is_a_row(wf, tmp_path):
    (folder := tmp_path / "images").mkdir()
    write_series(folder / "a.ome.tif", 1, 2)
    describe_scenes(write_czi(folder / "b.czi", *(np.full((2, 3, 40, 50), value, "uint16") for value in (3, 4))))
    write_tiff(folder / "c.tif", np.full((5, 6), 5, "uint8"))
    files = Files()(path=folder, scenes=True)

    table = files.compute()

    assert table.index.tolist() == ["a.ome.tif/0", "a.ome.tif/1", "b.czi/0", "b.czi/1", "c.tif"]
    assert table["stem"].tolist() == ["a_0", "a_1", "b_0", "b_1", "c"]
    assert table["scene"].tolist() == [0, 1, 0, 1, 0]
    assert table["scene_name"].tolist() == ["site 1", "site 2", "A1", "B7", ""]
    assert list(files.get_output_schema()) == list(table)
    assert means(files) == [1, 2, 3, 4, 5]


def test_a_scene_runs_again_when_its_file_changes(wf, tmp_path):
    write_series(tmp_path / "a.ome.tif", 1, 2)
    levels = Threshold()(image=Files()(path=tmp_path / "a.ome.tif", scenes=True)["path"], method="mean")
    levels.compute()

    write_series(tmp_path / "a.ome.tif", 1, 7)

    assert levels.compute()["threshold"].tolist() == [1, 7]


def test_without_the_option_a_file_of_several_images_says_so(wf, tmp_path):
    write_series(tmp_path / "a.ome.tif", 1, 2)

    with pytest.raises(ValueError, match=r"a\.ome\.tif holds 2 arrays.*scenes=True"):
        means(Files()(path=tmp_path / "a.ome.tif"))


def test_a_damaged_file_keeps_its_row(wf, tmp_path):
    (tmp_path / "a.tif").write_bytes(b"no TIFF")

    assert Files()(path=tmp_path / "a.tif", scenes=True).compute()["filename"].tolist() == ["a.tif"]


def test_a_set_that_lacks_a_whole_image_keeps_the_others_apart(wf, tmp_path):
    write_ome_set(tmp_path, [1], [2, 4], [5])
    (tmp_path / "1.ome.tif").unlink()
    files = Files()(path=tmp_path, pattern="*.tif", scenes=True)

    assert (files.compute()["scene"].tolist(), means(files)) == ([1, 2], [3, 5])
    with pytest.raises(OSError, match="missing"):
        open_source(tmp_path / "5.ome.tif", "0")


@pytest.mark.parametrize("scenes", [False, True])
@pytest.mark.parametrize(
    ("folder", "rows"), [("field/micro_manager_positions", 2), ("ome_tiff/master", 1), ("ome_tiff/companion", 1)]
)
def test_each_image_of_a_set_is_listed_once(wf, shared_data, folder, rows, scenes):
    assert len(Files()(path=shared_data / folder, pattern="*.tif*", scenes=scenes).compute()) == rows


@pytest.mark.parametrize("is_listed", [False, True])
def test_each_series_of_a_bioformats2raw_folder_is_a_row(wf, tmp_path, is_listed):
    root = zarr.create_group(tmp_path / "images/run.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    root.create_group("OME", attributes={"ome": {"series": ["0", "1"]}} if is_listed else {})
    for number in range(2):
        create_source(tmp_path / "a.ome.zarr", (4, 4), "uint8")[...] = number + 5
        (tmp_path / "a.ome.zarr").rename(tmp_path / f"images/run.zarr/{number}")

    for files in Files()(path=tmp_path / "images/run.zarr"), Files()(path=tmp_path / "images", scenes=True):
        assert (files.compute()["scene"].tolist(), means(files)) == ([0, 1], [5, 6])
    with pytest.raises(ValueError, match="scenes=True"):
        means(Files()(path=tmp_path / "images"))


def test_two_cycles_of_a_plate_show_one_field(wf, shared_data):
    table = Files()(path=shared_data / "field/plate_acquisitions/plate.zarr").compute()

    assert table[["well", "field", "acquisition"]].to_numpy().tolist() == [["B03", "0", "0"], ["B03", "0", "1"]]
    assert table["stem"].is_unique


def test_ilastiks_frames_are_measured_one_by_one(wf, shared_data):
    labels = LabelObjects()(mask=shared_data / "field/ilastik_time_axis/cells.h5")

    assert MeasureObjects()(labels=labels["labels"]).compute()["area"].tolist() == [16] * 3


def test_a_stated_time_step_gives_objects_their_time(wf, tmp_path):
    write_tiff(tmp_path / "a.tif", np.ones((3, 5, 6), "uint8"))
    movie = ReadImage()(image=tmp_path / "a.tif", axes="TYX", time_step=30)
    labels = LabelObjects()(mask=movie["image"])

    assert MeasureObjects()(labels=labels["labels"]).compute()["time_s"].tolist() == [0, 30, 60]


def test_a_filter_and_a_pyramid_keep_the_whole_description(wf, tmp_path):
    info = ImageInfo("TCYX", {"Y": 0.5, "X": 0.5}, ("DAPI", "GFP"), 30, {"Y": 100, "X": 200}, ("0000FF", "00FF00"))
    create_source(tmp_path / "a.ome.zarr", (2, 2, 16, 16), "uint16", info=info)
    smooth = GaussianSmooth()(image=tmp_path / "a.ome.zarr", sigma=1)

    fine, coarse = open_source(SaveOmeZarr()(image=smooth["image"], levels=2).compute()["path"].item()).levels

    assert fine.info == info
    assert (coarse.time_step, coarse.origin) == (30, {"Y": 100.25, "X": 200.25})
