import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import filters as reference

from bioimageflow_nb.blocks import filters, stats
from bioimageflow_nb.sources import open_source

METHODS = ["otsu", "li", "yen", "triangle", "isodata", "mean"]
both_paths = pytest.mark.parametrize("block_shape", [None, 3])


@st.composite
def cases(draw):
    """An image, run options, and the values within the mask."""
    axes = draw(st.lists(st.tuples(st.integers(1, 12), st.integers(3, 13)), min_size=1, max_size=3))
    shape, block_shape = zip(*axes, strict=True)
    dtype = np.dtype(draw(st.sampled_from(["?", "u1", "i1", ">u2", "i2", "i4", "u8", "i8", "f4", ">f8"])))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    image = rng.uniform(-120 * (dtype.kind in "if"), 120, shape)
    image = image > 60 if dtype.kind == "b" else (image * 100 ** (dtype.itemsize > 1)).astype(dtype)
    mask = rng.random(shape) < draw(st.sampled_from([0.1, 0.7, 1]))
    mask.flat[-1] = True
    options = {"block_shape": draw(st.sampled_from([block_shape, None])), "num_workers": draw(st.integers(1, 2))}
    return image, options | {"mask": None if mask.all() else mask}, image[mask]


@given(cases())
def test_summaries_equal_numpy(case):
    image, options, values = case
    extremes, spread = (values.min(), values.max()), (values.mean(dtype=float), values.std(dtype=float))
    assert stats.min_and_max(image, **options) == extremes == (stats.min(image, **options), stats.max(image, **options))
    assert stats.mean_and_std(image, **options) == pytest.approx(spread, rel=1e-12, abs=1e-10)
    assert (stats.mean(image, **options), stats.std(image, **options)) == stats.mean_and_std(image, **options)


@given(cases(), st.lists(st.floats(0, 100), min_size=1, max_size=4))
def test_distributions_equal_numpy(case, q):
    image, options, values = case
    np.testing.assert_equal(stats.unique(image, True, **options), np.unique(values, return_counts=True))
    np.testing.assert_equal(stats.histogram(image, 7, **options), np.histogram(values + np.int8(0), 7))
    np.testing.assert_allclose(stats.percentile(image, q, **options), np.percentile(values.astype(float), q), atol=1e-8)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i2", "f2", "f4", "i8"])
@pytest.mark.parametrize("run", [1, 50])
def test_larger_blocks_of_noise_and_of_long_runs(dtype, run):
    image = np.random.default_rng(0).integers(-99, 99, 200_000 // run).repeat(run).astype(dtype)
    options = {"block_shape": (90_000,)}
    np.testing.assert_equal(stats.unique(image, True, **options), np.unique(image.astype(int), return_counts=True))
    assert stats.std(image, **options) == pytest.approx(image.std(dtype=float), rel=1e-12)
    assert stats.percentile(image, 37.3, **options) == pytest.approx(np.percentile(image.astype(float), 37.3))


def test_the_moments_of_small_integers_do_not_depend_on_the_blocks():
    image = np.random.default_rng(0).integers(65_000, 65_536, 1000).astype("uint16")
    (found,) = {stats.mean_and_std(image, block_shape=(side,)) for side in (7, 64, 333, 1000)}
    assert found == (statistics.mean(image.tolist()), pytest.approx(statistics.pstdev(image.tolist()), rel=1e-15))


@both_paths
def test_huge_values_neither_overflow_nor_cancel(block_shape):
    ids = np.array([1, 3, 1, 2, 3], "uint64") + 2**63
    assert stats.max(ids, block_shape=block_shape) == 2**63 + 3
    assert stats.unique(ids, block_shape=block_shape).tolist() == [2**63 + 1, 2**63 + 2, 2**63 + 3]
    assert stats.mean(ids, block_shape=block_shape) == pytest.approx(2.0**63)
    assert stats.threshold(ids, block_shape=block_shape) == 2**63 + 1
    assert stats.std(1e9 + np.tile([-1.0, 1], 50), block_shape=block_shape) == pytest.approx(1, rel=1e-6)


@both_paths
def test_nan_propagates_unless_ignored(block_shape):
    image = np.array([np.nan, -np.nan, np.nan, 1, 5, np.nan, 3])
    for function, known in [(stats.min, 1), (stats.max, 5), (stats.mean, 3), (stats.std, np.nanstd(image))]:
        assert np.isnan(function(image, block_shape=block_shape))
        assert function(image, ignore_nan=True, block_shape=block_shape) == pytest.approx(known)
    assert np.isnan(stats.percentile(image, 10, block_shape=block_shape))
    assert stats.percentile(image, 25, ignore_nan=True, block_shape=block_shape) == 2
    np.testing.assert_equal(stats.unique(image, True, block_shape=block_shape), ([1, 3, 5, np.nan], [1, 1, 1, 4]))
    assert stats.histogram(image, 2, ignore_nan=True, block_shape=block_shape)[0].tolist() == [1, 2]
    assert stats.histogram(image, [0, 4, 9], block_shape=block_shape)[0].tolist() == [2, 1]
    with pytest.raises(ValueError, match="ignore_nan=True"):
        stats.histogram(image, block_shape=block_shape)
    assert stats.mean(np.array([np.inf, 1, 1, 1, 1]), block_shape=block_shape) == np.inf


@both_paths
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_an_empty_mask_is_an_error_where_a_value_is_needed(block_shape, dtype):
    image, options = np.ones(5, dtype), {"mask": np.zeros(5), "block_shape": block_shape}
    for function in (stats.max, stats.std, stats.threshold, lambda image, **kw: stats.percentile(image, 50, **kw)):
        with pytest.raises(ValueError, match=r"no .*values within the mask"):
            function(image, **options)
    np.testing.assert_array_equal(stats.unique(image, **options), image[:0], strict=True)


def test_block_ids_restrict_a_statistic():
    assert stats.max(np.arange(10), block_shape=(2,), block_ids=[0, 2]) == 5


def test_f12_big_endian_input():
    image = np.arange(256).reshape(16, 16).astype(">u2")
    assert (stats.max(image), stats.mean(image), stats.threshold(image)) == (255, 127.5, 127)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize("bright", [0.15, 0.85])
def test_thresholds_equal_scikit_image(method, dtype, bright):
    rng = np.random.default_rng(1)
    image = rng.normal(np.where(rng.random((60, 70)) < bright, 170, 70), 14)
    image = (image if dtype == "uint8" else image * 9 - 900 * (dtype != "uint16")).astype(dtype)
    found = stats.threshold(image, method)
    assert stats.threshold(image, method, block_shape=(25, 32)) == pytest.approx(found, rel=1e-12)
    tolerance = {"li": 1e-4 * np.ptp(image), "mean": 1e-4}.get(method, 0)
    assert abs(found - getattr(reference, f"threshold_{method}")(image)) <= tolerance


@given(cases())
def test_otsu_equals_scikit_image_within_a_mask(case):
    image, options, values = case
    native = values.astype("int64" if values.dtype.kind != "f" else values.dtype.newbyteorder("="))
    assert stats.threshold_otsu(image, **options) == reference.threshold_otsu(native)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [np.uint8(0), np.True_, np.int64(-5), np.float32(0.1), 0.1])
def test_a_constant_image_has_no_foreground(method, value):
    image = np.full((7, 9), value)
    assert not (image > stats.threshold(image, method, block_shape=(3, 4))).any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dark", "bright"),
    [(False, True), (0, 255), (0, 2**40), np.float32([1, 1 + 2e-7]), (1.0, 1 + 1e-15), np.float16([3, 9])],
)
def test_two_values_are_told_apart(method, dark, bright):
    image = np.array([dark, dark, dark, bright])
    assert (image > stats.threshold(image, method)).tolist() == [False, False, False, True]


@both_paths
@pytest.mark.parametrize("method", METHODS)
def test_f18_thresholds_leave_nan_out(method, block_shape):
    image = np.full((16, 16), 10, "float32")
    image[4:8, 4:8], image[:, 0] = 200, np.nan
    assert (image > stats.threshold(image, method, block_shape=block_shape)).sum() == 16


def test_smoothing_and_otsu_find_the_same_nuclei_as_scikit_image(shared_data):
    paths = sorted((shared_data / "dsb2018_nuclei" / "images").glob("*.png"))
    assert len(paths) == 24
    for path in paths:
        image = open_source(path)[..., 0]
        ours = filters.gaussian_smoothing(image, 2, block_shape=(200, 200))
        theirs = reference.gaussian(image, 2, mode="mirror", truncate=3, preserve_range=True)
        np.testing.assert_array_equal(ours > stats.threshold_otsu(ours), theirs > reference.threshold_otsu(theirs))


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="Choose from otsu, li"):
        stats.threshold(np.eye(2), "huang")
    with pytest.raises(ValueError, match="between 0 and 100"):
        stats.percentile(np.eye(2), 101)
    with pytest.raises(TypeError, match="real numbers"):
        stats.mean(np.eye(2) * 1j)
