"""What the tuner shows is what a run gives."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import ndimage
from skimage.filters import threshold_otsu

from bioimageflow_nb import Image, Workflow, create_source, open_source, tool
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import (
    CorrectLabels,
    ExpandLabels,
    ExtractChannel,
    Files,
    GaussianSmooth,
    LabelObjects,
    MeasureObjects,
    MedianFilter,
    Project,
    SubtractBackground,
    Threshold,
)
from bioimageflow_nb.widgets import Annotator, Tuner


@pytest.fixture
def files(tmp_path):
    """`files(a=array, axes=...)` is the column of these images in a new workflow."""

    def files(axes="YX", **images):
        (tmp_path / "images").mkdir()
        for name, image in images.items():
            sizes = {axis: 2 if axis == "Z" else 0.5 for axis in axes if axis in "ZYX"}
            write_tiff(tmp_path / "images" / f"{name}.tif", image, axes=axes, pixel_size=sizes)
        with Workflow(tmp_path / "results"):
            return Files()(path=tmp_path / "images")["path"]

    return files


def noise(*shape):
    return np.random.default_rng(0).integers(0, 1000, shape, "uint16")


def pixels(table):
    return open_source(table.iloc[0, 0])[...]


def read(tuner, y, x):
    tuner._after.viewer.cursor = [y, x]
    return float(tuner._after.viewer.readout.split("·")[1].split()[-1])


def test_a_large_image_with_a_bright_centre_gets_the_threshold_of_the_run(showing, files):
    image = np.tile(np.array([[100, 800]], "uint16"), (4200, 2100))
    image[1000:3200, 1000:3200] += 900
    tuner = showing(Tuner(Threshold()(image=files(a=image), value=300)))
    assert pixels(tuner.before).shape == (2048, 2048)

    tuner.set(value=None)

    assert threshold_otsu(image) != threshold_otsu(image[1076:3124, 1076:3124])
    assert tuner.after["threshold"].item() == threshold_otsu(image)
    assert pixels(tuner.before).shape == pixels(tuner.after).shape == image.shape


@tool
def stretched(image: Image) -> Image:
    return image / image.mean()


@tool(halo=lambda size: (0, size, size))
def widest(image: Image, size: int = 3) -> Image:
    return ndimage.maximum_filter(image, (1, 2 * size + 1, 2 * size + 1))


def smooth(image, sigma=1.5):
    return GaussianSmooth()(image=image, sigma=sigma)["image"]


@pytest.mark.parametrize(
    ("build", "tried", "is_cut"),
    [
        (lambda raw: GaussianSmooth()(image=smooth(raw), sigma=0.5), {"sigma": "2 µm"}, True),
        (lambda raw: MedianFilter()(image=raw), {"radius": (1, 3, 2)}, True),
        (lambda raw: SubtractBackground()(image=smooth(raw), radius=2), {"radius": 5}, True),
        (lambda raw: widest(ExtractChannel()(image=raw, channel=1)["image"]), {"size": 6}, True),
        (lambda raw: Threshold()(image=Project()(image=raw)["image"], channel=0, value=1), {"value": 950}, True),
        (lambda raw: Threshold()(image=raw, channel=0, value=1), {"method": "local"}, False),
        (lambda raw: GaussianSmooth()(image=stretched(raw)["image"], sigma=1), {"sigma": 2}, False),
        (lambda raw: LabelObjects()(mask=Threshold()(image=raw, channel=0, value=950)["mask"]), {"min_size": 3}, False),
    ],
)
def test_a_region_holds_what_the_run_has_there(showing, files, build, tried, is_cut):
    node = build(files("CZYX", a=noise(2, 24, 90, 100)))
    tuner = showing(Tuner(node, region={"Z": (11, 13), "Y": (3, 20), "X": (40, 60)}))
    tuner.set(**tried)
    shown = pixels(tuner.after)

    tuner.apply()

    whole = pixels(node.compute())
    part = whole[..., 11:13, 3:20, 40:60] if whole.ndim > 2 else whole[3:20, 40:60]
    np.testing.assert_allclose(shown, part if is_cut else whole, rtol=1e-5, atol=1e-3)


def test_a_huge_image_is_not_previewed_by_a_region_unless_that_is_asked_for(showing, tmp_path):
    create_source(tmp_path / "images" / "huge.ome.zarr", (100_000, 100_000), "uint8")
    with Workflow(tmp_path / "results"):
        tuner = showing(Tuner(Threshold()(image=Files()(path=tmp_path / "images")["path"])))
    assert tuner.after is None
    assert "may depend on the whole image" in tuner._after.viewer.picture["problem"]
    assert tuner._question.layout.display is None

    tuner._question.children[1].click()

    assert pixels(tuner.after).shape == (2048, 2048)
    assert "not what a run will give" in tuner._warning.html


def test_the_whole_of_a_huge_image_is_processed_when_that_is_asked_for(showing, files, monkeypatch):
    monkeypatch.setattr("bioimageflow_nb.workflow.trial.MAX_VOXELS", 1000)
    tuner = showing(Tuner(Threshold()(image=files(a=noise(50, 50))), region={"X": (0, 9)}))
    assert tuner.after is None

    tuner._question.children[0].click()

    assert tuner.after["threshold"].item() == threshold_otsu(noise(50, 50))


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_picture_is_the_input_of_the_step(showing, files, is_stored):
    stack = noise(2, 5, 40, 40)
    flat = Project()(image=files("CZYX", a=stack))
    if is_stored:
        flat.compute()
    tuner = showing(Tuner(Threshold()(image=flat["image"], channel=1)))
    given, viewer = stack[1].max(axis=0), tuner._after.viewer

    assert (viewer.position, len(viewer.channels)) == ({}, 1)
    assert [read(tuner, 7, x) for x in range(9)] == given[7, :9].tolist()
    assert viewer.picture["histograms"][0]["low"] >= given.min() > stack.min()

    tuner._over_original.value = True
    assert (viewer.position, len(viewer.channels)) == ({"Z": 2}, 2)


def test_the_slider_of_a_threshold_spans_the_input_and_sets_the_value(showing, files):
    image = noise(40, 40) + 3000
    tuner = showing(Tuner(Threshold()(image=files(a=image, b=image // 100))))
    slider = tuner._level._slider
    assert (slider.min, slider.value, slider.max) == pytest.approx((image.min(), threshold_otsu(image), image.max()))
    assert tuner.changes == {}

    slider.value = 3700.0000001

    assert tuner.changes == {"value": 3700}
    np.testing.assert_array_equal(pixels(tuner.after), image > 3700)
    tuner.reset()
    tuner.choose("b.tif")
    assert (slider.min, slider.max, tuner.changes) == (pytest.approx(30), 39, {})


def test_a_region_is_kept_only_for_an_image_that_has_it(showing, files):
    raw = files(a=noise(90, 90), b=noise(80, 80), c=noise(60, 60))
    tuner = showing(Tuner(smooth(raw).node, region={"Y": (50, 70), "X": (50, 70)}))

    tuner._menu.value = "b.tif"
    assert pixels(tuner.after).shape == (20, 20)
    tuner._menu.value = "c.tif"
    assert pixels(tuner.after).shape == (60, 60)


def test_a_trial_of_an_image_that_has_since_changed_is_not_applied(showing, files, tmp_path):
    tuner = showing(Tuner(Threshold()(image=smooth(files(a=noise(30, 30))))))
    tuner.set(value=500)
    write_tiff(tmp_path / "images" / "a.tif", noise(40, 40))

    tuner._apply.click()

    assert "changed since this trial" in tuner._message.html
    tuner.set(value=501)
    assert pixels(tuner.after).shape == (40, 40)


def test_a_setting_that_reaches_too_far_is_refused_and_the_next_one_runs(showing, files, monkeypatch):
    monkeypatch.setattr("bioimageflow_nb.workflow.trial.MAX_VOXELS", 2000)
    tuner = showing(Tuner(smooth(files(a=noise(200, 200))).node, region={"Y": (90, 99), "X": (90, 99)}))

    tuner.set(sigma=20)
    assert "Choose a smaller one" in tuner._after.viewer.picture["problem"]
    tuner.set(sigma=2)
    assert pixels(tuner.after).shape == (9, 9)


def test_a_trial_is_made_again_once_a_stored_result_before_it_has_changed(showing, files, tmp_path):
    labels = np.zeros((20, 20), "uint16")
    labels[2:5, 2:5], labels[12:15, 12:15] = 2, 3
    raw, notes = files(a=labels), tmp_path / "notes"
    grown = ExpandLabels()(labels=CorrectLabels()(labels=raw, image=raw, folder=notes)["labels"], distance=1)
    notes.mkdir()
    grown.compute()
    tuner = showing(Tuner(grown))
    tuner.set(distance=2)
    path = tmp_path / "images" / "a.tif"

    showing(Annotator(path, path, folder=notes)).draw("delete", [(3, 3)])

    with pytest.raises(ValueError, match="has changed since this trial"):
        tuner.apply()
    run = grown.compute()
    tuner.set(distance=3)
    np.testing.assert_array_equal(pixels(tuner.before), pixels(run))
    assert np.unique(pixels(tuner.after)).tolist() == [0, 3]


def test_a_trial_notices_a_change_to_its_second_image(showing, files, tmp_path):
    write_tiff(second := tmp_path / "labels.tif", np.full((20, 20), 2, "uint16"))
    tuner = showing(Tuner(MeasureObjects()(image=files(a=noise(20, 20)), labels=second)))

    write_tiff(second, np.tile(np.array([2, 3], "uint32"), (20, 10)))
    tuner.set()

    assert (len(tuner.before), len(tuner.after)) == (2, 2)


class WithGap(NamedTuple):
    image: Image
    score: float


def test_a_missing_number_upstream_does_not_pass_for_a_change(showing, files):
    @tool
    def with_gap(image: Image) -> WithGap:
        return WithGap(image, float("nan"))

    node = GaussianSmooth()(image=with_gap(image=files(a=noise(20, 20)))["image"], sigma=1)
    node.compute()
    tuner = showing(Tuner(node))
    tuner.set(sigma=2)

    tuner.apply()

    assert node.constants["sigma"] == 2
