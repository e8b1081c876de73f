"""Every image tool hands on all that its input says of itself."""

from dataclasses import replace

import numpy as np
import pytest

from bioimageflow_nb import tools as t
from bioimageflow_nb.blocks import downsample, segmentation
from bioimageflow_nb.sources import ImageInfo, open_source

SIZES, ORIGIN = {"Z": 2.0, "Y": 0.5, "X": 0.5}, {"Z": 4.0, "Y": 100.0, "X": 200.0}
SERIES = ImageInfo("TZYX", SIZES, time_step=30.0, origin=ORIGIN)
COLOURED = replace(SERIES, axes="TCZYX", channel_names=("DAPI", "GFP"), channel_colors=("0000FF", "00FF00"))


@pytest.fixture
def labels():
    pixels = np.zeros((3, 2, 12, 12), "uint8")
    pixels[:, :, 4:7, 4:7] = 5
    return pixels


@pytest.mark.parametrize(
    ("tool", "inputs", "wanted"),
    [
        (t.GaussianSmooth, {"sigma": 1.0}, COLOURED),
        (t.SubtractBackground, {"radius": 2.0}, COLOURED),
        (t.Project, {"axis": "T"}, replace(COLOURED, axes="CZYX", time_step=None)),
        (t.Project, {}, replace(COLOURED, axes="TCYX").fitted((3, 2, 12, 12))),
        (t.Threshold, {"channel": "GFP"}, SERIES),
        (t.Threshold, {"channel": "GFP", "method": "local", "sigma": 2.0}, SERIES),
        (t.MedianFilter, {}, COLOURED),
        (t.DetectSpots, {"channel": 0, "threshold": 1.0}, SERIES),
    ],
)
def test_tools_of_images(row, tiff, size, labels, tool, inputs, wanted):
    path = tiff(np.stack([labels, labels], axis=1), info=COLOURED)
    size(128)

    assert open_source(row(tool, image=path, **inputs)[0]).info == wanted


@pytest.mark.parametrize(
    ("tool", "name"),
    [(t.LabelObjects, "mask"), (t.SplitTouching, "mask"), (t.ExpandLabels, "labels"), (t.FilterObjects, "labels")],
)
def test_tools_of_masks_and_labels(row, tiff, size, labels, tool, name):
    path = tiff(labels, info=SERIES)
    size(128)

    assert open_source(row(tool, **{name: path}).labels).info == SERIES


def test_tools_of_cells(row, tiff, size, labels):
    path, image = tiff(labels, info=SERIES), tiff(np.stack([labels, labels], axis=1), info=COLOURED)
    size(128)

    assert open_source(row(t.FillHoles, mask=path).mask).info == SERIES
    assert open_source(row(t.GrowCells, labels=path, image=image, channel="GFP").labels).info == SERIES
    assert open_source(row(t.SubtractObjects, labels=path, inner=path).labels).info == SERIES
    assert (
        open_source(row(t.CorrectIllumination, image=image, flat_field=tiff(np.ones((12, 12)))).image).info == COLOURED
    )


def test_block_wise_functions(tmp_path, tiff, labels):
    path = tiff(labels, info=SERIES)

    copied = segmentation.relabel(path, {5: 1}, tmp_path / "copy.ome.zarr")
    sampled, averaged = (
        downsample(path, (1, 2, 2), tmp_path / f"{mean}.ome.zarr", anti_aliasing=mean) for mean in (False, True)
    )

    assert copied.info == SERIES
    assert sampled.info == replace(SERIES, pixel_size={"Z": 2, "Y": 1, "X": 1})
    assert averaged.origin == {"Z": 4, "Y": 100.25, "X": 200.25}


def test_objects_of_a_calibrated_series_have_their_time_in_seconds(run, tiff, labels):
    timed, plain, slower = tiff(labels, info=SERIES), tiff(labels, "TZYX"), tiff(labels, "TZYX", time_step=60)

    assert run(t.MeasureObjects, labels=plain, image=timed)["time_s"].tolist() == [0, 30, 60]
    assert run(t.AssignToParents, labels=plain, parents=timed)["time_s"].tolist() == [0, 30, 60]
    assert "time_s" not in run(t.MeasureObjects, labels=plain)
    with pytest.raises(ValueError, match="different time steps, 30 and 60 s"):
        run(t.MeasureObjects, labels=timed, image=slower)
