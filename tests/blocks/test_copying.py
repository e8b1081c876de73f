import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import block_reduce

from bioimageflow_nb.blocks import RunnerError, copy, downsample, map_blocks
from bioimageflow_nb.sources import create_source, open_source

IMAGE = np.random.default_rng(0).integers(0, 200, (13, 18)).astype("uint16")
block_shapes = st.none() | st.tuples(st.integers(1, 14), st.integers(2, 20))
both_paths = pytest.mark.parametrize("block_shape", [None, (2, 3)])


@both_paths
def test_a_copy_is_a_new_array(block_shape):
    result = copy(IMAGE, block_shape=block_shape)
    np.testing.assert_array_equal(result, IMAGE, strict=True)
    assert not np.shares_memory(result, IMAGE)


@both_paths
def test_outside_the_mask_the_output_stays_as_it_is(block_shape):
    output = np.full(IMAGE.shape, 7, "uint8")
    assert copy(np.where(IMAGE < 50, IMAGE, 999), output, mask=IMAGE < 50, block_shape=block_shape) is output
    np.testing.assert_array_equal(output, np.where(IMAGE < 50, IMAGE, 7))


@both_paths
@pytest.mark.parametrize("name", ["copy.zarr", "copy.ome.zarr", "copy.n5", "copy.h5"])
def test_a_path_is_created_with_the_calibration_and_never_overwritten(tmp_path, name, block_shape):
    source = create_source(tmp_path / "in.zarr", IMAGE.shape, IMAGE.dtype, axes="YX", pixel_size={"Y": 0.5, "X": 2})
    source[:] = IMAGE
    result = downsample(source, 2, tmp_path / name, block_shape=block_shape)
    np.testing.assert_array_equal(result, IMAGE[::2, ::2])
    assert (result.axes, result.pixel_size) == ("YX", {"Y": 1.0, "X": 4.0})
    with pytest.raises(FileExistsError, match="mode='r\\+'"):
        copy(IMAGE, tmp_path / name)


@pytest.mark.parametrize(
    ("value", "dtype"), [(256, "u1"), (-1, "u8"), (0.5, "i4"), (np.nan, "i4"), (2, "bool"), (1e300, "f4")]
)
def test_a_value_that_the_output_cannot_hold_is_an_error(value, dtype):
    with pytest.raises(ValueError, match="cannot hold the value"):
        copy(np.array([0, value]), np.zeros(2, dtype))
    with pytest.raises(RunnerError, match="cannot hold the value"):
        copy(np.array([0, value]), np.zeros(2, dtype), block_shape=(1,))


def test_an_output_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"must have shape \(13, 18\); got \(18, 13\)"):
        copy(IMAGE, np.zeros((18, 13)))


@both_paths
def test_an_empty_array_is_copied(block_shape):
    assert copy(np.zeros((0, 4)), block_shape=block_shape).shape == (0, 4)


@given(block_shapes, st.integers(0, 5))
def test_map_blocks_with_a_halo_equals_the_function_on_the_whole_array(block_shape, radius):
    def dilate(image):
        return ndimage.maximum_filter(image, 2 * radius + 1) / 2

    result = map_blocks(dilate, IMAGE, halo=radius, block_shape=block_shape)
    np.testing.assert_array_equal(result, dilate(IMAGE), strict=True)


@pytest.mark.parametrize(("block_shape", "count"), [(None, 1), ((7, 9), 4)])
def test_map_blocks_calls_the_function_once_a_block_on_an_array_of_its_own(block_shape, count):
    image, calls = IMAGE.copy(), []

    def double(block):
        calls.append(block.shape)
        block *= 2
        return block

    np.testing.assert_array_equal(map_blocks(double, image, halo=1, block_shape=block_shape), 2 * IMAGE)
    np.testing.assert_array_equal(image, IMAGE)
    assert len(calls) == count


def test_map_blocks_refuses_a_result_of_another_shape_and_a_wider_type_in_a_later_block():
    with pytest.raises(ValueError, match=r"shape \(13, 18\); got \(\)"):
        map_blocks(np.sum, IMAGE)

    def halve(block):
        return block / 2 if block.any() else block

    with pytest.raises(RunnerError, match=r"cannot hold the value 0\.5"):
        map_blocks(halve, np.array([0, 1]), block_shape=(1,))
    assert map_blocks(halve, np.array([0, 1]), dtype=float, block_shape=(1,)).tolist() == [0, 0.5]


@given(block_shapes, st.tuples(st.integers(1, 5), st.integers(1, 20)))
def test_anti_aliasing_takes_the_mean_of_each_box(block_shape, factors):
    means = block_reduce(IMAGE.astype(float), factors, np.nanmean, cval=np.nan)
    result = downsample(IMAGE, factors, anti_aliasing=True, block_shape=block_shape)
    np.testing.assert_array_equal(result, np.rint(means).astype("uint16"), strict=True)


@both_paths
def test_linear_downsampling_interpolates_at_the_centre_of_each_box(block_shape):
    image = IMAGE[:12].astype(float)
    centres = np.meshgrid(np.arange(1.5, 12, 4), np.arange(1, 18, 3), indexing="ij")
    result = downsample(image, (4, 3), order=1, block_shape=block_shape)
    np.testing.assert_allclose(result, ndimage.map_coordinates(image, centres, order=1))


@pytest.mark.parametrize("factor", [2, 4])
def test_f15_downsampled_labels_keep_their_ids(factor):
    labels = np.full((64, 64), 3, "uint16")
    labels[:, :31] = 1000
    small = downsample(labels, factor, block_shape=(5, 5))
    assert (np.unique(small).tolist(), small.dtype, small.shape) == ([3, 1000], "uint16", (64 // factor,) * 2)


def test_a_large_input_is_downsampled_in_parts(tmp_path):
    image = np.random.default_rng(0).integers(0, 255, (2500, 2100), "uint8")
    downsample(image, 3, tmp_path / "small.zarr")
    np.testing.assert_array_equal(open_source(tmp_path / "small.zarr"), image[::3, ::3])


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE, {"scale_factor": 0.5}, "whole and at least 1"),
        (IMAGE, {"scale_factor": (2, 2, 2)}, "2 spatial axes"),
        (IMAGE, {"scale_factor": 2, "order": 3}, "order"),
        (IMAGE > 9, {"scale_factor": 2, "anti_aliasing": True}, "mask cannot be interpolated"),
    ],
)
def test_downsample_refuses(image, options, message):
    with pytest.raises(ValueError, match=message):
        downsample(image, **options)
