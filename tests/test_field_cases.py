"""Inputs on which comparable tools are known to fail, each with the result that a user expects."""

import io
import os
import random
import shutil
from typing import Annotated

import h5py
import ipywidgets
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture
from scipy import ndimage

from bioimageflow_nb import GUIMeta, Image, RunnerError, SlurmConfig, Workflow, blocks, tool
from bioimageflow_nb import tools as t
from bioimageflow_nb.blocks import filters, morphology, segmentation, stats
from bioimageflow_nb.sources import ChannelSource, ResizedSource, open_source, write_tiff
from bioimageflow_nb.widgets import ParameterForm
from bioimageflow_nb.widgets.image.scene import Scene


@pytest.fixture
def wf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("images")
    with Workflow("results") as workflow:
        yield workflow


@pytest.fixture(params=[1, 3])
def workers(request):
    return request.param


@tool
def total(image: Image) -> int:
    return int(image.sum())


@pytest.mark.parametrize("image", [np.eye(8, dtype=bool), np.eye(8, dtype=bool)[::-1]])
@pytest.mark.parametrize(("connectivity", "count"), [(2, 1), (1, 8)])
def test_a_diagonal_crosses_the_corners_of_blocks(image, connectivity, count, workers):
    labels = segmentation.label(image, connectivity=connectivity, block_shape=(4, 4), num_workers=workers)

    assert np.unique(labels[image]).tolist() == list(range(1, count + 1))


@pytest.mark.parametrize(("connectivity", "ids"), [(3, [1, 1]), (2, [1, 2]), (1, [1, 2])])
def test_two_voxels_meet_at_the_corner_of_their_blocks(connectivity, ids, workers):
    volume = np.zeros((8, 8, 8), bool)
    volume[3, 3, 3] = volume[4, 4, 4] = True

    labels = segmentation.label(volume, connectivity=connectivity, block_shape=(4, 4, 4), num_workers=workers)

    assert labels[volume].tolist() == ids


def areas(image, **options):
    return morphology.measure(segmentation.label(image, **options), **options)["area"].tolist()


def test_a_disc_over_four_blocks_is_one_object(workers):
    y, x = np.mgrid[:64, :64]

    assert areas((y - 32) ** 2 + (x - 32) ** 2 <= 100, block_shape=(32, 32), num_workers=workers) == [317]


def test_instances_that_touch_along_a_seam_stay_two(workers):
    labels = np.zeros((64, 64), "uint8")
    labels[2:6, 24:32], labels[2:6, 32:40] = 1, 2

    assert areas(labels, block_shape=(32, 32), num_workers=workers) == [32, 32]
    assert areas(labels > 0, block_shape=(32, 32), num_workers=workers) == [64]


def test_ninety_thousand_ids_are_never_wrapped(wf):
    mask = np.zeros((600, 600), bool)
    mask[::2, ::2] = True
    write_tiff("mask.tif", mask)

    objects = t.LabelObjects()(mask="mask.tif")
    cells = t.MeasureObjects()(labels=objects["labels"]).compute()

    saved = tifffile.imread(objects.compute()["labels"].item())
    assert (saved.dtype, saved.max()) == ("uint32", 90_000)
    assert cells["label"].tolist() == list(range(1, 90_001))
    with pytest.raises(ValueError, match="uint16"):
        segmentation.label(mask, np.zeros(mask.shape, "uint16"))
    with pytest.raises(ValueError, match=r"Cannot create labels\.png"):
        segmentation.label(mask, "labels.png")


def test_a_halo_may_exceed_the_block_and_the_array(workers):
    impulse = np.zeros((40, 40), "float32")
    impulse[20, 20] = 1

    spread = filters.gaussian_smoothing(impulse, 5, block_shape=(8, 8), num_workers=workers)

    assert_allclose(filters.gaussian_smoothing(np.full((3, 4), 7, "float32"), 5), 7, rtol=0, atol=1e-5)
    assert_allclose(spread, ndimage.gaussian_filter(impulse, 5, mode="mirror", truncate=3), rtol=0, atol=1e-6)
    assert spread[20, 20] == pytest.approx(0.00638, rel=0.01)


@pytest.mark.parametrize(("shards", "side"), [((32, 32, 32), 16), (None, 24)])
def test_blocks_that_would_share_a_chunk_are_refused_and_those_named_copy_exactly(tmp_path, shards, side):
    volume = np.arange(1, 64**3 + 1).reshape(64, 64, 64)
    layout = {"shape": volume.shape, "dtype": volume.dtype, "chunks": (16, 16, 16), "shards": shards}
    target = zarr.create_array(tmp_path / "copy.zarr", **layout)

    with pytest.raises(ValueError, match=r"Use block_shape=\(32, 32, 32\)"):
        blocks.copy(volume, target, block_shape=(side,) * 3, num_workers=4)
    assert target.nchunks_initialized == 0

    for _ in range(10):  # Twenty over both layouts.
        shutil.rmtree(tmp_path / "copy.zarr" / "c", ignore_errors=True)
        blocks.copy(volume, target, block_shape=(32, 32, 32), num_workers=4)
        assert open_source(tmp_path / "copy.zarr")[...].sum() == 34_359_869_440
    assert_array_equal(target[...], volume)


def test_redefining_only_a_helper_changes_the_result(wf):
    notebook = {"__name__": "__main__", "tool": tool}
    exec("def scale(number):\n    return 2 * number", notebook)
    exec("@tool\ndef scaled() -> int:\n    return scale(3)\nnode = scaled()", notebook)
    assert notebook["node"].compute()["scaled"].item() == 6

    exec("def scale(number):\n    return 3 * number", notebook)

    assert notebook["node"].compute()["scaled"].item() == 9


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_pixels_that_are_overwritten_in_place_change_the_result(wf, name):
    def write(value):
        pixels = np.full((8, 8), value, "uint8")
        if name == "a.tif":
            tifffile.imwrite(name, pixels)
        else:
            zarr.open_array(name, mode="a", shape=(8, 8), dtype="uint8")[...] = pixels

    write(1)
    node = total(name)
    assert node.compute()["total"].item() == 64

    write(2)

    assert node.compute()["total"].item() == 128


def test_a_cut_tiff_is_named_and_the_other_four_can_finish(wf, caplog):
    for number in range(1, 6):
        tifffile.imwrite(f"images/{number}.tif", np.full((64, 64), number, "uint8"))
    os.truncate("images/3.tif", 100)
    node = total(t.Files()(path="images")["path"])

    with pytest.raises(OSError, match=r"Cannot read .*3\.tif"):
        node.compute()
    with pytest.warns(UserWarning, match=r"1 row failed.*'3\.tif'"):
        rest = node.compute(on_error="continue")

    assert rest["total"].to_dict() == {f"{number}.tif": 4096 * number for number in (1, 2, 4, 5)}
    assert wf.failures["row"].tolist() == ["3.tif"]
    assert not [record for record in caplog.records if record.name == "tifffile"]
    tifffile.imwrite("images/3.tif", np.full((64, 64), 3, "uint8"))
    assert node.compute()["total"].tolist() == [4096 * number for number in range(1, 6)]


def test_the_hidden_files_of_a_mac_are_no_images(wf, tmp_path):
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(f"images/{name}", np.ones((2, 2), "uint8"))
    for name in ("._a.tif", "._b.tif", ".DS_Store"):
        (tmp_path / "images" / name).write_bytes(bytes(4096))

    table = total(t.Files()(path="images", pattern="*.tif")["path"]).compute()

    assert table["total"].to_dict() == {"a.tif": 4, "b.tif": 4}


def test_numbered_files_come_in_the_order_of_their_numbers(wf):
    for number in random.Random(0).sample(range(1, 13), 12):
        tifffile.imwrite(f"images/z{number}.tif", np.full((2, 2), number, "uint8"))
    node = total(t.Files()(path="images")["path"])

    for _ in ("fresh", "cached"):
        assert (node.compute()["total"] // 4).tolist() == list(range(1, 13))


@pytest.mark.parametrize(
    ("shape", "axes"), [((3, 10, 11), "ZYX"), ((4, 10, 11), "ZYX"), ((10, 11, 3), "YXS"), ((5, 1, 10, 11), "ZCYX")]
)
def test_planes_and_colours_are_not_taken_for_each_other(wf, shape, axes):
    pixels = np.random.default_rng(0).integers(0, 256, shape, "uint8")
    write_tiff("a.tif", pixels, axes=axes)

    written, copied = open_source("a.tif"), open_source(t.ReadImage()(image="a.tif").compute()["image"].item())

    assert (written.axes, copied.axes) == (axes, axes.replace("C", ""))
    assert_array_equal(written[...], pixels, strict=True)
    assert_array_equal(copied[...], pixels.squeeze(), strict=True)
    with tifffile.TiffFile("a.tif") as file:
        assert file.series[0].axes == axes.replace("C", "")
    if "C" in axes:
        assert ChannelSource(written, 0).axes == "ZYX"


@pytest.mark.parametrize("block_shape", [None, (8, 8)])
def test_big_endian_pixels_give_the_results_of_native_ones(tmp_path, block_shape):
    def results(image):
        options = {"block_shape": block_shape}
        level = stats.threshold_otsu(image, **options)
        images = filters.gaussian_smoothing(image, 1, **options), segmentation.label(image, threshold=level, **options)
        return stats.max(image, **options), stats.mean(image, **options), level, *(each.tolist() for each in images)

    big = np.arange(256).reshape(16, 16).astype(">u2")
    native = results(big.astype("uint16"))

    assert native[:2] == (255, 127.5)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("a", data=big), zarr.create_array(tmp_path / "a.zarr", data=big, zarr_format=2)
        assert [results(image) for image in (big, *stored)] == [native] * 3


def test_an_image_without_objects_is_counted_and_alone_gives_the_usual_columns(wf):
    for name, row in {"a": [1, 0, 2], "b": [0, 0, 0], "c": [0, 1, 0]}.items():
        tifffile.imwrite(f"images/{name}.tif", np.array([row] * 2, "uint8"))

    def measure(pattern):
        images = t.Files()(path="images", pattern=pattern)
        cells = t.FilterRows()(t.MeasureObjects()(labels=images["path"]), column_name="area", min=1)
        return cells.compute(), t.Aggregate()(cells, images).compute()["count"].tolist()

    (cells, counts), (no_cells, alone) = measure("*"), measure("b.tif")

    assert (len(cells), counts) == (3, [2, 0, 1])
    assert (len(no_cells), alone) == (0, [0])
    assert no_cells.dtypes.to_dict() == cells.dtypes.to_dict()


def test_wells_with_a_leading_zero_match_a_map_without(wf, tmp_path):
    for well in ("A01", "A02", "A10"):
        tifffile.imwrite(f"images/{well}.tif", np.ones((2, 2), "uint8"))
    (tmp_path / "map.csv").write_text("well,treatment\nA1,DMSO\nA2,taxol\nA10,nocodazole\n")

    wells = t.ColumnRegex()(t.Files()(path="images"), column_name="stem", regex=r"(?P<well>A\d+)")
    joined = t.JoinOnColumn()(wells, t.ReadPlateMap()(path="map.csv"), join_column="well").compute()

    assert joined["treatment"].to_dict() == {"A01.tif": "DMSO", "A02.tif": "taxol", "A10.tif": "nocodazole"}


@pytest.mark.parametrize("factor", [2, 4])
def test_downsampled_labels_hold_no_new_id(wf, factor):
    labels = np.full((64, 64), 3, "uint16")
    labels[:, :31] = 1000
    write_tiff("labels.tif", labels)
    shape, scene = (64 // factor,) * 2, Scene(None, labels)

    saved = t.SaveOmeZarr()(image="labels.tif", labels="labels.tif", levels=3).compute()["path"].item()
    level = open_source(saved, "labels/objects").levels[factor // 2]
    preview = Picture.open(io.BytesIO(scene.picture({}, scene.fit(shape), shape, [], opacity=1).png))

    for smaller in (level[...], blocks.downsample(labels, factor), ResizedSource(labels, shape)[...]):
        assert (smaller.shape, smaller.dtype, np.unique(smaller).tolist()) == (shape, "uint16", [3, 1000])
    assert len(preview.getcolors()) == 2


def test_a_form_imposes_no_maximum_where_a_parameter_has_none(wf):
    @tool
    def bounded(size: Annotated[int, GUIMeta(min=0)] = 5000, floor: Annotated[int, GUIMeta(min=1000)] = 1000) -> int:
        return size + floor

    def boxes(widget):
        inner = [box for child in getattr(widget, "children", ()) for box in boxes(child)]
        return [widget] if isinstance(widget, ipywidgets.Text) else inner

    form = ParameterForm(node := bounded())
    size, floor = boxes(form)
    shown = size.value, floor.value
    floor.value = "2000"
    form.close()

    assert shown == ("5000", "1000")
    assert node.compute()["bounded"].item() == 7000


@pytest.mark.skipif(os.name == "nt", reason="Slurm's stand-ins are shell scripts")
def test_a_task_that_ran_out_of_memory_with_exit_code_0_is_an_error(tmp_path, monkeypatch):
    answers = {"sbatch": "echo 42", "squeue": "", "scancel": "", "sacct": "echo '42_0|OUT_OF_MEMORY|0:0'"}
    for name, answer in answers.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    image = blocks.copy(np.ones((4, 4)), tmp_path / "a.zarr")
    config = SlurmConfig(tmp_root=tmp_path / "runs", poll_interval=0.05, latency_wait=0, max_array_size=10)

    with pytest.raises(RunnerError, match=r"Task 0 \(job 42_0, OUT_OF_MEMORY\)"):
        stats.max(image, job_type="slurm", job_config=config, num_workers=1)


def test_nan_is_left_out_of_an_automatic_threshold(wf):
    pixels = np.full((16, 16), 10, "float32")
    pixels[4:8, 4:8], pixels[:, 0] = 200, np.nan
    write_tiff("a.tif", pixels)

    objects = t.LabelObjects()(mask=t.Threshold()(image="a.tif", method="otsu")["mask"])

    assert t.MeasureObjects()(labels=objects["labels"]).compute()["area"].tolist() == [16]
    assert areas(pixels > stats.threshold_otsu(pixels, block_shape=(4, 4))) == [16]
    assert stats.mean(pixels, ignore_nan=True) == pytest.approx(22.667, abs=1e-3)
