import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.feature import peak_local_max

from bioimageflow_nb.blocks.morphology import find_local_maxima


@settings(max_examples=120)
@given(
    shape=st.sampled_from([(60,), (1, 40), (23, 31), (11, 12, 13)]),
    levels=st.sampled_from([2, 5, 250]),
    dtype=st.sampled_from(["u1", ">i2", "f4"]),
    seed=st.integers(0, 999),
    search=st.fixed_dictionaries(
        {
            "min_distance": st.integers(1, 5),
            "threshold_abs": st.sampled_from([None, -1, 2, 200.5]),
            "threshold_rel": st.sampled_from([None, 0.9]),
            "exclude_border": st.booleans(),
        }
    ),
)
def test_blocks_and_whole_array_equal_scikit_image(shape, levels, dtype, seed, search):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, levels, shape).astype(dtype)
    wanted = peak_local_max(image.astype(float), **search)

    for block_shape in (None, tuple(rng.integers(4, 12, len(shape)))):
        np.testing.assert_array_equal(find_local_maxima(image, **search, block_shape=block_shape), wanted)


@pytest.mark.parametrize("block_shape", [None, (2,), (3,)])
class TestLeftOut:
    def test_nan_is_no_peak_and_hides_none(self, block_shape):
        image = np.array([np.nan, np.nan, np.nan, np.nan, -2, -5, -4, np.nan, -5])
        assert find_local_maxima(image, block_shape=block_shape).tolist() == [[4], [6]]

    def test_a_masked_voxel_is_no_peak_and_hides_none(self, block_shape):
        image = np.array([0, 4, 99, 0, 1, 0, 3, 0])
        assert find_local_maxima(image, mask=image != 99, threshold_rel=0.5, block_shape=block_shape).tolist() == [
            [1],
            [6],
        ]

    @pytest.mark.parametrize("image", [np.full(6, 7), np.full(6, np.nan), np.zeros(0)])
    def test_a_flat_image_has_no_peaks(self, image, block_shape):
        assert find_local_maxima(image, threshold_abs=0, block_shape=block_shape).shape == (0, 1)


def test_each_axis_may_have_its_own_distance():
    image = np.zeros((9, 9), bool)
    image[[2, 2, 4], [2, 4, 2]] = True
    assert find_local_maxima(image, min_distance=(1, 3), exclude_border=False).tolist() == [[2, 2], [4, 2]]


def test_huge_values_are_compared_exactly():
    image = np.array([0, 2**63, 2**63 + 1, 2**63, 0], np.uint64)
    assert find_local_maxima(image).tolist() == [[2]]


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="min_distance needs a number of at least 1"):
        find_local_maxima(np.eye(4), min_distance=0)
    with pytest.raises(ValueError, match="cannot take block_ids"):
        find_local_maxima(np.eye(4), block_ids=[0])
