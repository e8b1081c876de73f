import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from bioimageflow_nb.blocks import common
from bioimageflow_nb.blocks.morphology import distance, distance_transform
from bioimageflow_nb.blocks.morphology.envelope import spread_along
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.sources import create_source, open_source


def with_background_at(shape, *points):
    image = np.ones(shape, bool)
    image[tuple(np.transpose(points))] = False
    return image


@pytest.fixture
def far_runs(monkeypatch):
    """Records each time that the halo was not enough."""
    runs, original = [], distance._write_far_distances
    monkeypatch.setattr(distance, "_write_far_distances", lambda *args: runs.append(original(*args)))
    return runs


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(300,), (1, 90), (70, 83), (40, 1, 37), (3, 50, 41), (35, 20, 38)]),
    background=st.sampled_from([1, 3, 30, 3000]),
    seed=st.integers(0, 999),
    anisotropic=st.booleans(),
    masked=st.booleans(),
    workers=st.integers(1, 3),
)
def test_blocks_and_whole_array_equal_scipy(shape, background, seed, anisotropic, masked, workers):
    rng = np.random.default_rng(seed)
    image = np.full(shape, 256, rng.choice([">u2", "f4"]))
    image.flat[rng.integers(0, image.size, background)] = 0
    sampling = tuple(rng.uniform(0.1, 4, len(shape))) if anisotropic else None
    mask = rng.random(shape) < 0.5 if masked else None
    wanted = distance_transform_edt(image, sampling).astype(np.float32) * (mask if masked else 1)

    for block_shape in (None, tuple(rng.integers(5, 20, len(shape)))):
        result = distance_transform(image, sampling=sampling, mask=mask, block_shape=block_shape, num_workers=workers)
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, wanted, rtol=2e-7 if anisotropic else 0)


@given(length=st.integers(1, 30), seed=st.integers(0, 999), scale=st.sampled_from([1, 100, 1e10]))
def test_one_axis_equals_trying_every_position(length, seed, scale):
    rng = np.random.default_rng(seed)
    squared = np.where(rng.random((5, length)) < rng.random(), np.inf, scale + 300 * rng.random((5, length)))
    gaps = 0.7 * np.subtract.outer(np.arange(length), np.arange(length))
    np.testing.assert_allclose(spread_along(squared.T, 0, 0.7).T, (squared[:, None] + gaps**2).min(-1), rtol=1e-14)


def test_a_wider_halo_serves_while_the_background_is_near(far_runs):
    image = np.zeros((128, 128), bool)
    image[44:84, 44:84] = True

    result = distance_transform(image, block_shape=(32, 32))

    np.testing.assert_array_equal(result, distance_transform_edt(image).astype(np.float32))
    assert not far_runs


def test_background_thousands_of_pixels_away(far_runs):
    image = with_background_at((4, 30_000), (0, 0), (3, 21_111))

    result = distance_transform(image, block_shape=(4, 500))

    np.testing.assert_array_equal(result, distance_transform_edt(image).astype(np.float32))
    assert far_runs


def test_far_background_through_temporary_files(tmp_path, monkeypatch, far_runs):
    monkeypatch.setattr(common, "_TEMPORARY_BYTES_IN_MEMORY", 0)
    image = with_background_at((70, 45, 66), (0, 0, 0), (69, 3, 40))
    source = create_source(tmp_path / "mask.zarr", (1, *image.shape), bool, axes="CZYX")
    source[0] = image
    output = create_source(tmp_path / "distances.zarr", source.shape, "f4", chunks=(1, 12, 12, 12))
    config = RunnerConfig(tmp_root=tmp_path / "scratch")

    distance_transform(
        source, output, sampling={"Z": 2, "Y": 1, "X": 1}, block_shape=(1, 12, 24, 12), job_config=config
    )

    wanted = distance_transform_edt(image, (2, 1, 1)).astype(np.float32)
    np.testing.assert_array_equal(open_source(tmp_path / "distances.zarr")[0], wanted)
    assert far_runs
    assert not list(config.tmp_root.iterdir())


@pytest.mark.parametrize("block_shape", [None, (4, 4), (64, 64)])
def test_empty_and_full_masks(block_shape):
    assert not distance_transform(np.zeros((90, 90)), block_shape=block_shape).any()
    assert np.isposinf(distance_transform(np.ones((90, 90)), block_shape=block_shape)).all()
    assert distance_transform(np.ones((0, 90)), block_shape=block_shape).shape == (0, 90)


def test_what_would_give_wrong_distances_is_refused():
    image = np.eye(4, dtype=np.float32)
    with pytest.raises(ValueError, match="uint8 cannot hold distances"):
        distance_transform(image, np.zeros((4, 4), np.uint8))
    with pytest.raises(ValueError, match="also an input"):
        distance_transform(image, image)
    with pytest.raises(ValueError, match="sampling needs a positive number"):
        distance_transform(image, sampling=(1, 0))
    with pytest.raises(ValueError, match="cannot take block_ids"):
        distance_transform(image, block_ids=[0])


def test_a_new_file_gets_chunks_that_suit_the_blocks(tmp_path):
    image = with_background_at((12, 12), (3, 4))
    result = distance_transform(image, tmp_path / "distances.zarr", block_shape=(5, 5))
    np.testing.assert_array_equal(result, distance_transform_edt(image).astype(np.float32))
