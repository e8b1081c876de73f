import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bioimageflow_nb import BindingError, Image, IOModel, ProcessingTool, Workflow, create_source, open_source, tool
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, Threshold
from bioimageflow_nb.widgets import Tuner


class Rank(ProcessingTool):
    """Each row's result depends on the other rows."""

    class Inputs(IOModel):
        image: Path

    class Outputs(IOModel):
        image: Path

    def process_batch(self, rows):
        return [self.Outputs(image=row.image) for row in reversed(rows)]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def pixels(table, column="image"):
    return open_source(table[column].iloc[0])[...]


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_trial_is_beside_the_current_setting_and_leaves_the_store_alone(showing, study, scratch):
    study.wf.compute()
    stored = listing(study.folder / "results")
    raw = open_source(study.folder / "images" / "nuclei_2.tif")[...].astype("float32")
    tuner = showing(Tuner(study.smooth, row="nuclei_2.tif"))

    for sigma in (3, 4, 5):
        tuner.set(sigma=sigma)

    np.testing.assert_allclose(pixels(tuner.before), gaussian_filter(raw, 2, mode="mirror"), rtol=0.01)
    np.testing.assert_allclose(pixels(tuner.after), gaussian_filter(raw, 5, mode="mirror"), rtol=0.01)
    assert study.smooth.constants["sigma"] == 2
    assert len(list(scratch.iterdir())) == 3  # The row's inputs, and the two sides.
    tuner.close()
    assert listing(study.folder / "results") == stored
    assert not list(scratch.iterdir())
    assert not study.wf._subscribers


def test_steps_upstream_run_for_one_image_and_give_what_a_run_gives(showing, study, scratch):
    tuner = showing(Tuner(study.nuclei, row="nuclei_3.tif"))
    tuner.set(min_size=300)
    assert not (study.folder / "results").exists()
    assert {path.name[:8] for path in scratch.rglob("*.tif")} == {"nuclei_3"}
    assert tuner.after["count"].item() < tuner.before["count"].item()
    tried = pixels(tuner.after, "labels")

    tuner.apply()

    assert tuner.changes == {}
    assert ".update(min_size=300)" in tuner._message.html
    np.testing.assert_array_equal(pixels(study.wf.compute(study.nuclei).iloc[2:], "labels"), tried)


def test_stored_results_upstream_are_used(showing, study, scratch):
    study.wf.compute(study.nuclei)

    tuner = showing(Tuner(study.cells))

    assert not list(scratch.rglob("*.tif"))
    assert len(tuner.before) == study.wf.peek(study.nuclei)["count"].iloc[0]
    assert re.findall(r"mean (\w+)", tuner._before._caption.html) == ["area", "intensity"]


def test_a_region_cuts_every_input_alike(showing, study):
    tuner = showing(Tuner(study.cells, region={"Y": (0, 100), "X": (120, 256)}, whole=False))

    assert "not what a run will give" in tuner._still()
    assert 0 < len(tuner.after) < 19
    assert tuner.after["bbox_max_y"].max() <= 100
    assert tuner.after["mean_intensity"].min() > 600  # The background is at 200.


def test_a_huge_image_is_tried_on_its_centre_or_on_the_chosen_view(showing, tmp_path):
    source = create_source(tmp_path / "images" / "huge.ome.zarr", (100, 100_000, 100_000), "uint8")
    source[50, 1000:1010, 2000:2010] = 9
    with Workflow(tmp_path / "results"):
        mask = Threshold()(image=Files()(path=tmp_path / "images")["path"], value=1)
    tuner = showing(Tuner(mask))
    assert pixels(tuner.after, "mask").shape == (64, 512, 512)

    tuner._open_chooser()
    tuner._chooser.camera = [1005, 2005, 8]
    tuner._use_view()

    assert pixels(tuner.after, "mask").sum() == 100


def test_the_two_sides_look_at_the_same_place(showing, study):
    tuner = showing(Tuner(study.smooth))
    tuner._after.viewer.camera = [30, 40, 5]

    tuner.set(sigma=6)

    assert tuner._before.viewer.camera == tuner._after.viewer.camera == [30, 40, 5]
    assert tuner._before.viewer.channels == tuner._after.viewer.channels


def test_a_failing_setting_is_shown_and_the_next_one_runs(showing, study):
    tuner = showing(Tuner(study.mask))
    with pytest.raises(BindingError, match="cannot be 'best'"):
        tuner.set(method="best")

    tuner.set(method="manual")
    assert tuner.after is None
    assert "needs the threshold itself" in tuner._after.viewer.picture["problem"]
    assert tuner._apply.disabled
    with pytest.raises(ValueError, match="not applied"):
        tuner.apply()

    tuner.set(value=500)
    assert tuner.after["threshold"].item() == 500


def test_an_edit_upstream_is_noticed(showing, study):
    tuner = showing(Tuner(study.mask))

    tuner.set(method="li")

    study.smooth.update(sigma=8)
    assert "has changed" in tuner._message.html
    assert tuner._apply.disabled
    with pytest.raises(ValueError, match="changed since this trial"):
        tuner.apply()
    tuner.reset()

    assert tuner.before["threshold"].item() == study.wf.compute(study.mask)["threshold"].iloc[0]


def test_a_step_that_mixes_rows_is_never_run_on_one(showing, study):
    ranked = Rank()(image=study.raw["path"])
    smooth = GaussianSmooth()(image=ranked["image"], sigma=1)
    with pytest.raises(ValueError, match="whole table"):
        Tuner(ranked)
    with pytest.raises(ValueError, match=r"wf.compute\('Rank_1'\)"):
        Tuner(smooth)

    study.wf.compute(ranked)

    assert showing(Tuner(smooth)).after["image"].item().endswith("nuclei_3_smooth.tif")


def test_a_node_with_a_constant_image_can_be_tuned(showing, study):
    with study.wf:
        labels = LabelObjects()(mask=study.folder / "truth" / "nuclei_1.tif")

    assert pixels(showing(Tuner(labels, region={"X": (0, 99)}, whole=False)).after, "labels").shape == (256, 99)


def test_an_unknown_row_is_refused(showing, study):
    with pytest.raises(KeyError, match=r"nuclei_1\.tif"):
        Tuner(study.smooth, row="nuclei_1")


@tool
def halve(image: Image) -> Image:
    return image[::2, ::2]


def test_a_region_that_does_not_apply_is_not_claimed(showing, study):
    with study.wf:
        mask = Threshold()(image=(small := halve(study.raw["path"]))["image"])
    study.wf.compute(small)

    tuner = showing(Tuner(mask, region={"Y": (0, 40), "X": (0, 40)}))

    assert pixels(tuner.after, "mask").shape == (128, 128)
    assert "Whole image" in tuner._where.html
