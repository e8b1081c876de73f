"""Smooth, threshold, label and measure, against SciPy and scikit-image."""

from pathlib import Path

import h5py
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import filters, measure

from bioimageflow_nb import Workflow
from bioimageflow_nb.authoring import open_image
from bioimageflow_nb.sources import create_source, creating, open_source
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

NUCLEI = "dsb2018_nuclei/images"


def hdf5(path):
    with h5py.File(path) as file:
        return file["stack"][:]


def level_0(path):
    return zarr.open_array(path / "0", mode="r")[:].squeeze()


# The file, the channel, an independent reading of that channel, and its axes.
IMAGES = [
    ("qcanet_embryo/images/8_cell_stage.tif", None, tifffile.imread, "ZYX"),
    ("qcanet_embryo/centres/8_cell_stage.tif", None, tifffile.imread, "ZYX"),
    ("gala_em/test-image.h5", None, hdf5, "ZYX"),
    ("imagej_tiffs/xyzc_16bit__spots.tif", 1, lambda path: tifffile.imread(path)[:, 1], "ZYX"),
    ("imagej_tiffs/xyz_8bit__mitotic_plate_calibrated.tif", None, tifffile.imread, "ZYX"),
    ("imagej_tiffs/xyt_8bit_polyp.tif", None, tifffile.imread, "TYX"),
    ("imagej_tiffs/xyc_16bit__nuclei_tubulin_crop.tif", 0, lambda path: tifffile.imread(path)[0], "YX"),
    ("imagej_tiffs/xy_float__h2b_bg_corr.tif", 0, tifffile.imread, "YX"),
    ("cellprofiler_human/AS_09125_050116030001_D03f00d0.tif", None, tifffile.imread, "YX"),
    ("cellpainting_plate/images/r01c01f01p01-ch5sk1fk1fl1.tiff", None, tifffile.imread, "YX"),
    ("omezarr_v04/xy_8bit__nuclei_PLK1_control.ome.zarr", "Channel 0", lambda path: level_0(_series(path)), "YX"),
    ("omezarr_v05_sharded/embryo.ome.zarr", None, level_0, "ZYX"),
    ("omezarr_v05_small/image.ome.zarr", "GFP", lambda path: level_0(path)[1], "ZYX"),
    ("ome_tiff/multi-channel-z-series.ome.tif", 2, lambda path: tifffile.imread(path)[2], "ZYX"),
    ("n5_z5py/reference_image.png", "green", lambda path: iio.imread(path)[..., 1], "YX"),
    ("n5_z5py/z5py.n5", "blue", lambda path: iio.imread(path.parent / "reference_image.png")[..., 2], "YX"),
]


def _series(path):
    return path if (path / "0/.zarray").exists() else path / "0"


def main_job(tmp_path, path, channel=None, sigma=2.0, **listing):
    with Workflow(storage_path=tmp_path / "results") as workflow:
        raw = Files()(path=path, **listing)
        smooth = GaussianSmooth()(image=raw["path"], sigma=sigma, channel=channel)
        mask = Threshold()(image=smooth["image"])
        objects = LabelObjects()(mask=mask["mask"])
        cells = MeasureObjects()(labels=objects["labels"], image=raw["path"], channel=channel)
    return [workflow.compute(node) for node in (smooth, mask, objects, cells)]


def blurred(pixels, sigma):
    return ndimage.gaussian_filter(pixels.astype(float), sigma, mode="mirror", truncate=3)


@pytest.mark.parametrize(("name", "channel", "read", "axes"), IMAGES, ids=[each[0] for each in IMAGES])
def test_each_kind_of_file_gives_scikit_images_objects(tmp_path, shared_data, size, name, channel, read, axes):
    pixels, pixel_size = read(shared_data / name), open_source(shared_data / name).pixel_size
    suffix = size(pixels.size // 4)

    smooth, mask, objects, cells = main_job(tmp_path, shared_data / name, channel)

    stored = [open_source(table.iloc[0, 0]) for table in (smooth, mask, objects)]
    assert all(table.iloc[0, 0].endswith(suffix) for table in (smooth, mask, objects))
    assert [(each.axes, each.pixel_size) for each in stored] == [(axes, pixel_size)] * 3
    ours, foreground, labels = (each[...] for each in stored)
    assert ours.dtype == np.float32
    assert_allclose(ours, blurred(pixels, [2 * (axis != "T") for axis in axes]), atol=1e-5 * np.ptp(pixels * 1.0))
    assert mask["threshold"].item() == pytest.approx(filters.threshold_otsu(ours), rel=1e-5)
    assert_array_equal(foreground, ours > mask["threshold"].item())
    assert objects["count"].item() == len(cells) > 0
    assert set(cells["unit"]) == {"µm" if pixel_size else "px"}
    for time in range(len(pixels)) if "T" in axes else [...]:
        assert_array_equal(labels[time], measure.label(foreground[time]))
        rows = cells[cells["time"] == time] if "T" in axes else cells
        assert_measured(rows, labels[time], pixels[time], pixel_size and [pixel_size[axis] for axis in axes])


def assert_measured(rows, labels, pixels, spacing=None):
    ids, spacing = np.unique(labels[labels > 0]), np.array(spacing or [1] * labels.ndim)
    assert rows["label"].tolist() == ids.tolist()
    assert_allclose(rows["area"], ndimage.sum_labels(labels > 0, labels, ids) * spacing.prod())
    assert_allclose(rows["mean_intensity"], ndimage.mean(pixels, labels, ids), rtol=1e-6)
    assert_allclose(rows.filter(like="centroid"), ndimage.center_of_mass(labels > 0, labels, ids) * spacing)


def test_the_real_nuclei_have_the_expected_counts(tmp_path, shared_data, expected):
    _, _, objects, cells = main_job(tmp_path, shared_data / NUCLEI, channel=0)

    counts = {name.removesuffix(".png"): count for name, count in objects["count"].items()}
    wanted = {stem: values["count"] for stem, values in expected["dsb2018_nuclei"]["values"].items()}
    assert counts.keys() == wanted.keys()
    assert sum(abs(counts[stem] - wanted[stem]) for stem in wanted) <= 1
    for name, path in objects["labels"].items():
        rows, pixels = cells[cells.index.str.startswith(name)], iio.imread(shared_data / NUCLEI / name)[..., 0]
        theirs = measure.regionprops_table(tifffile.imread(path), pixels, ("area", "intensity_mean"))
        assert_allclose(rows[["area", "mean_intensity"]].T, list(theirs.values()))


def test_a_stack_in_five_files_is_one_volume(shared_data, row):
    first = sorted((shared_data / "ome_tiff/master").glob("*.tif*"))[0]

    smooth = open_source(row(GaussianSmooth, image=first, sigma=1.0).image)

    assert_allclose(smooth[...], blurred(tifffile.imread(first), 1), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "axes", "large_axes"),
    [((3, 10, 11), "ZYX", "ZYX"), ((10, 11, 3), "YXS", "CYX"), ((5, 2, 10, 11), "ZCYX", "CZYX"),
     ((2, 10, 11, 4), "TYXS", "TCYX"), ((10, 11, 2), "YXC", "CYX")],
)  # fmt: skip
def test_channels_and_time_points_are_blurred_apart(row, tiff, size, shape, axes, large_axes):
    pixels = np.random.default_rng(0).integers(0, 255, shape, "uint8")
    is_large = size(64) == ".zarr"

    smooth = open_source(row(GaussianSmooth, image=tiff(pixels, axes), sigma=1.0).image)

    wanted = blurred(pixels, [axis in "ZYX" for axis in axes])
    order = [axes.replace("S", "C").index(axis) for axis in smooth.axes.replace("S", "C")]
    assert smooth.axes == (large_axes if is_large else axes)
    assert_allclose(smooth[...], wanted.transpose(order), atol=1e-3)
    if "S" in axes:
        assert_allclose(open_image(smooth.storage[0].removesuffix("/0"), "green")[...], wanted[..., 1], atol=1e-3)


@pytest.mark.parametrize("axes", ["XYZ", "YXZ", "ZXY"])
def test_an_image_is_measured_right_whatever_the_order_of_its_axes(tmp_path, run, tiff, size, axes):
    rng = np.random.default_rng(0)
    labels, pixels = rng.integers(0, 4, (9, 9, 9), "uint8"), rng.random((9, 9, 9))
    image = create_source(tmp_path / "a.zarr", (9, 9, 9), float, axes=axes, pixel_size={"Z": 3, "Y": 2, "X": 1})
    image[...] = np.einsum(f"ZYX->{axes}", pixels)
    size(128)

    assert_measured(
        run(MeasureObjects, labels=tiff(labels, "ZYX"), image=tmp_path / "a.zarr"), labels, pixels, [3, 2, 1]
    )


def test_a_stated_pixel_size_replaces_the_files(row, tiff):
    labels = tiff(np.ones((2, 3), "uint8"), pixel_size={"Y": 9, "X": 9})

    assert row(MeasureObjects, labels=labels, pixel_size=(0.5, 2)).area == 6
    with pytest.raises(ValueError, match="positive"):
        row(MeasureObjects, labels=labels, pixel_size=0)


def test_a_pixel_size_without_z_leaves_a_volume_in_pixels(row, tiff):
    cell = row(MeasureObjects, labels=tiff(np.ones((2, 5, 5), "uint8"), "ZYX", pixel_size={"Y": 9, "X": 9}))

    assert (cell.area, cell.unit) == (50, "px")


def test_ninety_thousand_objects_keep_their_ids_across_blocks(row, tiff, lower_limits):
    mask = np.zeros((600, 600), bool)
    mask[::2, ::2] = True
    lower_limits(2**17)

    objects = row(LabelObjects, mask=tiff(mask))

    assert objects.count == 90_000
    assert_array_equal(open_source(objects.labels)[::2, ::2].ravel(), np.arange(1, 90_001))


@pytest.mark.parametrize("shape", [(70, 40), (10, 18, 20)])
def test_a_result_of_very_many_chunks_is_sharded_and_the_same(tmp_path, tiff, lower_limits, monkeypatch, shape):
    image = tiff(np.random.default_rng(0).random(shape, "float32"))
    whole = main_job(tmp_path / "whole", image, sigma=1.0)
    lower_limits(64)
    monkeypatch.setattr(creating, "_MOST_CHUNK_FILES", 10)

    sharded = main_job(tmp_path / "sharded", image, sigma=1.0)

    labels = open_source(path := sharded[2]["labels"].item())
    assert np.prod(labels.shards) == 16 * np.prod(labels.chunks)
    assert_array_equal(level_0(Path(path)), tifffile.imread(whole[2]["labels"].item()))


@pytest.mark.parametrize("suffix", [".h5", ".zarr"])
def test_byte_order_changes_nothing(tmp_path, tiff, size, suffix):
    pixels, path = np.arange(256).reshape(16, 16).astype(">u2"), tmp_path / f"big{suffix}"
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = pixels
    else:
        zarr.create_array(path, data=pixels, zarr_format=2)
    size(64)

    big, native = (main_job(tmp_path, each)[-1] for each in (path, tiff(pixels.astype("uint16"))))

    assert big.to_numpy().tolist() == native.to_numpy().tolist()
    assert big["max_intensity"].item() == 255


def test_nan_is_left_out_of_the_threshold(row, tiff, size):
    pixels = np.full((16, 16), 10, "float32")
    pixels[4:8, 4:8], pixels[:, 0] = 200, np.nan
    size(64)

    objects = row(LabelObjects, mask=row(Threshold, image=tiff(pixels)).mask)

    assert (objects.count, row(MeasureObjects, labels=objects.labels).area) == (1, 16)


@pytest.mark.parametrize("method", ["li", "yen", "triangle", "isodata", "mean"])
def test_each_method_is_scikit_images(shared_data, row, method):
    path = shared_data / "cellprofiler_human/AS_09125_050116030001_D03f00d0.tif"

    found = row(Threshold, image=path, method=method).threshold

    assert found == pytest.approx(getattr(filters, f"threshold_{method}")(tifffile.imread(path)))


def test_a_value_replaces_the_method(row, tiff):
    result = row(Threshold, image=tiff(np.array([[1, 5, 6]], "uint8")), value=5)

    assert (result.threshold, tifffile.imread(result.mask).tolist()) == (5, [[0, 0, 1]])


@pytest.mark.parametrize(("pixels", "mask"), [([9, 2, 9, 1], [0, 1, 0, 1]), ([7, 7, 7, 7], [0, 0, 0, 0])])
def test_dark_objects_are_the_rest_but_a_blank_image_has_none(row, tiff, pixels, mask):
    result = row(Threshold, image=tiff(np.array([pixels], "uint8")), dark_objects=True)

    assert tifffile.imread(result.mask).tolist() == [mask]


@pytest.mark.parametrize("connectivity", [1, 2])
def test_small_objects_are_removed_and_the_rest_renumbered(row, tiff, size, connectivity):
    mask = np.random.default_rng(0).random((40, 50)) > 0.65
    size(256)

    objects = row(LabelObjects, mask=tiff(mask), connectivity=connectivity, min_size=4)

    every = measure.label(mask, connectivity=connectivity)
    wanted = measure.label(mask & (np.bincount(every.ravel())[every] >= 4), connectivity=connectivity)
    assert_array_equal(open_source(objects.labels)[...], wanted)
    assert objects.count == wanted.max()


def test_what_would_be_guessed_is_refused(row, tiff):
    colour, grey = tiff(np.zeros((8, 8, 3), "uint8")), tiff(np.zeros((8, 8), "uint8"))
    stack, series = (tiff(np.zeros((2, 8, 8), "uint8"), axes) for axes in ("ZYX", "TYX"))
    for message, tool, inputs in [
        (r"3 channels \(red, green, blue\).*channel=0", Threshold, {"image": colour}),
        ("no channel 'DAPI'", Threshold, {"image": grey, "channel": "DAPI"}),
        ("Pass value", Threshold, {"image": grey, "method": "manual"}),
        ("one shape", MeasureObjects, {"labels": grey, "image": stack}),
        ("the same axes", MeasureObjects, {"labels": series, "image": stack}),
        ("there is no image", MeasureObjects, {"labels": grey, "channel": 1}),
        ("does not say what its axes are", Threshold, {"image": tiff(np.zeros((2, 2, 8, 8), "uint8"))}),
    ]:
        with pytest.raises(ValueError, match=message):
            row(tool, **inputs)
