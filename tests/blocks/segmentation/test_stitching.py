import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure

from bioimageflow_nb.blocks import RunnerError
from bioimageflow_nb.blocks.segmentation import stitch_segmentation
from bioimageflow_nb.sources import create_source, open_source


@given(st.data())
def test_stitched_components_equal_those_of_the_whole_array(data):
    shape = data.draw(st.lists(st.integers(2, 12), min_size=2, max_size=3))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    image = rng.integers(1, 3, shape) * (rng.random(shape) < data.draw(st.sampled_from([0, 0.2, 0.5, 1])))
    tile_shape = data.draw(st.tuples(*(st.integers(3, 7) for _ in shape)))
    overlap, workers = data.draw(st.integers(1, 5)), data.draw(st.integers(1, 2))

    result = stitch_segmentation(image, measure.label, tile_shape, overlap, beta=0, num_workers=workers)

    np.testing.assert_array_equal(result, measure.label(image))


@pytest.mark.parametrize("image", [np.eye(8, dtype=bool), np.eye(8, dtype=bool)[::-1]])
def test_f1_objects_that_meet_at_a_corner_of_tiles(image):
    np.testing.assert_array_equal(stitch_segmentation(image, measure.label, (4, 4), 2), image)


def test_touching_cells_get_their_ids_back_from_a_segmenter_that_scrambles_them(shared_data, tmp_path):
    truth = measure.label(np.asarray(open_source(next((shared_data / "plantseg_ovule").glob("*.h5")), "label")))

    def scramble(tile, tile_id):
        ids = np.random.default_rng(tile_id).permutation(truth.max() + 1).astype(np.uint64) + np.uint64(2**63)
        return ids[tile] * (tile != 0)

    output = create_source(tmp_path / "cells.zarr", truth.shape, "uint16", (16, 64, 64))
    stitch_segmentation(truth, scramble, (20, 50, 45), (4, 8, 8), output)
    np.testing.assert_array_equal(output[...], truth)


def test_tiles_that_disagree_on_a_boundary_do_not_merge_its_cells():
    views = [np.array([[1, 1, 1, 1, 1, 1, 2, 2, 2, 2]]), np.array([[5, 5, 5, 6, 6, 6, 6, 6, 6, 6]])]
    result = stitch_segmentation(np.zeros((1, 12)), lambda tile, tile_id: views[tile_id], (1, 6), 4)
    assert result.tolist() == [[1] * 6 + [2] * 6]


def test_a_mistake_at_the_far_edge_of_a_tile_is_ignored():
    truth = np.array([[0, 1, 1, 1, 0, 0, 0, 0, 0, 0], [0, 2, 2, 2, 0, 0, 0, 0, 0, 0]])
    result = stitch_segmentation(truth, lambda tile, tile_id: tile > 0 if tile_id else tile, (2, 5), 3)
    np.testing.assert_array_equal(result, truth)


@pytest.mark.parametrize(("beta", "count"), [(0.4, 1), (0.5, 2)])
def test_beta_is_the_share_that_must_be_exceeded(beta, count):
    # Each tile's object has four voxels in the overlap, and they share two.
    views = [np.array([[1, 1, 1, 1, 1, 1, 0, 0]]), np.array([[0, 0, 1, 1, 1, 1, 1, 1]])]
    assert (
        stitch_segmentation(np.zeros((1, 10)), lambda _, tile_id: views[tile_id], (1, 5), 3, beta=beta).max() == count
    )


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_the_segmenter_sees_every_channel(channel_axis):
    mask = np.eye(9, 12, dtype=bool) | np.eye(9, 12, 5, dtype=bool)
    image = np.stack([~mask, mask, ~mask], channel_axis)
    result = stitch_segmentation(
        image, lambda tile: measure.label(tile.take(1, channel_axis)), (4, 5), 2, shape=(9, 12)
    )
    np.testing.assert_array_equal(result, measure.label(mask))


def test_zero_is_an_object_without_background():
    image = np.array([[3, 3, 3, 0, 0, 0, 0, 7]])
    result = stitch_segmentation(image, lambda tile: tile, (1, 2), 1, with_background=False)
    np.testing.assert_array_equal(result, [[1, 1, 1, 2, 2, 2, 2, 3]])


@pytest.mark.parametrize(("columns", "tiles"), [(0, []), (5, [0, 1])])
def test_tiles_outside_the_mask_are_not_segmented(columns, tiles):
    mask, seen = np.zeros((4, 12), bool), []
    mask[:, :columns] = True

    def segment(tile, tile_id):
        seen.append(tile_id)
        return tile

    np.testing.assert_array_equal(stitch_segmentation(np.ones((4, 12)), segment, (4, 4), 2, mask=mask), mask)
    assert sorted(seen) == tiles


def test_the_segmenter_may_change_its_tile():
    image = np.ones((4, 4), int)
    assert stitch_segmentation(image, lambda tile: np.add(tile, 1, out=tile), (2, 2), 1).max() == 1
    assert (image == 1).all()


def test_refusals():
    image = np.ones((8, 8))
    with pytest.raises(ValueError, match="do not overlap"):
        stitch_segmentation(image, measure.label, (4, 4), 0)
    with pytest.raises(ValueError, match="beta must be"):
        stitch_segmentation(image, measure.label, (4, 4), 1, beta=1)
    with pytest.raises(ValueError, match="as shape="):
        stitch_segmentation(np.ones((8, 8, 3)), measure.label, (4, 4), 1)
    with pytest.raises(ValueError, match="without its channels"):
        stitch_segmentation(image, measure.label, (4, 4), 1, shape=(7, 8))
    with pytest.raises(ValueError, match="also an input"):
        stitch_segmentation(image, measure.label, (4, 4), 1, image)
    with pytest.raises(RunnerError, match=r"block 0 at \[0:4, 0:4\].*shape \(5, 5\); got a tuple"):
        stitch_segmentation(image, lambda tile: (tile, 1), (4, 4), 1)
    with pytest.raises(RunnerError, match="whole numbers"):
        stitch_segmentation(image, lambda tile: tile / 2, (4, 4), 1)
