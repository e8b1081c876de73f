import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from bioimageflow_nb import RunnerConfig, Workflow, WorkflowCancelledError, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.blocks import evaluation
from bioimageflow_nb.sources.chunked import TensorStoreSource
from bioimageflow_nb.tools.mosaics.fitting import fit_positions
from bioimageflow_nb.tools.mosaics.matching import Links

SIDE, STEP = 100, 75
GRID = np.array(list(np.ndindex(2, 3)))
CORNERS = GRID * STEP + [[0, 3], [4, 0], [2, 5], [5, 0], [1, 4], [3, 1]]
SCENE = (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(180, 255)), 1.5) * 2000 + 5000).astype("uint16")
PIXELS = {"Y": 0.5, "X": 0.5}


def box(corner, side=SIDE):
    return ..., *(slice(at, at + side) for at in corner)


def covered(corners=CORNERS):
    mask = np.zeros(SCENE.shape, bool)
    for corner in corners:
        mask[box(corner)] = True
    return mask


def fitted(found):
    return np.c_[found.fitted_y, found.fitted_x]


def errors(positions, truth):
    return np.linalg.norm(positions - truth - np.median(positions - truth, axis=0), axis=1)


@pytest.fixture
def tiles(tiff):
    return [tiff(SCENE[box(corner)]) for corner in CORNERS]


@pytest.mark.parametrize(
    ("order", "layout"),
    [
        (range(6), {"y": (GRID[:, 0] * STEP - 900).tolist(), "x": (GRID[:, 1] * STEP).tolist()}),
        (range(6), {"y": GRID[:, 0].tolist(), "x": GRID[:, 1].tolist(), "overlap": 0.25}),
        ([0, 1, 2, 5, 4, 3], {"overlap": 0.25, "columns": 3, "snake": True}),
        ([3, 4, 5, 0, 1, 2], {"overlap": 0.25, "columns": 3, "reverse": "Y"}),
    ],
)
def test_each_layout_gives_the_scene_back(row, tiles, order, layout):
    found = row(t.StitchTiles, images=[tiles[number] for number in order], **layout)

    np.testing.assert_allclose(fitted(found), CORNERS[order], atol=0.02)
    np.testing.assert_array_equal(open_source(found.image), SCENE * covered())
    np.testing.assert_array_equal(open_source(found.covered), covered())
    assert (list(found.doubtful), min(found.confidence)) == ([], 1)


@pytest.mark.parametrize("axes", ["TCZYX", "YXS"])
def test_all_channels_planes_and_times_are_stitched_from_the_stage_positions(row, tiff, size, axes):
    suffix, scene = size(2**15), np.stack([0 * SCENE, SCENE, SCENE // 2])
    scene = scene if axes == "YXS" else np.stack([np.stack([0 * scene, scene], axis=1)] * 2)
    stage = [dict(zip("YX", place * STEP * 0.5 + (100, 200), strict=True)) for place in GRID]
    parts = [np.moveaxis(scene[box(corner)], 0, -1 if axes == "YXS" else 0) for corner in CORNERS]
    images = [tiff(part, axes, pixel_size=PIXELS, origin=origin) for part, origin in zip(parts, stage, strict=True)]

    found = row(t.StitchTiles, images=images, channel=1, max_shift="4 µm")

    mosaic = open_source(found.image)
    np.testing.assert_array_equal(np.moveaxis(mosaic[:], -1 if mosaic.axes == "YXS" else 0, 0), scene * covered())
    assert (Path(found.image).suffix, mosaic.pixel_size) == (suffix, PIXELS)
    assert [mosaic.origin["Y"], mosaic.origin["X"]] == pytest.approx((100, 200) - (CORNERS - GRID * STEP).mean(0) / 2)
    assert open_source(found.covered).axes == re.sub("[CS]", "", axes)


def test_fractions_of_a_pixel_are_found(row, tiff):
    rng = np.random.default_rng(0)
    fractions = rng.uniform(-0.5, 0.5, CORNERS.shape)
    moved = [ndimage.shift(1.0 * SCENE, -fraction, mode="mirror") for fraction in fractions]
    images = [tiff(rng.normal(scene[box(corner)], 50)) for scene, corner in zip(moved, CORNERS, strict=True)]

    found = row(t.StitchTiles, images=images, overlap=0.25, columns=3)

    assert errors(fitted(found), CORNERS + fractions).max() < 0.2


@pytest.mark.parametrize("noise", [0, 50])
def test_an_empty_tile_keeps_its_nominal_place_and_is_reported(row, tiff, tiles, noise):
    tiles[2] = tiff(np.random.default_rng(0).normal(500, noise, (SIDE, SIDE)).astype("uint16"))

    with pytest.warns(UserWarning, match=f"1 of 6 tiles.*{tiles[2].name}"):
        found = row(t.StitchTiles, images=tiles, overlap=0.25, columns=3)

    moves, others = fitted(found) - GRID * STEP, np.arange(6) != 2
    assert (list(found.doubtful), found.confidence[2]) == ([tiles[2].name], 0)
    np.testing.assert_allclose(moves[2], moves[others].mean(axis=0), atol=0.02)
    assert errors(fitted(found)[others], CORNERS[others]).max() < 0.02


def test_rows_in_the_wrong_order_are_reported(row, tiles):
    with pytest.warns(UserWarning, match="3 of 6 tiles"):
        row(t.StitchTiles, images=tiles[3:] + tiles[:3], overlap=0.25, columns=3)


@pytest.mark.parametrize("seed", range(5))
def test_false_links_are_outvoted(seed):
    rng, grid = np.random.default_rng(seed), np.array(list(np.ndindex(6, 6)))
    truth = grid * 100 + rng.normal(0, 4, grid.shape)
    pairs = np.array(
        [pair for pair in itertools.combinations(range(36), 2) if np.abs(np.diff(grid[[*pair]], axis=0)).sum() == 1]
    )
    offsets = truth[pairs[:, 1]] - truth[pairs[:, 0]] + rng.normal(0, 0.1, pairs.shape)
    offsets[[13, 28, 44]] += rng.choice([-1, 1], (3, 2)) * rng.uniform(5, 20, (3, 2))

    fit = fit_positions(grid * 100.0, Links(pairs, offsets, rng.uniform(0.7, 0.9, len(pairs))))

    assert errors(fit.positions, truth).max() < 0.4
    assert not fit.is_doubtful.any()


def test_tiles_fade_into_each_other_and_given_positions_may_be_kept(row, tiff):
    images = [tiff(np.full((4, 10), value, dtype)) for value, dtype in [(100, "uint8"), (600, "uint16")]]

    found = row(t.StitchTiles, images=images, y=[0, 0], x=[0, 6], max_shift=0)

    assert open_source(found.image)[:].tolist() == [[100] * 6 + [200, 300, 400, 500] + [600] * 6] * 4
    assert list(found.doubtful) == []


def test_one_tile_is_its_own_mosaic(row, tiles):
    found = row(t.StitchTiles, images=tiles[:1])

    np.testing.assert_array_equal(open_source(found.image), open_source(tiles[0]))
    assert list(found.doubtful) == []


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({}, "state no stage position"),
        ({"overlap": 0.1}, "A grid needs"),
        ({"columns": 3}, "It needs overlap"),
        ({"columns": 7, "overlap": 0.25}, "6 tiles do not fill rows of 7"),
        ({"overlap": 0.1, "snake": True}, "Pass columns="),
        ({"y": [0, 1], "x": [0, 1]}, "for each of the 6 tiles"),
        ({"y": GRID[:, 0].tolist(), "x": GRID[:, 1].tolist()}, "nearly the same place.*pass overlap="),
        ({"y": CORNERS[:, 0].tolist(), "x": CORNERS[:, 1].tolist(), "overlap": 0.25}, "nearly all empty"),
        ({"overlap": 0.25, "columns": 3, "channel": "DAPI"}, "names no channel axis"),
    ],
)
def test_a_layout_that_cannot_be_meant_is_refused(row, tiles, layout, message):
    with pytest.raises(ValueError, match=message):
        row(t.StitchTiles, images=tiles, **layout)


def test_an_overview_among_the_tiles_is_refused(row, tiff, tiles):
    with pytest.raises(ValueError, match=r"image6.tif has \(180, 255\)"):
        row(t.StitchTiles, images=[*tiles, tiff(SCENE)], overlap=0.25, columns=3)


def test_an_interrupted_mosaic_writes_no_block_twice(tmp_path, tiles, lower_limits, monkeypatch):
    lower_limits(2**12)
    written, write = [], TensorStoreSource._setitem

    def count(source, roi, value):
        write(source, roi, value)
        written.append((source.dtype, str(roi)))
        if len(written) == 3:
            workflow.cancel()

    monkeypatch.setattr(TensorStoreSource, "_setitem", count)
    with Workflow(tmp_path / "results", max_workers=1) as workflow:
        mosaic = t.StitchTiles()(images=tiles, overlap=0.25, columns=3)
    with pytest.raises(WorkflowCancelledError):
        workflow.compute(mosaic)

    np.testing.assert_array_equal(open_source(workflow.compute(mosaic)["image"].item()), SCENE * covered())
    assert len(written) == len(set(written)) > 6


def test_tasks_write_a_large_mosaic(tmp_path, tiles):
    y, x = np.r_[CORNERS[:5], [[6000, 6000]]].T.tolist()
    config = RunnerConfig(tmp_root=tmp_path / "tasks", poll_interval=0.1)
    with Workflow(tmp_path / "results", job_type="subprocess", job_config=config, max_workers=1) as workflow:
        mosaic = t.StitchTiles()(images=tiles, y=y, x=x, max_shift=0)

    stored = open_source(workflow.compute(mosaic)["image"].item())

    np.testing.assert_array_equal(stored[:180, :255], SCENE * covered(CORNERS[:5]))
    np.testing.assert_array_equal(stored[6000:, 6000:], SCENE[box(CORNERS[5])])


def test_a_cell_on_a_seam_is_counted_once(tmp_path, tiff, size):
    size(2**14)
    image, truth = samples.nuclei((260, 260), 45, radius=9)
    corners = np.array([[0, 0], [0, 110], [110, 0], [110, 110]])
    images = [tiff(image[box(corner, 150)]) for corner in corners]
    y, x = (corners + np.array([[3, -2], [-4, 3], [0, 4], [2, -3]])).T.tolist()
    with Workflow(tmp_path / "results") as workflow:
        mosaic = t.StitchTiles()(images=images, y=y, x=x)
        nuclei = t.LabelObjects()(mask=t.Threshold()(image=mosaic["image"])["mask"], min_size=10)

    [found] = workflow.compute(nuclei).itertuples()

    assert sum(len(np.unique(truth[box(corner, 150)])) - 1 for corner in corners) > 60
    assert (found.count, evaluation.matching(found.labels, truth, threshold=0.8)["f1"]) == (45, 1)


def test_the_sample_is_stitched_and_segmented_as_its_truth_says(tmp_path):
    with Workflow(tmp_path / "results") as workflow:
        tiles = t.GroupRows()(t.Files()(path=samples.write_tiles(tmp_path, 2, 2)))
        mosaic = t.StitchTiles()(images=tiles["path"])
        cells = t.SegmentBoundaries()(boundaries=mosaic["image"], channel="membrane", mask=mosaic["covered"])
        score = t.CompareToTruth()(labels=cells["labels"], truth=tmp_path / "truth.tif")

    assert workflow.compute(score)["f1"].item() > 0.97


def test_a_brain_section_lands_on_its_registered_positions(row, shared_data):
    def listed(name):
        lines = re.findall(r"(\S+); ; \((.*), (.*)\)", (shared_data / "brain_tiles" / name).read_text())
        return [shared_data / "brain_tiles" / file for file, _, _ in lines], np.array(lines)[:, :0:-1].astype(float)

    (images, nominal), (_, registered) = listed("TileConfiguration.txt"), listed("TileConfiguration.registered.txt")

    found = row(t.StitchTiles, images=images, y=nominal[:, 0].tolist(), x=nominal[:, 1].tolist())

    assert errors(fitted(found), registered).max() <= 1.5 < errors(nominal, registered).max()


def test_tiles_with_thin_and_nearly_empty_overlaps_are_placed_exactly(row, shared_data):
    """These were cut from one image, so at the right place each equals the mosaic. MIST has two of them off."""
    text = (shared_data / "mist_tiles" / "global-positions-1.txt").read_text()
    lines = np.array(re.findall(r"file: (\S+);.*position: \((\d+), (\d+)\); grid: \((\d), (\d)", text))
    images, (x, y, columns, rows) = (
        [shared_data / "mist_tiles" / name for name in lines[:, 0]],
        lines[:, 1:].astype(int).T,
    )

    found = row(t.StitchTiles, images=images, y=rows.tolist(), x=columns.tolist(), overlap=0.06)

    mosaic = open_source(found.image)[:]
    for path, (top, left) in zip(images, np.rint(fitted(found)).astype(int), strict=True):
        np.testing.assert_array_equal(mosaic[top : top + 183, left : left + 245], tifffile.imread(path))
    assert np.sum(errors(fitted(found), np.c_[y, x]) < 0.1) == 23
