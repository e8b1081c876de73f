import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import segmentation

from bioimageflow_nb import blocks
from bioimageflow_nb.blocks.segmentation import label, watershed
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.sources import create_source, open_source


def lowest_pass(heights, start, allowed):
    """For each voxel, the least that the highest voxel can be on a path from `start` through `allowed`."""
    heights = np.where(allowed, heights.astype(float), np.inf)
    faces = ndimage.generate_binary_structure(heights.ndim, 1)
    level, before = np.where(start, heights, np.inf), None
    while not np.array_equal(level, before):
        level, before = np.maximum(heights, ndimage.minimum_filter(level, footprint=faces, mode="nearest")), level
    return level


def assert_lowest_passes(result, heights, seeds, inside):
    best = lowest_pass(heights, seeds != 0, inside)
    np.testing.assert_array_equal(result != 0, np.isfinite(best))
    np.testing.assert_array_equal(result[seeds != 0], (seeds * inside)[seeds != 0])
    for seed in np.unique(result[result != 0]):
        own = (result == seed) & (seeds == 0)
        np.testing.assert_array_equal(lowest_pass(heights, seeds == seed, inside)[own], best[own])


@settings(max_examples=200)
@given(st.data())
def test_every_voxel_goes_over_its_lowest_pass(data):
    shape = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=3))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    heights = 255 - rng.integers(0, data.draw(st.sampled_from([1, 3, 256])), shape)
    heights = heights.astype(data.draw(st.sampled_from(["u1", ">i2", "f4", "f8"])))
    seeds = rng.integers(1, 6, shape) * (rng.random(shape) < data.draw(st.sampled_from([0.01, 0.03, 0.2])))
    mask = rng.random(shape) < data.draw(st.sampled_from([0.1, 0.7, 1, 1]))
    block_shape = data.draw(st.none() | st.tuples(*(st.integers(3, 8) for _ in shape)))
    halo, workers = data.draw(st.sampled_from([None, 0, 1])), data.draw(st.integers(1, 2))

    result = watershed(heights, seeds, halo=halo, mask=mask, block_shape=block_shape, num_workers=workers)

    assert_lowest_passes(result, heights, seeds, mask)


@pytest.mark.parametrize("block_shape", [(1, 7), (4, 4), (5, 30)])
def test_a_far_seed_wins_through_a_winding_valley(block_shape):
    heights = np.full((21, 30), 9.0)
    heights[::2] = heights[1::4, -1] = heights[3::4, 0] = 1
    heights[20, 28] = 2
    seeds = np.zeros(heights.shape, np.uint64)
    seeds[0, 0], seeds[20, 29] = 2**63 + 1, 2**63
    valley = (heights == 1) & (seeds == 0)
    assert set(watershed(heights, seeds, block_shape=block_shape)[valley].tolist()) == {2**63 + 1}


@pytest.mark.parametrize("block_shape", [None, (2,)])
@pytest.mark.parametrize(("higher", "lower"), [(1 + 1e-15, 1.0), (2**62 + 1, 2**62), (np.inf, 1e300), (True, False)])
def test_heights_are_not_rounded(block_shape, higher, lower):
    heights, seeds = np.array([False, higher, False, lower, False]), np.array([1, 0, 0, 0, 2])
    assert watershed(heights, seeds, block_shape=block_shape)[2] == 2
    assert watershed(heights[::-1], seeds, block_shape=block_shape)[2] == 1


def test_a_plateau_is_split_by_distance():
    seeds = np.zeros((3, 10), int)
    seeds[:, 0], seeds[:, -1] = 1, 2
    assert watershed(np.zeros((3, 10)), seeds).tolist() == [[1] * 5 + [2] * 5] * 3


@pytest.mark.parametrize("block_shape", [None, (16, 16), (30, 37)])
def test_touching_discs_are_split_at_their_neck(block_shape):
    y, x = np.mgrid[:60, :80]
    mask = (np.hypot(y - 30, x - 25) < 18) | (np.hypot(y - 30, x - 54) < 18)
    seeds = np.zeros(mask.shape, np.uint8)
    seeds[30, 25], seeds[30, 54] = 1, 2
    result = watershed(-ndimage.distance_transform_edt(mask), seeds, mask=mask, block_shape=block_shape)
    np.testing.assert_array_equal(result, mask * np.where(x < 40, 1, 2))
    assert result.dtype == np.uint8


def test_seeds_at_all_minima_give_scikit_images_result():
    heights = ndimage.gaussian_filter(np.random.default_rng(0).random((20, 30, 40)), 2)
    minima = heights == ndimage.minimum_filter(heights, footprint=ndimage.generate_binary_structure(3, 1))
    seeds, _ = ndimage.label(minima)
    expected = segmentation.watershed(heights, seeds)
    np.testing.assert_array_equal(watershed(heights, seeds), expected)
    np.testing.assert_array_equal(watershed(heights, seeds, halo=40, block_shape=(10, 16, 16)), expected)
    assert np.mean(watershed(heights, seeds, block_shape=(10, 16, 16)) == expected) > 0.97


def test_embryo_nuclei_grow_from_their_centres(shared_data):
    folder = shared_data / "qcanet_embryo"
    image, mask, centres = (open_source(folder / kind / "16_cell_stage.tif") for kind in ("images", "masks", "centres"))
    seeds = label(centres)
    heights = -ndimage.gaussian_filter(np.asarray(image, "float32"), 1)
    result = watershed(heights, seeds, mask=mask, block_shape=(16, 48, 48))
    np.testing.assert_array_equal(result, segmentation.watershed(heights, seeds, mask=np.asarray(mask) > 0))
    assert len(np.unique(result)) == 17


def test_stored_pieces_are_cleaned_up(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks.common, "_TEMPORARY_BYTES_IN_MEMORY", 0)
    heights, seeds = np.random.default_rng(0).random((20, 30)), np.zeros((20, 30), np.uint32)
    seeds[2, 2], seeds[17, 25] = 1, 2
    output = create_source(tmp_path / "cells.zarr", (20, 30), "uint32", (8, 8))
    watershed(heights, seeds, output, block_shape=(8, 16), job_config=RunnerConfig(tmp_root=tmp_path / "scratch"))
    assert_lowest_passes(output[...], heights, seeds, True)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_refusals():
    heights, seeds = np.array([0, 1, np.nan, 1]), np.array([300, 0, 0, 2])
    with pytest.raises(ValueError, match=r"NaN.*mask="):
        watershed(heights, seeds)
    assert watershed(heights, seeds, mask=~np.isnan(heights)).tolist() == [300, 300, 0, 2]
    with pytest.raises(TypeError, match=r"Pass label\(seeds\)"):
        watershed(np.ones(4), seeds > 0)
    with pytest.raises(ValueError, match="same shape"):
        watershed(np.ones(5), seeds)
    with pytest.raises(ValueError, match="also an input"):
        watershed(np.ones(4), seeds, seeds)
    for block_shape in None, (2,):
        with pytest.raises(ValueError, match="uint8 cannot hold the id 300"):
            watershed(np.ones(4), seeds, np.zeros(4, np.uint8), block_shape=block_shape)


@pytest.mark.parametrize("seed", range(12))
def test_distinct_heights_give_one_answer_whatever_the_blocks_and_the_halo(seed, tmp_path):
    rng = np.random.default_rng(seed)
    shape = (9, 14, 15) if seed % 3 == 0 else (40, 45)
    heights = ndimage.gaussian_filter(rng.random(shape), rng.uniform(0, 3))
    seeds, mask = np.zeros(shape, "uint8"), rng.random(shape) < 0.9
    seeds.flat[rng.choice(seeds.size, 8)] = np.arange(1, 9)
    blocks = {"block_shape": rng.integers(4, 20, len(shape)).tolist(), "halo": int(rng.integers(0, 4))}
    backend = {"job_type": "subprocess" if seed == 1 else "local", "num_workers": 1 + seed % 2}

    for name, array in {"heights": heights, "seeds": seeds, "mask": mask}.items():
        np.save(tmp_path / name, array)
    *inputs, inside, output = (tmp_path / name for name in ("heights.npy", "seeds.npy", "mask.npy", "basins.zarr"))

    in_blocks = watershed(*inputs, output, mask=inside, **blocks, **backend)

    np.testing.assert_array_equal(in_blocks[...], watershed(heights, seeds, mask=mask))
