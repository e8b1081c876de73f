import math
import os
import subprocess
import sys

import numpy as np
import pytest
from bioimage_cpp import filters as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bioimageflow_nb.blocks import filters, stats
from bioimageflow_nb.sources import create_source, from_spec
from bioimageflow_nb.sources.wrappers.filtered import FilterSource

DERIVED = [
    "gaussian_gradient_magnitude",
    "laplacian_of_gaussian",
    "hessian_of_gaussian_eigenvalues",
    "structure_tensor_eigenvalues",
]


def noise(shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


def smooth(image, sigma):
    radius = np.ceil(3 * np.broadcast_to(sigma, image.ndim)).astype(int)
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="mirror", radius=radius)


def outer_scale(name):
    return {"outer_scale": 1.5} if name == "structure_tensor_eigenvalues" else {}


@st.composite
def cases(draw, scales):
    axes = draw(st.lists(st.tuples(st.integers(1, 20), st.integers(4, 21), scales), min_size=1, max_size=3))
    shape, block_shape, sigma = zip(*axes, strict=True)
    return noise(shape, draw(st.sampled_from(["u1", "i2", ">u2", "i8", "f2", "f4", "f8"]))), block_shape, sigma


@given(cases(st.sampled_from([0, 0.01, 0.5, 1, 2.2, 9])), st.integers(1, 3))
def test_smoothing_equals_scipy_and_blocks_change_no_bit(case, workers):
    image, block_shape, sigma = case
    whole = filters.gaussian_smoothing(image, sigma)
    np.testing.assert_allclose(whole, smooth(image, sigma), rtol=1e-6, atol=1e-12)
    blocked = filters.gaussian_smoothing(image, sigma, block_shape=block_shape, num_workers=workers)
    np.testing.assert_array_equal(blocked, whole, strict=True)


@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((50, 260, 170), 2),
        ((260, 1030), 2),
        ((130, 515), (1.5, 0)),
        ((300, 21, 19), (0, 1, 2)),
        ((7, 3, 18, 20), (0, 0, 1, 2)),
        ((9, 11, 13, 17), (1, 0.5, 2, 1)),
    ],
    ids=["tiles", "patches", "one axis", "many small images", "two unfiltered axes", "four axes"],
)
def test_an_image_of_several_parts_has_no_seams(shape, sigma):
    image = noise(shape, "uint16")
    result = filters.gaussian_smoothing(image, sigma)
    assert result.dtype == "float32"
    np.testing.assert_allclose(result, smooth(image, sigma), rtol=1e-6)
    blocked = filters.gaussian_smoothing(image, sigma, block_shape=[size // 2 + 1 for size in shape])
    np.testing.assert_array_equal(blocked, result)


@settings(max_examples=40)
@given(cases(st.sampled_from([0.6, 1, 3])), st.sampled_from(DERIVED))
def test_blocks_change_no_bit_of_the_derived_filters(case, name):
    image, block_shape, sigma = case
    blocked = filters.apply_filter(image, name, sigma, block_shape=block_shape, **outer_scale(name))
    np.testing.assert_array_equal(blocked, filters.apply_filter(image, name, sigma, **outer_scale(name)))


@pytest.mark.parametrize("name", DERIVED)
@pytest.mark.parametrize(("shape", "sigma"), [((30, 37), 1.3), ((14, 20, 23), (0.8, 1.0, 2.0)), ((4, 30), 2.0)])
def test_derived_filters_equal_those_of_bioimage_cpp(name, shape, sigma):
    image, outer = noise(shape), outer_scale(name).values()
    expected = getattr(reference, name)(image, sigma, *outer)
    expected = expected if expected.shape == shape else np.moveaxis(expected, -1, 0)
    np.testing.assert_allclose(getattr(filters, name)(image, sigma, *outer), expected, atol=1e-3)


def test_derivatives_of_a_polynomial_are_exact():
    z, y, x = np.mgrid[-6:7, -6:7, -6:7].astype(float)
    image = 1000 + 3 * x + 4 * y + z**2 - 2 * x * y
    assert filters.gaussian_gradient_magnitude(image, 1)[6, 6, 6] == pytest.approx(5)
    assert filters.laplacian_of_gaussian(image, 1)[6, 6, 6] == pytest.approx(2)
    assert filters.hessian_of_gaussian_eigenvalues(image, 1)[:, 6, 6, 6] == pytest.approx([2, 2, -2])
    assert not filters.hessian_of_gaussian_eigenvalues(0 * image, 1).any()


def test_eigenvalues_go_to_a_stored_output_under_a_mask(tmp_path):
    image = noise((20, 30))
    whole = filters.hessian_of_gaussian_eigenvalues(image, 1)
    output = create_source(tmp_path / "out.zarr", (2, 20, 30), "float32", (1, 8, 8))
    filters.hessian_of_gaussian_eigenvalues(image, 1, output, mask=image > 50, block_shape=(8, 16))
    np.testing.assert_array_equal(output, np.where(image > 50, whole, 0))
    np.testing.assert_array_equal(filters.hessian_of_gaussian_eigenvalues(image, 1, return_channel=1), whole[1])


def test_f4_the_halo_may_exceed_the_block_and_the_array():
    assert (filters.gaussian_smoothing(np.full((3, 4), 7, "float32"), 5, block_shape=(2, 2)) == 7).all()
    impulse = np.zeros((40, 40), "float32")
    impulse[20, 20] = 1
    assert filters.gaussian_smoothing(impulse, 5, block_shape=(8, 8))[20, 20] == pytest.approx(0.00638, rel=0.01)


@pytest.mark.parametrize("dtype", ["uint16", "float64"])
def test_a_smoothed_constant_has_no_foreground(dtype):
    smoothed = filters.gaussian_smoothing(np.full((70, 90), 1234, dtype), 2.3)
    assert not (smoothed > stats.threshold_otsu(smoothed)).any()


@pytest.mark.parametrize("hole", [np.nan, np.inf])
@pytest.mark.parametrize("block_shape", [None, (7, 9)])
def test_a_hole_gives_nan_as_far_as_the_kernel_reaches(hole, block_shape):
    image = noise((30, 40))
    image[10, 1] = image[20, 30] = hole
    expected = smooth(image, 1.2)
    result = filters.gaussian_smoothing(image, 1.2, block_shape=block_shape)
    np.testing.assert_allclose(result, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-6)


@pytest.mark.parametrize(("axes", "sigma", "meant"), [("TYXS", 1, (0, 1, 1, 0)), ("ZCYX", (1, 2, 3), (1, 0, 2, 3))])
def test_channels_and_time_are_not_smoothed_across(tmp_path, axes, sigma, meant):
    source = create_source(tmp_path / "image.zarr", (4, 9, 10, 3), "float32", axes=axes)
    source[:] = noise(source.shape)
    np.testing.assert_allclose(filters.gaussian_smoothing(source, sigma), smooth(source[:], meant), rtol=1e-6)


@settings(max_examples=50)
@given(cases(st.integers(0, 2)))
def test_the_median_equals_scipy(case):
    image, block_shape, radius = case
    padded = np.pad(image.astype(float), [(r, r) for r in radius], "reflect")
    inner = tuple(slice(r, r + size) for r, size in zip(radius, image.shape, strict=True))
    result = filters.median(image, radius, block_shape=block_shape)
    np.testing.assert_array_equal(result, ndimage.median_filter(padded, [2 * r + 1 for r in radius])[inner])
    assert result.dtype == image.dtype.newbyteorder("=")


def test_the_median_of_a_larger_image_of_masks_of_huge_ids_and_of_nan():
    image = noise((300, 200), "uint8")
    np.testing.assert_array_equal(filters.median(image, 2), ndimage.median_filter(image, 5, mode="mirror"))
    assert filters.median(np.array([0, 1, 0, 0, 1, 1], bool), 1).tolist() == [1, 0, 0, 0, 1, 1]
    assert filters.median(np.array([1, 2, 3], "uint64") + 2**63, 1)[1] == 2**63 + 2
    np.testing.assert_array_equal(filters.median(np.array([np.nan, 1, 2, 3]), 1), [np.nan, np.nan, 2, 2])


@pytest.mark.parametrize("name", ["gaussian_smoothing", "structure_tensor_eigenvalues", "median"])
def test_a_lazy_filter_is_reopened_from_its_spec_and_read_by_region(tmp_path, name):
    source = create_source(tmp_path / "image.zarr", (30, 40), "float32", (8, 8))
    source[:] = noise(source.shape)
    lazy = from_spec(FilterSource(source, name, 2, **outer_scale(name)).to_spec())
    whole = filters.apply_filter(source[:], name, 2, **outer_scale(name))
    np.testing.assert_array_equal(lazy[1:][..., 11:17], whole[1:][..., 11:17], strict=True)
    np.testing.assert_array_equal(lazy[..., 5, 11:17], whole[..., 5, 11:17], strict=True)


@pytest.mark.parametrize(
    ("name", "sigma", "options", "message"),
    [
        ("blur", 1, {}, "Choose from gaussian_smoothing"),
        ("gaussian_smoothing", -1, {}, "between 0 and"),
        ("gaussian_smoothing", math.nan, {}, "between 0 and"),
        ("gaussian_smoothing", (1, 1, 1), {}, "2 spatial axes"),
        ("gaussian_smoothing", 1, {"outer_scale": 2}, "no other filter"),
        ("gaussian_smoothing", 1, {"return_channel": 0}, "one channel"),
        ("gaussian_smoothing", 1, {"output": np.zeros((5, 5), "uint8")}, "cannot hold"),
        ("structure_tensor_eigenvalues", 1, {}, "needs an outer_scale"),
        ("hessian_of_gaussian_eigenvalues", 1, {"return_channel": 2}, "from 0 to 1"),
        ("laplacian_of_gaussian", 0, {}, "above 0"),
        ("median", 1.5, {}, "whole pixels"),
        ("median", 500, {}, "at most"),
    ],
)
def test_bad_parameters_are_refused(name, sigma, options, message):
    with pytest.raises(ValueError, match=message):
        filters.apply_filter(noise((5, 5)), name, sigma, **options)


BITS_IN_BLOCKS = """
import numpy as np
from bioimageflow_nb.blocks.filters import gaussian_smoothing

rng = np.random.default_rng(0)
for ndim in [1, 2, 3] * 15:
    image = rng.normal(size=rng.integers(1, [3000, 400, 70][ndim - 1], ndim))
    sigma = rng.choice([0, 0.7, 2, 20, 90], ndim)
    block_shape = [rng.integers(size // 3, size) + 1 for size in image.shape]
    assert np.array_equal(gaussian_smoothing(image, sigma), gaussian_smoothing(image, sigma, block_shape=block_shape))
"""


def test_blocks_change_no_bit_with_the_blas_routines_of_laptops():
    """Those for AVX2 are the most particular about shapes, and a server would not choose them."""
    has_avx2 = np._core._multiarray_umath.__cpu_features__.get("AVX2")
    environment = os.environ | ({"OPENBLAS_CORETYPE": "Haswell"} if has_avx2 else {})

    subprocess.run([sys.executable, "-c", BITS_IN_BLOCKS], env=environment, check=True)
