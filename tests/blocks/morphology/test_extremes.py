import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import morphology

from bioimageflow_nb.blocks.morphology import dilation, erosion
from bioimageflow_nb.sources import create_source


@settings(max_examples=60)
@given(
    axes=st.lists(
        st.tuples(st.integers(1, 11), st.integers(2, 6), st.sampled_from([0, 1, 1.5, 2, 4])), min_size=1, max_size=3
    ),
    dtype=st.sampled_from(["?", "u1", ">i2", "f4"]),
    seed=st.integers(0, 99),
    masked=st.booleans(),
)
def test_blocks_and_whole_array_equal_scipy(axes, dtype, seed, masked):
    shape, block_shape, radii = zip(*axes, strict=True)
    rng = np.random.default_rng(seed)
    image = (rng.integers(1, 100, shape) * (rng.random(shape) < rng.random())).astype(dtype)
    mask = rng.random(shape) < 0.5 if masked else None
    offsets = np.ix_(*(np.arange(-int(radius), int(radius) + 1) / (radius or 1) for radius in radii))
    ball = sum(offset**2 for offset in offsets) <= 1

    for ours, theirs, beyond in [(erosion, ndimage.minimum_filter, 999), (dilation, ndimage.maximum_filter, -999)]:
        wanted = theirs(image.astype(float), footprint=ball, mode="constant", cval=beyond) * (mask if masked else 1)
        for blocks in (None, block_shape):
            result = ours(image, radii, mask=mask, block_shape=blocks, num_workers=2)
            np.testing.assert_array_equal(result, wanted)
            assert result.dtype == image.dtype.newbyteorder("=")


@pytest.mark.parametrize("radius", [1, 5, 13, 17])
def test_a_point_grows_into_the_disc_and_ball_of_scikit_image(radius):
    for ball in (morphology.disk(radius), morphology.ball(radius)):
        point = np.zeros_like(ball)
        point[(radius,) * ball.ndim] = 1
        np.testing.assert_array_equal(dilation(point, radius), ball)


def test_a_radius_beyond_the_image_costs_no_more_than_the_image():
    assert dilation(np.eye(5, dtype=bool)[:1], 1e9).all()


def test_channels_stay_apart(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (9, 8, 3), dtype=np.uint8)
    image = create_source(tmp_path / "image.zarr", pixels.shape, pixels.dtype, axes="YXS")
    image[...] = pixels

    result = erosion(image, 2, tmp_path / "eroded.zarr")

    np.testing.assert_array_equal(result, morphology.erosion(pixels, morphology.disk(2)[..., None]))


def test_nan_spreads_over_the_ball():
    np.testing.assert_array_equal(erosion(np.array([1, np.nan, 2, 3, 4]), 1), [np.nan, np.nan, np.nan, 2, 3])


def test_bad_arguments_are_refused():
    image = np.full((4, 4), 300)
    with pytest.raises(ValueError, match="radius needs a number of at least 0"):
        erosion(image, -1)
    with pytest.raises(ValueError, match="also an input"):
        erosion(image, 1, image)
    with pytest.raises(ValueError, match="uint8 cannot hold"):
        dilation(image, 1, np.zeros((4, 4), np.uint8))
