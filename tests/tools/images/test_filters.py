import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import morphology

from bioimageflow_nb.sources import create_source, open_source
from bioimageflow_nb.tools import GaussianSmooth, Project, SubtractBackground

SPOTS = "imagej_tiffs/xyzc_16bit__spots.tif"


@pytest.mark.parametrize("method", ["max", "mean", "min"])
def test_a_projection_is_numpys_and_keeps_channels_and_pixel_size(shared_data, row, size, method):
    suffix = size(4096)

    path = row(Project, image=shared_data / SPOTS, method=method).image

    flat, sizes = open_source(path), open_source(shared_data / SPOTS).pixel_size
    assert path.endswith(suffix)
    assert (flat.axes, flat.pixel_size) == ("CYX", {"Y": sizes["Y"], "X": sizes["X"]})
    assert flat.dtype == ("float32" if method == "mean" else "uint16")
    assert_allclose(flat[...], getattr(np, method)(tifffile.imread(shared_data / SPOTS), axis=0), rtol=1e-6)


@pytest.mark.parametrize("axis", ["T", "Z"])
def test_a_series_of_stacks_is_projected_across_partial_chunks(tmp_path, row, size, axis):
    pixels = np.random.default_rng(0).integers(200, 255, (5, 7, 12, 12), "uint8")
    create_source(tmp_path / "a.zarr", pixels.shape, "uint8", (2, 3, 8, 8), axes="TZYX")[...] = pixels
    size(256)

    flat = open_source(row(Project, image=tmp_path / "a.zarr", method="mean", axis=axis).image)

    assert flat.axes == "TZYX".replace(axis, "")
    assert_allclose(flat[...], pixels.mean("TZ".index(axis)), rtol=1e-6)


def test_one_plane_is_its_own_projection_but_time_is_not_taken_for_depth(row, tiff):
    assert_array_equal(tifffile.imread(row(Project, image=tiff(np.eye(5)[None], "ZYX")).image), np.eye(5))
    with pytest.raises(ValueError, match="axis='T'"):
        row(Project, image=tiff(np.zeros((2, 5, 5)), "TYX"))


@pytest.mark.parametrize("dtype", ["uint16", "int8", "float64"])
def test_the_background_is_the_opening_of_each_plane(row, tiff, size, dtype):
    pixels = np.random.default_rng(0).integers(-128, 128, (2, 40, 45)).astype(dtype)
    size(512)

    flat = open_source(row(SubtractBackground, image=tiff(pixels, "ZYX"), radius=4).image)

    wanted = [morphology.white_tophat(plane, morphology.disk(4), mode="ignore") for plane in pixels.astype(float)]
    assert flat.dtype == "float32"
    assert_array_equal(flat[...], wanted)


def test_nan_does_not_spread_into_the_background(row, tiff):
    pixels = np.full((16, 16), 10, "float32")
    pixels[4:6, 4:6], pixels[:, 0] = 200, np.nan

    assert_array_equal(tifffile.imread(row(SubtractBackground, image=tiff(pixels), radius=3).image), pixels - 10)


def test_a_radius_that_would_leave_nothing_is_refused(row, tiff):
    with pytest.raises(ValueError, match="radius must be a number of at least 1"):
        row(SubtractBackground, image=tiff(np.eye(5)), radius=0.5)


@pytest.mark.parametrize(("axes", "sigma"), [("CYX", (1, 2, 2)), ("TYX", (1, 2, 2)), ("YXS", (0, 2, 2))])
def test_the_sigma_of_a_stack_does_not_blur_across_channels_or_time(row, tiff, axes, sigma):
    pixels = np.random.default_rng(0).integers(0, 255, [12 if axis in "YX" else 3 for axis in axes], "uint8")
    path, within_planes = tiff(pixels, axes), tuple(2 * (axis in "YX") for axis in axes)
    expected = ndimage.gaussian_filter(pixels.astype(float), within_planes, mode="mirror", truncate=3)

    with pytest.raises(ValueError, match=f"axes {axes}. Give one number, or one for each of Y, X"):
        row(GaussianSmooth, image=path, sigma=sigma)
    for harmless in (2, 2), within_planes:
        assert_allclose(open_source(row(GaussianSmooth, image=path, sigma=harmless).image)[...], expected, atol=1e-3)
