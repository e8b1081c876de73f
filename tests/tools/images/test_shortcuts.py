"""What spares the main job time and room changes none of its answers."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import filters

from bioimageflow_nb import samples
from bioimageflow_nb.blocks import stats
from bioimageflow_nb.blocks.stats.thresholds import _count_between
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.sources import as_source, open_source, write_tiff
from bioimageflow_nb.tools import ExtractChannel, SplitTouching, Threshold
from bioimageflow_nb.tools.segmentation.splitting import split_touching


def scattered(rng, shape):
    """Clumps of balls with empty stretches between them, and specks that touch them and each other at corners."""
    empty = np.ones(shape, bool)
    for centre in rng.integers(0, shape, (rng.integers(1, 25), len(shape))):
        empty[*np.clip(centre + rng.integers(-4, 5, (3, len(shape))), 0, np.subtract(shape, 1)).T] = False
    distances = ndimage.distance_transform_edt(empty)
    return (distances < 3.5) | ((distances < 6) & (rng.random(shape) < rng.choice([0, 0.2])))


def split(mask, min_distance):
    source, labels = as_source(mask), np.zeros(mask.shape, "uint32")
    source.axes = "ZYX"[-mask.ndim :]
    source.pixel_size = dict(zip(source.axes, (2.0, 1.0, 1.0)[-mask.ndim :], strict=True))
    assert split_touching(source, as_source(labels), min_distance) == labels.max()
    return labels


def test_scattered_objects_are_split_in_memory_as_in_blocks(lower_limits):
    rng = np.random.default_rng(0)
    masks = [scattered(rng, (24, 40, 60) if number % 4 == 0 else (150, 300)) for number in range(24)]
    masks += [np.zeros((150, 300), bool), np.ones((150, 300), bool), np.eye(200, dtype=bool)]
    cases = [(mask, int(rng.integers(1, 12))) for mask in masks]
    in_memory = [split(*case) for case in cases]
    lower_limits(30_000)

    for case, labels in zip(cases, in_memory, strict=True):
        assert_array_equal(labels, split(*case))
    assert sum(labels.max() > ndimage.label(mask)[1] for mask, labels in zip(masks, in_memory, strict=True)) > 3


@pytest.mark.parametrize("gap", range(1, 9))
def test_an_empty_stretch_keeps_a_higher_peak_out_of_reach(gap):
    mask = np.zeros((9, 40), bool)
    mask[:, :6], mask[4, 6 + gap], mask[8, 35] = True, True, True

    labels = split(mask, 5)

    # Pieces with a peak are numbered first, so the speck comes last for as long as the block overshadows it.
    assert labels[4, 6 + gap] == (3 if gap <= 3 else 2)


@pytest.mark.parametrize("radii", [(0, 1), (3, 7), (40, 2), (5, 0)])
def test_the_box_maximum_is_scipys(radii):
    values = np.random.default_rng(0).normal(size=(17, 23))

    expected = ndimage.maximum_filter(values, [2 * radius + 1 for radius in radii], mode="nearest")
    assert_array_equal(box_maximum(values, radii), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3e4, 7.1), (1e6, 1e6 + 300), (1e-38, 3e-38), (-1e38, 1e38)])
def test_values_on_and_beside_the_edges_fall_into_numpys_bins(dtype, low, high):
    edges = np.linspace(low, high, 257).astype(dtype)
    beside = [np.nextafter(edges, edges[end]) for end in (0, -1)]
    values = np.concatenate([edges, *beside, np.random.default_rng(0).uniform(low, high, 200_000).astype(dtype)])

    assert_array_equal(_count_between(values, edges), np.histogram(values, edges)[0])


def test_otsu_of_a_smoothed_image_is_scikit_images():
    smooth = ndimage.gaussian_filter(samples.nuclei((400, 400)).image.astype("float32"), 2)

    assert stats.threshold(smooth) == filters.threshold_otsu(smooth)


def test_masks_and_labels_are_stored_compressed_and_a_cameras_image_is_not(row, tiff):
    pixels = samples.nuclei((600, 700)).image
    mask = row(Threshold, image=tiff(pixels)).mask
    labels = row(SplitTouching, mask=mask).labels

    for path in (mask, labels):
        with tifffile.TiffFile(path) as file, Image.open(path) as picture:
            assert file.is_imagej
            assert (file.pages[0].compression, file.pages[0].predictor) == (8, 1)  # What ImageJ decodes.
            assert file.filehandle.size < pixels.nbytes / 50
            assert_array_equal(np.array(picture) > 0, pixels > filters.threshold_otsu(pixels))
    with tifffile.TiffFile(row(ExtractChannel, image=tiff(np.stack([pixels] * 2), "CYX"), channel=0).image) as file:
        assert file.pages[0].compression == 1


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [((700, 500), "YX", "uint32"), ((2, 3, 9, 1), "TZYX", ">u2"), ((5, 6, 2), "YXC", "bool"), ((4, 5, 3), "YXS", "u1")],
)
def test_a_compressed_tiff_comes_back_as_it_was_written(tmp_path, name, shape, axes, dtype):
    pixels = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)

    write_tiff(tmp_path / name, pixels, axes=axes, pixel_size={"Y": 0.5, "X": 0.5}, compress=True)

    source = open_source(tmp_path / name)
    assert (source.axes, source.pixel_size) == (axes, {"Y": 0.5, "X": 0.5})
    assert_array_equal(source[...], pixels)
