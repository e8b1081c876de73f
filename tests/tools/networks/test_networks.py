"""The tools in real workers, which have the stand-ins of `stand_ins.py` in place of the networks."""

import json
import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.ndimage import label

from bioimageflow_nb import EnvironmentSpec, Image, Labels, RunnerError, Workflow, blocks, open_source, samples, tool
from bioimageflow_nb.execution.environments import manager
from bioimageflow_nb.execution.environments.building import Installation, wetlands_spec
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import Files, SegmentCellpose, SegmentCellposeSAM, SegmentStarDist

IMAGE = samples.nuclei((80, 130), 14, radius=6, gap=3).image
IMAGE[:, 70:] = np.random.default_rng(0).normal(200, 30, (80, 60))  # Tiles with nothing but noise.
TILES, SIZE = {"tile_size": 32, "overlap": 20}, {"Y": 0.5, "X": 0.5}
TOOLS = {SegmentCellpose: 99, SegmentCellposeSAM: 99, SegmentStarDist: 99.8}
MODULES = "cellpose/__init__", "stardist/models", "csbdeep/models/pretrained", "tensorflow/__init__", "filelock"


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Gives every environment this Python and the stand-ins. Returns what they have noted, of those with a key."""
    packages = tmp_path / "site-packages"
    for module in MODULES:
        (packages / module).parent.mkdir(parents=True, exist_ok=True)
        (packages / f"{module}.py").write_text("from stand_ins import *")
    shutil.copy(Path(__file__).with_name("stand_ins.py"), packages)
    monkeypatch.setattr(manager, "build", lambda *_: Installation(sys.executable, {"PYTHONPATH": str(packages)}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    write_tiff("a.tif", IMAGE, axes="YX", pixel_size=SIZE)
    return lambda key: [each for each in map(json.loads, (packages / "log").read_text().splitlines()) if key in each]


@pytest.fixture
def wf(log):
    with Workflow("results", keep_workers=True) as workflow:
        yield workflow
    workflow.close()


def labels_of(node):
    return np.asarray(open_source(node.compute()["labels"].item()))


def expected(image, high=99, level=0.5):
    low, high = np.nanpercentile(image, (1, high))
    return label((image - low) / (high - low) > level)[0]


def write_model(segmenter, level, n_dim=2, channels=1):
    Path("mine").mkdir(exist_ok=True)
    Path("mine/weights_best.h5").write_text(str(level))
    if segmenter is SegmentStarDist:
        Path("mine/config.json").write_text(json.dumps({"n_dim": n_dim, "n_channel_in": channels}))
    return "mine"


@pytest.mark.parametrize("segmenter", TOOLS)
def test_tiles_share_one_scaling_and_one_loaded_model(wf, log, segmenter):
    node = segmenter()(image="a.tif", **TILES)

    np.testing.assert_array_equal(labels_of(node), expected(IMAGE, TOOLS[segmenter]))
    assert open_source(node.compute()["labels"].item()).pixel_size == SIZE
    assert (len(log("loaded")), len(log("shape"))) == (1, 15)
    assert wetlands_spec(segmenter.environment).pypi


@pytest.mark.parametrize("settings", [{"max_workers": 2}, {"max_workers": 2, "job_type": "subprocess"}])
def test_each_of_several_workers_loads_the_model_once(log, settings):
    blocks.copy(open_source("a.tif"), "a.ome.zarr")
    with Workflow("results", **settings):
        labels = labels_of(SegmentCellpose()(image="a.ome.zarr", **TILES))

    np.testing.assert_array_equal(labels, expected(IMAGE))
    assert sorted(each["pid"] for each in log("loaded")) == sorted({each["pid"] for each in log("shape")})


@pytest.mark.parametrize("segmenter", [SegmentCellpose, SegmentStarDist])
@pytest.mark.parametrize("spelling", [str, Path])
def test_a_model_that_is_trained_again_gives_new_results_and_an_unchanged_one_none(wf, log, segmenter, spelling):
    node = segmenter()(image="a.tif", model=spelling(write_model(segmenter, 0.5)))
    np.testing.assert_array_equal(labels_of(node), expected(IMAGE, TOOLS[segmenter]))
    write_model(segmenter, 0.5)
    node.compute()
    assert len(log("shape")) == 1

    write_model(segmenter, 0.8)

    np.testing.assert_array_equal(labels_of(node), expected(IMAGE, TOOLS[segmenter], 0.8))


def test_a_published_model_is_downloaded_once_and_its_first_result_is_cached(wf, log):
    node = SegmentStarDist()(image="a.tif")
    node.compute()
    node.compute()
    SegmentStarDist()(image="a.tif", prob_thresh=0.3).compute()

    assert (len(log("downloaded")), len(log("shape"))) == (1, 2)


def test_the_manuals_examples_run(log):
    page = (Path(__file__).parents[3] / "docs" / "networks.md").read_text(encoding="utf-8")
    write_tiff("cells.tif", np.stack([IMAGE[::-1], IMAGE]), axes="CYX", channel_names=["DAPI", "GFP"], pixel_size=SIZE)

    exec("\n".join(re.findall(r"```python notest\n(.*?)```", page, re.DOTALL)), names := {})

    names["wf"].close()
    images = [np.asarray(open_source(path)) for path in Path("nuclei/images").iterdir()]
    assert len(names["table"]) == sum(expected(image, 99.8).max() for image in images)
    np.testing.assert_array_equal(labels_of(names["cells"]), expected(IMAGE))


def test_a_folder_does_not_pass_for_the_published_model_of_its_name(wf, log):
    Path("nuclei").mkdir()

    np.testing.assert_array_equal(labels_of(SegmentCellpose()(image="a.tif", model="nuclei")), expected(IMAGE))
    assert [each["loaded"] for each in log("loaded")] == ["nuclei"]


def test_a_model_may_come_from_a_column(wf):
    model = Files()(path=write_model(SegmentCellpose, 0.8))["path"]

    np.testing.assert_array_equal(labels_of(SegmentCellpose()(image="a.tif", model=model)), expected(IMAGE, 99, 0.8))


def test_the_kernel_reads_any_format_and_scales_each_time_point_by_itself(wf, log):
    with h5py.File("a.h5", "w") as file:
        file["image"] = IMAGE
    write_tiff("movie.tif", np.stack([IMAGE, 3 * IMAGE[::-1]]), axes="TYX")

    np.testing.assert_array_equal(labels_of(SegmentCellpose()(image="a.h5")), expected(IMAGE))
    movie = labels_of(SegmentCellpose()(image="movie.tif", **TILES))
    np.testing.assert_array_equal(movie, [expected(IMAGE), expected(IMAGE[::-1])])


def test_limits_keep_an_empty_image_empty_and_odd_images_are_scaled(wf):
    sparse, holed = np.zeros((40, 40), "uint8"), IMAGE.astype("float32")
    sparse[3:5, 3:5], holed[:9] = 7, np.nan
    images = {"noise": IMAGE[:, 70:], "sparse": sparse, "flat": sparse * 0 + 5, "holed": holed}
    for name, image in images.items():
        write_tiff(f"{name}.tif", image)

    assert not labels_of(SegmentCellpose()(image="noise.tif", limits=(200, 1200))).any()
    assert not labels_of(SegmentCellpose()(image="flat.tif")).any()
    np.testing.assert_array_equal(labels_of(SegmentCellpose()(image="sparse.tif")), sparse > 0)
    np.testing.assert_array_equal(labels_of(SegmentCellpose()(image="holed.tif")), expected(holed))


def test_cellpose_gets_cells_then_nuclei_each_scaled_by_itself_and_a_diameter_in_pixels(wf, log):
    nuclei = np.arange(IMAGE.size, dtype="uint16").reshape(IMAGE.shape)
    write_tiff("two.tif", np.stack([nuclei, IMAGE]), axes="CYX", channel_names=["DAPI", "GFP"], pixel_size=SIZE)
    channel = {"image": "GFP", "nuclei": "DAPI"}

    labels = labels_of(SegmentCellpose()(image="two.tif", nuclei="two.tif", channel=channel, diameter="6 µm"))

    np.testing.assert_array_equal(labels, expected(IMAGE))
    (call,) = log("shape")
    assert (call["channels"], call["diameter"], call["means"][1]) == ([1, 2], 12, pytest.approx(0.5, abs=1e-3))


def test_volumes_and_colours(wf, log):
    volume = samples.nuclei((20, 40, 40), 4, radius=4).image
    write_tiff("volume.tif", volume, axes="ZYX", pixel_size={"Z": 1, "Y": 0.5, "X": 0.5})
    write_tiff("colours.tif", np.stack([IMAGE, 2 * IMAGE, 3 * IMAGE]), axes="CYX")

    cellpose = SegmentCellpose()(image="volume.tif", tile_size=16, overlap=20)
    np.testing.assert_array_equal(labels_of(cellpose), expected(volume))
    assert {(each["do_3D"], each["anisotropy"]) for each in log("shape")} == {(True, 2)}
    stardist = SegmentStarDist()(image="volume.tif", model=write_model(SegmentStarDist, 0.5, n_dim=3))
    np.testing.assert_array_equal(labels_of(stardist), expected(volume, 99.8))
    assert log("kind")[-1]["kind"] == "StarDist3D"
    stardist = SegmentStarDist()(image="colours.tif", model=write_model(SegmentStarDist, 0.5, channels=3))
    np.testing.assert_array_equal(labels_of(stardist), expected(IMAGE, 99.8))


def test_mistakes_are_refused_with_the_way_out(wf):
    write_tiff("two.tif", np.stack([IMAGE, IMAGE]), axes="CYX")
    write_tiff("volume.tif", np.stack([IMAGE] * 5), axes="ZYX")
    Path("empty").mkdir()
    Path("empty/config.json").write_text("{}")
    Path("empty/notes.txt").touch()
    mistakes = [
        (SegmentCellpose, {"model": "cyto4"}, "neither a file nor one of .* cyto3, nuclei"),
        (SegmentCellpose, {"model": "empty"}, "must hold one file, the model, but holds: config.json, notes.txt"),
        (SegmentCellpose, {"image": "two.tif"}, "image has 2 channels.*channel=0"),
        (SegmentCellpose, {"percentiles": (99, 1)}, "percentiles must be a lower and a higher one"),
        (SegmentCellpose, {"limits": (5, 5)}, "limits must be a lower and a higher grey value"),
        (SegmentStarDist, {"model": "2D_versatile"}, "neither a folder nor one of StarDist's: 2D_versatile_fluo"),
        (SegmentStarDist, {"model": "empty"}, "no StarDist model"),
        (SegmentStarDist, {"image": "two.tif"}, "takes 1 channel.*has 2.*channel=0"),
        (SegmentStarDist, {"image": "volume.tif"}, "is 2D, and the image is 3D. Flatten it with Project"),
    ]
    for segmenter, inputs, message in mistakes:
        with pytest.raises((ValueError, RunnerError), match=message):
            segmenter()(**{"image": "a.tif"} | inputs).compute()


def test_a_subclass_with_other_versions_has_results_of_its_own(wf, log):
    class Newer(SegmentCellpose):
        environment = EnvironmentSpec("newer", {"pip": ["cellpose==3.1.1.2"]})

    for segmenter in SegmentCellpose, Newer:
        np.testing.assert_array_equal(labels_of(segmenter()(image="a.tif")), expected(IMAGE))

    assert len({each["pid"] for each in log("shape")}) == 2


def test_a_users_tool_does_the_same_with_a_value_from_the_whole_image(wf):
    @tool(
        environment=EnvironmentSpec("own", {}),
        halo=20,
        block_shape=lambda side: (side, side),
        stitch="whole",
        from_whole={"level": lambda image: blocks.stats.max(image) / 2},
    )
    def segment(image: Image, level: float, side: int = 32) -> Labels:
        assert max(image.shape) <= 72
        return label(image > level)[0]

    np.testing.assert_array_equal(labels_of(segment(image="a.tif")), label(IMAGE.max() / 2 < IMAGE)[0])
