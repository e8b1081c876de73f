import h5py
import numpy as np
import pytest
from scipy import ndimage
from skimage.metrics import variation_of_information
from skimage.segmentation import find_boundaries

from bioimageflow_nb import open_source
from bioimageflow_nb.blocks import evaluation
from bioimageflow_nb.tools import ReadImage, SegmentBoundaries


def epithelium(seed=0):
    """Twenty cells, and a noisy stain of their membranes, of which a tenth is missing."""
    rng, centres = np.random.default_rng(seed), np.zeros((120, 150), int)
    centres[*np.mgrid[15:120:30, 15:150:30].reshape(2, -1) + rng.integers(-6, 7, (2, 20))] = np.arange(1, 21)
    cells = centres[*ndimage.distance_transform_edt(centres == 0, return_indices=True)[1]]
    gaps = ndimage.gaussian_filter(rng.random(cells.shape), 1)
    membranes = ndimage.gaussian_filter(1.0 * find_boundaries(cells) * (gaps > np.quantile(gaps, 0.1)), 0.8)
    return rng.poisson(100 + 400 * membranes).astype("uint16"), cells


def f1(labels, truth):
    return evaluation.matching(labels, truth, threshold=0.8)["f1"]


def test_cells_are_found_across_gaps_in_a_stain_of_any_size(row, tiff, size):
    suffix, (stain, cells) = size(4096), epithelium()

    found = row(SegmentBoundaries, boundaries=tiff(stain, pixel_size={"Y": 0.5, "X": 0.5}), sigma="0.5 µm")

    labels = open_source(found.labels)
    assert (found.count, f1(labels, cells), labels.pixel_size["X"]) == (20, 1, 0.5)
    assert str(found.labels).endswith(suffix)


def test_each_time_point_is_segmented_within_its_mask(row, tiff):
    stains, cells = np.stack([epithelium(seed) for seed in range(3)], axis=1)
    mask = cells <= np.array([20, 10, 0])[:, None, None]
    dark = tiff((1000 - stains).astype("uint16"), "TYX")

    found = row(SegmentBoundaries, boundaries=dark, mask=tiff(mask, "TYX"), dark_boundaries=True, min_size=100)

    labels = open_source(found.labels)[:]
    assert found.count == 30
    assert [f1(*pair) for pair in zip(labels, cells * mask, strict=True)] == [1, 1, 0]


@pytest.mark.parametrize("value", [0, 500])
def test_a_blank_image_is_one_cell(row, tiff, value):
    assert row(SegmentBoundaries, boundaries=tiff(np.full((20, 20), value, "uint16"))).count == 1


@pytest.mark.parametrize(("top", "dtype"), [(1, "float32"), (255, "uint8"), (65535, "uint16"), (1, "uint8"), (1, bool)])
def test_a_map_of_any_type_gives_its_cells_by_default(row, tiff, top, dtype):
    cells = epithelium()[1]

    found = row(SegmentBoundaries, boundaries=tiff((find_boundaries(cells) * top).astype(dtype)))

    assert (found.count, f1(open_source(found.labels), cells)) == (20, 1)


def test_a_stain_that_was_scaled_below_one_is_not_taken_for_a_map_in_silence(row, tiff):
    with pytest.warns(UserWarning, match="taken for probabilities"):
        row(SegmentBoundaries, boundaries=tiff(epithelium()[0] / 65535))


def test_missing_values_are_refused(row, tiff):
    with pytest.raises(ValueError, match="holds NaN"):
        row(SegmentBoundaries, boundaries=tiff(np.where(np.eye(9), np.nan, 0.5)))


@pytest.mark.parametrize(
    ("file", "dataset", "truth", "beta", "most"),
    [
        ("gala_em/test-p1.lzf.h5", "stack", ("gala_em/test-gt.lzf.h5", "stack"), 0.15, 0.55),
        ("plantseg_ovule/sample_ovule.h5", "raw", ("plantseg_ovule/sample_ovule.h5", "label"), 0.5, 0.6),
    ],
)
def test_public_volumes(row, size, shared_data, file, dataset, truth, beta, most):
    size(2**18)
    image = row(ReadImage, image=shared_data / file, dataset=dataset, axes="ZYX").image
    with h5py.File(shared_data / truth[0]) as opened:
        true = opened[truth[1]][:]

    labels = open_source(row(SegmentBoundaries, boundaries=image, beta=beta).labels)[:]

    assert variation_of_information(true[true != 0], labels[true != 0]).sum() <= most
