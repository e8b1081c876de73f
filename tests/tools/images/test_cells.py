import heapq
import itertools

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import filters

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.authoring.axes import with_info
from bioimageflow_nb.sources import ImageInfo, as_source, open_source
from bioimageflow_nb.tools.segmentation import growing

SIZES = {"Z": 1.0, "Y": 0.5, "X": 0.5}


@pytest.fixture
def grow(row, tiff):
    def labels(nuclei, image, mask=None, axes=None, pixel_size=None, **settings):
        files = {"labels": tiff(nuclei, axes), "image": tiff(image, axes, pixel_size=pixel_size)}
        files |= {} if mask is None else {"mask": tiff(mask.astype("uint8"), axes)}
        return open_source(row(t.GrowCells, **files, **settings).labels)[...]

    return labels


@pytest.fixture
def in_blocks(lower_limits, monkeypatch):
    def lower(voxels):
        lower_limits(voxels)
        monkeypatch.setattr(growing, "_WHOLE_VOXELS", 0)
        monkeypatch.setattr(growing, "_HALO", {2: 3, 3: 2})
        monkeypatch.setattr("bioimageflow_nb.authoring.writing.BLOCK_VOXELS", voxels)

    return lower


def mean_iou(first, second):
    pairs = ((first == label, second == label) for label in np.unique(first)[1:])
    return np.mean([np.sum(one & other) / np.sum(one | other) for one, other in pairs])


def scene(shape, seed):
    """A maze of a mask over few grey values, so that paths are long and ties are many."""
    rng = np.random.default_rng(seed)
    nuclei = np.zeros(shape, "uint64")
    nuclei.flat[rng.choice(nuclei.size, 5, replace=False)] = [9, 2**63 + 1, 2**63 + 2, 4, 700]
    return nuclei, rng.integers(0, 3, shape, "uint8"), ndimage.gaussian_filter(rng.normal(size=shape), 1) > -0.03


def test_cells_agree_with_cellprofilers(shared_data, grow):
    nuclei, cells = (
        tifffile.imread(shared_data / f"cellprofiler_reference/{name}.tiff") for name in ("Nuclei", "Cells")
    )
    body = tifffile.imread(shared_data / "cellprofiler_human/AS_09125_050116030001_D03f00d2.tif")
    nearest = nuclei[tuple(ndimage.distance_transform_edt(nuclei == 0, return_indices=True)[1])] * (cells > 0)

    grown = grow(nuclei, body, cells > 0)

    assert mean_iou(cells, nearest) < 0.84
    assert mean_iou(cells, grown) > 0.9
    assert mean_iou(cells, grow(nuclei, body)) > 0.8
    assert_array_equal(grown[nuclei > 0], nuclei[nuclei > 0])


@pytest.mark.parametrize("shape", [(30, 41), (6, 11, 13)])
def test_each_pixel_goes_to_the_nucleus_with_the_cheapest_path(grow, shape):
    nuclei, image, mask = scene(shape, 0)
    steps, kernel = np.array([2, 1, 1][-len(shape) :]), np.outer([1, 2, 1], [1, 2, 1]) / 16
    smooth = ndimage.correlate(image.astype(float), kernel[(None,) * (len(shape) - 2)], mode="nearest")
    unit = 0.1 * np.ptp(np.percentile(smooth[mask | (nuclei > 0)], [1, 99]))
    moves = [move for move in itertools.product((-1, 0, 1), repeat=len(shape)) if 0 < np.count_nonzero(move) <= 2]
    wanted, queue = (
        np.zeros_like(nuclei),
        sorted((0, int(nuclei[at]), at) for at in zip(*nuclei.nonzero(), strict=True)),
    )
    while queue:
        cost, label, at = heapq.heappop(queue)
        if not wanted[at]:
            wanted[at] = label
            for move in moves:
                if min(to := tuple(np.add(at, move))) >= 0 and np.less(to, shape).all() and mask[to]:
                    step = np.linalg.norm([(smooth[to] - smooth[at]) / unit, *(move * steps)])
                    heapq.heappush(queue, (cost + np.ceil(64 * step), label, to))

    sizes = dict(list(SIZES.items())[-len(shape) :])
    assert_array_equal(grow(nuclei, image, mask, "".join(sizes), sizes, regularity=0.1), wanted)


@pytest.mark.parametrize(("shape", "seed"), [((50, 67), 1), ((50, 67), 2), ((13, 22, 25), 3)])
def test_cells_are_the_same_in_blocks(grow, in_blocks, shape, seed):
    nuclei, image, mask = scene(shape, seed)
    whole = grow(nuclei, image, mask), grow(nuclei, image, max_distance=9)
    in_blocks(2048)

    assert len(np.unique(whole[0])) == 6
    assert np.mean(whole[0] > 0) > 0.2
    assert_array_equal(grow(nuclei, image + 1, mask), whole[0])
    assert_array_equal(grow(nuclei, image * 2, max_distance=9), whole[1])


def test_cells_meet_at_an_edge_and_not_halfway(grow):
    nuclei, image = np.zeros((9, 50), "uint8"), np.full((9, 50), 100.0)
    nuclei[4, 2], nuclei[4, 47], image[:, 35:] = 7, 3, 200
    image[0, 10] = np.nan

    grown = grow(nuclei, image, np.ones(image.shape))

    assert (grown[:, :34] == 7).all()
    assert (grown[:, 36:] == 3).all()


def test_the_greatest_distance_is_in_micrometres_along_every_axis(grow):
    nuclei = np.pad([[[5]]], 10).astype("uint8")

    grown = grow(nuclei, np.zeros_like(nuclei), np.ones_like(nuclei), "ZYX", SIZES, max_distance="3 µm")

    assert_array_equal(grown, 5 * (ndimage.distance_transform_edt(nuclei == 0, (1, 0.5, 0.5)) <= 3))


def test_no_nuclei_give_no_cells_and_a_blank_image_leaves_the_nuclei(grow):
    nuclei = np.pad([[5]], 4).astype("uint8")

    assert not grow(0 * nuclei, nuclei).any()
    assert_array_equal(grow(nuclei, 0 * nuclei), nuclei)
    with pytest.raises(ValueError, match="one shape"):
        grow(nuclei, nuclei[1:])


def test_each_cytoplasm_pairs_with_its_nucleus_in_a_series(tmp_path, tiff, size):
    nuclei = np.stack([samples.nuclei((70, 90), 3, radius=5, gap=14, seed=seed).truth for seed in (1, 2)])
    body = ndimage.maximum_filter(nuclei > 0, (0, 7, 7))
    size(2048)

    with Workflow(tmp_path / "results") as wf:
        found = t.FilterObjects()(labels=tiff(nuclei, "TYX"))
        cells = t.GrowCells()(labels=found["labels"], image=tiff(body * 9.0, "TYX"), mask=tiff(body, "TYX"))
        outer = t.SubtractObjects()(labels=cells["labels"], inner=found["labels"])
        areas = t.Collect()(*(t.MeasureObjects()(labels=each["labels"]) for each in (cells, found, outer)))
    table = wf.compute(areas)

    assert len(table) == 6
    assert table["area"].sum() == body.sum()
    assert_array_equal(table["area"], table["area_1"] + table["area_2"])


def test_the_median_is_scipys_with_a_radius_in_micrometres(row, tiff, size):
    pixels = np.random.default_rng(0).integers(0, 999, (2, 6, 20, 23), "uint16")
    path = tiff(pixels, "CZYX", pixel_size=SIZES)
    size(512)

    result = open_source(row(t.MedianFilter, image=path, radius="1.1 µm").image)

    assert result.dtype == "uint16"
    assert_array_equal(result[...], ndimage.median_filter(pixels, (1, 3, 5, 5), mode="mirror"))
    with pytest.raises(ValueError, match="would change nothing"):
        row(t.MedianFilter, image=path, radius="0.1 µm")


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_holes_are_filled_as_by_scipy(row, tiff, size, axes):
    mask = np.random.default_rng(0).random((5, 30, 33)) < 0.7
    size(256)

    filled = open_source(row(t.FillHoles, mask=tiff(mask, axes)).mask)[...]

    assert filled.sum() > mask.sum()
    assert_array_equal(
        filled, ndimage.binary_fill_holes(mask) if axes == "ZYX" else [*map(ndimage.binary_fill_holes, mask)]
    )


@pytest.mark.parametrize("shape", [(40, 45), (12, 20, 22)])
def test_a_local_threshold_is_scikit_images(row, tiff, size, shape):
    pixels = np.random.default_rng(0).integers(0, 200, shape, "uint8")
    level = filters.threshold_local(pixels, method="gaussian", param=3, offset=-20, mode="mirror")
    is_clear = np.abs(pixels - level) > 0.2  # Its Gaussian reaches a little further.
    size(512)

    mask = open_source(row(t.Threshold, image=tiff(pixels), method="local", sigma=3, value=20).mask)[...]

    assert_array_equal(mask[is_clear], (pixels > level)[is_clear])


@pytest.mark.parametrize("dark_objects", [False, True])
def test_a_local_threshold_finds_nuclei_on_a_slope_that_defeats_a_global_one(row, tiff, dark_objects):
    image, truth = samples.nuclei()
    sloped = (image + np.linspace(0, 1500, 256)) * (-1 if dark_objects else 1)
    sloped[100, 100] = np.nan

    def dice(**settings):
        mask = tifffile.imread(row(t.Threshold, image=tiff(sloped), dark_objects=dark_objects, **settings).mask) > 0
        return 2 * np.sum(mask & (truth > 0)) / (mask.sum() + np.sum(truth > 0))

    assert dice() < 0.5 < 0.93 < dice(method="local")


@pytest.mark.parametrize("dark_objects", [False, True])
def test_a_local_threshold_finds_nothing_in_a_constant_image(row, tiff, dark_objects):
    path = tiff(np.full((60, 70), 1234, "uint16"))

    assert not tifffile.imread(row(t.Threshold, image=path, method="local", dark_objects=dark_objects).mask).any()


def test_a_block_that_would_take_too_much_memory_is_grown_in_parts(monkeypatch):
    nuclei, image, mask = (with_info(each, ImageInfo("ZYX")) for each in scene((10, 40, 60), 0))
    whole = growing.grow_cells(nuclei, image, mask, as_source(np.zeros(nuclei.shape, "uint64")), None, 0.015)[...]
    sizes, lowered = [], growing._lowered
    monkeypatch.setattr(growing, "_lowered", lambda keys, *rest: sizes.append(keys.size) or lowered(keys, *rest))
    for name, value in {"_WHOLE_VOXELS": 0, "_HALO": {3: 3}, "_MOST_VOXELS": {3: 9000}}.items():
        monkeypatch.setattr(growing, name, value)

    parts = growing.grow_cells(nuclei, image, mask, as_source(np.zeros_like(whole)), None, 0.015)[...]

    assert max(sizes) <= 9000
    np.testing.assert_array_equal(parts, whole)
