import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_fill_holes

from bioimageflow_nb.blocks import common
from bioimageflow_nb.blocks.morphology import fill_holes
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.sources import create_source


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(1, 9), (17, 23), (1, 9, 9), (7, 8, 9), (0, 4)]),
    density=st.sampled_from([0, 0.5, 0.8, 1]),
    seed=st.integers(0, 999),
    masked=st.booleans(),
    workers=st.integers(1, 3),
)
def test_blocks_and_whole_array_equal_scipy(shape, density, seed, masked, workers):
    rng = np.random.default_rng(seed)
    image = (rng.random(shape) < density) * rng.integers(1, 4, shape)
    mask = rng.random(shape) < 0.5 if masked else None
    wanted = binary_fill_holes(image) & (mask if masked else True)

    for block_shape in (None, tuple(rng.integers(2, 8, len(shape)))):
        result = fill_holes(image, mask=mask, block_shape=block_shape, num_workers=workers)
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_a_corridor_through_every_block_is_a_hole_only_if_closed():
    maze = np.ones((21, 21), bool)
    maze[1:-1:2, 1:-1] = maze[2:-1:4, -2] = maze[4:-1:4, 1] = False
    assert fill_holes(maze, block_shape=(4, 4)).all()

    maze[1, 0] = False
    np.testing.assert_array_equal(fill_holes(maze, block_shape=(4, 4)), maze)


def test_a_flat_image_with_five_axes_from_file_to_file(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "_TEMPORARY_BYTES_IN_MEMORY", 0)
    ring = np.pad(np.pad(np.zeros((20, 20), np.uint8), 1, constant_values=255), 3)
    source = create_source(tmp_path / "ring.zarr", (1, 1, 1, *ring.shape), ring.dtype, axes="TCZYX")
    source[...] = ring
    output = create_source(tmp_path / "filled.zarr", source.shape, np.uint8, chunks=(1, 1, 1, 8, 8))

    fill_holes(source, output, block_shape=(1, 1, 1, 8, 16), job_config=RunnerConfig(tmp_root=tmp_path))

    np.testing.assert_array_equal(output[0, 0, 0], binary_fill_holes(ring))


def test_the_input_cannot_be_the_output():
    image = np.eye(4, dtype=bool)
    with pytest.raises(ValueError, match="also an input"):
        fill_holes(image, image)


def test_a_new_file_gets_chunks_that_suit_the_blocks(tmp_path):
    ring = np.pad(np.zeros((10, 10), bool), 1, constant_values=True)
    assert np.all(fill_holes(ring, tmp_path / "filled.zarr", block_shape=(5, 5))[...])
