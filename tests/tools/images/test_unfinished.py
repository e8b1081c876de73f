from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import skimage.measure

from bioimageflow_nb import Image, Workflow, WorkflowCancelledError, open_source, tool, tools
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.sources.chunked import TensorStoreSource
from bioimageflow_nb.tools import GaussianSmooth, LabelObjects, Threshold

SERIES = np.random.default_rng(0).integers(0, 100, (2, 32, 48), dtype="uint8")
BLOCKS = 2 * 6


def smoothed(series):
    return scipy.ndimage.gaussian_filter(series.astype("float32"), (0, 1, 1), mode="mirror", truncate=3)


class Study:
    """One node on a large time series, whose run can be cancelled after so many blocks have been written."""

    def __init__(self, folder, monkeypatch):
        self.path, self.workflow = folder / "series.tif", Workflow(folder / "results", max_workers=1)
        self.writes, self._limit = 0, None
        write = TensorStoreSource._setitem

        def count(source, roi, value):
            write(source, roi, value)
            self.writes += 1
            if self.writes == self._limit:
                self.workflow.cancel()

        monkeypatch.setattr(TensorStoreSource, "_setitem", count)

    def start(self, step, series, input="image", **parameters):
        write_tiff(self.path, series, axes="TYX")
        with self.workflow:
            self.node = step(**{input: self.path}, **parameters)

    def interrupt(self, after):
        self._limit = self.writes + after
        with pytest.raises(WorkflowCancelledError):
            self.workflow.compute(self.node)

    def finish(self):
        return open_source(self.workflow.compute(self.node).iloc[0, 0])[...]


@pytest.fixture
def study(tmp_path, monkeypatch, lower_limits):
    lower_limits(256)
    return Study(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("step", "series", "parameters", "expected"),
    [
        (GaussianSmooth, SERIES, {"sigma": 1}, smoothed(SERIES)),
        (Threshold, SERIES, {"method": "mean"}, SERIES.mean() < SERIES),
        (LabelObjects, SERIES > 70, {"input": "mask"}, [skimage.measure.label(frame > 70) for frame in SERIES]),
    ],
)
def test_no_block_is_written_twice(study, tmp_path, step, series, parameters, expected):
    study.start(step(), series, **parameters)
    study.interrupt(after=3)
    study.interrupt(after=4)

    np.testing.assert_allclose(study.finish(), expected, atol=1e-4)
    assert study.writes == BLOCKS
    assert not list(tmp_path.glob("results/cache/v1/rows/*/unfinished/*/*"))


@pytest.mark.parametrize(
    ("step", "parameters"),
    [
        (tools.SubtractBackground, {"radius": 1}),
        (tools.ExtractChannel, {"channel": 0}),
        (tools.Project, {"axis": "T"}),
        (tools.DetectSpots, {"threshold": 1}),
        (tools.LabelObjects, {"input": "mask", "min_size": 3}),
        (tools.SplitTouching, {"input": "mask", "min_distance": 2}),
        (tools.ExpandLabels, {"input": "labels", "distance": 1}),
        (tools.FilterObjects, {"input": "labels", "min_size": 3}),
    ],
)
def test_an_interrupt_changes_no_result(study, step, parameters):
    study.start(step(), np.array([skimage.measure.label(frame > 70) for frame in SERIES], "uint16"), **parameters)
    undisturbed, writes = study.finish(), study.writes
    study.workflow.invalidate(study.node)
    study.interrupt(after=writes - 3)

    np.testing.assert_array_equal(study.finish(), undisturbed)
    assert study.writes == 2 * writes


@pytest.mark.parametrize(
    ("step", "input"), [(LabelObjects, "mask"), (tools.ExpandLabels, "labels"), (tools.MeasureObjects, "labels")]
)
def test_a_series_of_small_frames_reports_each_and_stops_between_them(tmp_path, tiff, step, input):
    seen = []

    def cancel_at_the_third(event):
        if event.status == "row_progress":
            seen.append((event.current, event.maximum))
            if event.current == 2:
                workflow.cancel()

    with Workflow(tmp_path / "results", on_progress=cancel_at_the_third) as workflow:
        node = step()(**{input: tiff(np.ones((9, 4, 5), "uint8"), "TYX")})

    with pytest.raises(WorkflowCancelledError):
        workflow.compute(node)
    assert seen == [(0, 9), (1, 9), (2, 9)]


def test_no_block_of_an_earlier_input_or_parameter_is_used(study):
    study.start(GaussianSmooth(), SERIES, sigma=2)
    study.interrupt(after=3)
    study.node.update(sigma=1)
    study.interrupt(after=3)
    write_tiff(study.path, SERIES[::-1], axes="TYX")

    np.testing.assert_allclose(study.finish(), smoothed(SERIES[::-1]), atol=1e-4)


def test_an_output_that_was_moved_to_its_place_but_never_recorded_is_made_again(study, monkeypatch):
    def move_then_stop(draft, path):
        draft.rename(path)
        raise KeyboardInterrupt

    study.start(GaussianSmooth(), SERIES, sigma=1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move_then_stop)
        with pytest.raises(KeyboardInterrupt):
            study.finish()

    np.testing.assert_allclose(study.finish(), smoothed(SERIES), atol=1e-4)


def test_two_tries_of_a_users_function_are_not_mixed(study):
    @tool(per="series")
    def draw(image: Image) -> Image:
        return np.full(image.shape, np.random.default_rng().random())

    study.start(draw, SERIES)
    study.interrupt(after=3)

    assert len(np.unique(study.finish())) == 1
