import shutil

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from ome_zarr_models.v05.image import Image
from ome_zarr_models.v05.image_label import ImageLabel
from PIL import Image as Picture
from skimage.transform import downscale_local_mean

from bioimageflow_nb import Workflow
from bioimageflow_nb.sources import open_source
from bioimageflow_nb.tools import (
    ExtractChannel,
    LabelObjects,
    MeasureObjects,
    ReadImage,
    SaveOmeZarr,
    Threshold,
)

OVULE = "plantseg_ovule/sample_ovule.h5"


@pytest.mark.parametrize(
    ("shape", "named", "problem", "stated"),
    [
        ((20, 24, 2), None, "does not say what its axes are", "YXC"),
        ((80, 90, 5), None, "does not say what its axes are", "YXC"),
        ((5, 20, 24), "RYX", "its axes RYX are not all of", "TYX"),
        ((5, 20, 24), "EYX", "its axes EYX are not all of", "CYX"),
    ],
    ids=["two channels last", "five channels last", "positions", "wavelengths"],
)
def test_other_axes_are_not_taken_for_those_of_a_volume(row, tmp_path, shape, named, problem, stated):
    path, pixels = tmp_path / "image.tif", np.ones(shape, "uint8")
    tifffile.imwrite(path, pixels, photometric="minisblack", metadata={"axes": named} if named else {})

    with pytest.raises(ValueError, match=problem):
        row(LabelObjects, mask=path)
    assert open_source(row(ReadImage, image=path, axes=stated).image).axes == stated


def test_a_last_axis_of_size_one_does_not_make_a_plane_a_volume(row, tmp_path):
    np.save(tmp_path / "mask.npy", np.eye(8, dtype=bool)[..., None])

    labels = open_source(row(LabelObjects, mask=tmp_path / "mask.npy").labels)

    assert (labels.axes, labels.shape) == ("YX", (8, 8))


def test_a_jpeg_is_no_mask_until_it_is_thresholded(row, tmp_path):
    Picture.fromarray(np.kron(np.diag([255, 0, 255]), np.ones((5, 5))).astype("uint8")).save(path := tmp_path / "a.JPG")

    with pytest.raises(ValueError, match="is a JPEG, whose compression"):
        row(LabelObjects, mask=path)
    assert row(LabelObjects, mask=row(Threshold, image=path, value=127).mask).count == 2


@pytest.mark.filterwarnings("error")
def test_255_is_a_label_like_any_other(run, tiff):
    assert run(MeasureObjects, labels=tiff(np.diag([255, 0, 7]).astype("uint8")))["label"].tolist() == [7, 255]


def test_one_dataset_of_several_keeps_its_values_and_pixel_size(shared_data, row, size):
    size(2**17)

    labels = open_source(row(ReadImage, image=shared_data / OVULE, dataset="label").image)

    with h5py.File(shared_data / OVULE) as file:
        assert_array_equal(labels[...], file["label"])
    assert (labels.axes, labels.pixel_size) == ("ZYX", {"Z": 0.235, "Y": 0.15, "X": 0.15})


def test_a_file_of_several_datasets_says_how_to_pick_one(shared_data, row):
    with pytest.raises(ValueError, match=r"(?s)'label', 'raw'.*ReadImage\(\)\(image=..., dataset='label'\)"):
        row(Threshold, image=shared_data / OVULE)


def test_what_a_file_lacks_can_be_stated(tmp_path, row, size):
    pixels = np.arange(2 * 3 * 8 * 9, dtype="uint16").reshape(2, 3, 8, 9)
    group = zarr.open_group(tmp_path / "a.zarr")
    group["raw"], group["other"] = pixels, pixels + 1
    stated = {"axes": "ZCYX", "pixel_size": (2, 0.5, 0.5), "channel_names": ["DAPI", "GFP", "RFP"]}
    size(64)

    image = row(ReadImage, image=tmp_path / "a.zarr", dataset="raw", **stated).image
    gfp = open_source(row(ExtractChannel, image=image, channel="GFP").image)

    assert (gfp.axes, gfp.dtype, gfp.pixel_size) == ("ZYX", "uint16", {"Z": 2, "Y": 0.5, "X": 0.5})
    assert_array_equal(gfp[...], pixels[:, 1])


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"axes": "ZYX"}, "each axis of the shape"),
        ({"axes": "yx"}, "must have Y and X"),
        ({"pixel_size": (1, 1, 1)}, "each of the axes YX"),
        ({"channel_names": ["DAPI", "GFP"]}, "must name each channel"),
    ],
)
def test_a_statement_that_does_not_fit_is_refused(row, tiff, stated, message):
    with pytest.raises(ValueError, match=message):
        row(ReadImage, image=tiff(np.eye(5)), **stated)


def test_the_name_of_a_lone_channel_can_be_stated(row, tiff):
    path = tiff(np.eye(5)[None], "CYX")

    assert open_source(row(ReadImage, image=path, channel_names=["DAPI"]).image).shape == (5, 5)


def test_64_bit_integers_are_narrowed_for_fiji_only_where_they_fit(row, tiff):
    for values, dtype in (([-1, 5], "int32"), ([0, 2**40], "int64")):
        stored = tifffile.imread(row(ReadImage, image=tiff(np.array([values]))).image)
        assert (stored.tolist(), stored.dtype) == ([values], dtype)


def valid_levels(path, model=Image):
    group = zarr.open_group(path, mode="r")
    datasets = model.from_zarr(group).ome_attributes.multiscales[0].datasets
    return [group[each.path][:] for each in datasets], [each.coordinateTransformations for each in datasets]


def test_a_pyramid_averages_the_image_and_never_invents_a_label(tmp_path, row, tiff, size):
    labels = np.full((64, 64), 3, "uint16")
    labels[:, :31] = 1000
    pixels = np.random.default_rng(0).integers(0, 255, (64, 64, 3), "uint8")
    image = tiff(pixels, pixel_size={"Y": 0.5, "X": 0.5})
    size(1024)

    path = row(SaveOmeZarr, image=image, labels=tiff(labels), labels_name="nuclei", levels=3).path

    # Within an image, ome-zarr-models 1.6 fails on labels that leave out their optional colours.
    bare = shutil.copytree(path, tmp_path / "bare.zarr", ignore=shutil.ignore_patterns("labels"))
    (images, places), (objects, _) = valid_levels(bare), valid_levels(f"{path}/labels/nuclei", ImageLabel)
    assert_array_equal(images[0], np.moveaxis(pixels, -1, 0))
    assert_allclose(images[2], downscale_local_mean(images[0], (1, 4, 4)), atol=1)
    assert (places[2][0].scale, places[2][1].translation) == ([1, 2, 2], [0, 0.75, 0.75])
    assert_array_equal(objects[0][0], labels)
    assert [(each.shape, each.dtype, np.unique(each).tolist()) for each in objects] == [
        ((1, side, side), "uint16", [3, 1000]) for side in (64, 32, 16)
    ]
    assert open_source(path).channel_names == ("red", "green", "blue")
    assert zarr.open_group(f"{path}/labels", mode="r").attrs["ome"]["labels"] == ["nuclei"]


@pytest.mark.parametrize(
    ("name", "levels", "shapes"),
    [
        ("imagej_tiffs/xyzc_16bit__spots.tif", 4, [(2, 17, 88, 89), (2, 17, 44, 45), (2, 17, 22, 23), (2, 9, 11, 12)]),
        ("imagej_tiffs/xyt_8bit_polyp.tif", None, [(3, 313, 313), (3, 157, 157)]),
        ("imagej_tiffs/xy_float__h2b_bg_corr.tif", None, [(42, 60)]),
        ("omezarr_v05_small/image.ome.zarr", 2, [(2, 8, 16, 16), (2, 4, 8, 8)]),
    ],
)
def test_only_space_is_halved_and_long_voxels_last(shared_data, row, name, levels, shapes):
    path = row(SaveOmeZarr, image=shared_data / name, levels=levels).path

    assert [level.shape for level in valid_levels(path)[0]] == shapes
    assert open_source(path).pixel_size == open_source(shared_data / name).pixel_size


def test_labels_are_not_taken_for_an_image_that_may_be_averaged(tmp_path, tiff):
    with Workflow(storage_path=tmp_path / "results"):
        objects = LabelObjects()(mask=tiff(np.eye(5, dtype="uint8")))
        with pytest.raises(Exception, match="and the column holds"):
            SaveOmeZarr()(image=objects["labels"])


@pytest.mark.parametrize(
    ("labels", "name", "message"),
    [(np.eye(5), "a/b", "name of a folder"), (np.eye(4), "a", "one shape"), (np.eye(5) / 2, "a", "whole numbers")],
)
def test_labels_that_cannot_be_saved_are_refused(row, tiff, labels, name, message):
    with pytest.raises(ValueError, match=message):
        row(SaveOmeZarr, image=tiff(np.eye(5)), labels=tiff(labels), labels_name=name)
