"""Tiles that disagree, as those of a network do, must still give whole objects."""

import numpy as np
import pytest
from skimage.measure import label

from bioimageflow_nb import samples
from bioimageflow_nb.blocks.segmentation.whole_objects import keep_whole_objects
from bioimageflow_nb.sources import Source, as_source


class Segmented(Source):
    def __init__(self, shape, segment):
        super().__init__(shape, "uint64")
        self.segment = segment

    def _getitem(self, roi):
        return self.segment(roi).astype("uint64")


def stitched(shape, segment, tile, overlap):
    output = np.zeros(shape, "uint32")
    keep_whole_objects(Segmented(shape, segment), (tile,) * len(shape), (overlap,) * len(shape), as_source(output))
    return output


@pytest.mark.parametrize("shape", [(45, 70), (14, 20, 17)])
@pytest.mark.parametrize(("tile", "overlap"), [(8, 3), (16, 12), (7, 9), (99, 1)])
def test_tiles_that_agree_give_the_whole_images_objects_however_large(shape, tile, overlap):
    truth = samples.nuclei(shape, 3 if len(shape) == 3 else 25, radius=3, gap=-1, seed=tile).truth
    truth[..., 2, :] = truth[..., 3] = 999  # A cross that no tile sees whole.
    truth = label(truth)

    np.testing.assert_array_equal(stitched(shape, lambda roi: truth[roi] * 2**50, tile, overlap), truth)


@pytest.mark.parametrize("seed", range(8))
def test_an_object_that_some_tiles_miss_or_draw_otherwise_is_whole_as_one_tile_drew_it(seed):
    truth = samples.nuclei((96, 96), 25, radius=5, gap=2, seed=seed).truth
    drawn = set()

    def segment(roi):
        rng = np.random.default_rng([seed, roi[0].start, roi[1].start])
        moved = np.roll(np.pad(truth, 1), rng.integers(-1, 2, 2), (0, 1))[1:-1, 1:-1]
        drawn.update((moved == each).tobytes() for each in range(1, 26))
        return (rng.permutation(26) + 1)[moved[roi]] * (moved[roi] > 0) * (rng.random(26) > 0.3)[moved[roi]]

    result = stitched(truth.shape, segment, 24, 16)

    objects = [result == each for each in range(1, result.max() + 1)]
    origins = [np.bincount(truth[each])[1:].argmax() for each in objects]
    assert len(set(origins)) == len(origins) > 15
    assert all(each.tobytes() in drawn for each in objects)


@pytest.mark.parametrize(("start", "count"), [(13, 1), (18, 2)])
def test_where_one_tile_merges_two_objects_the_better_view_decides_and_no_pixel_is_lost(start, count):
    truth = np.zeros((3, 40), "uint8")
    truth[:, start : start + 4], truth[:, start + 4 : start + 8] = 1, 2

    result = stitched(truth.shape, lambda roi: truth[roi] if roi[1].start else truth[roi] > 0, 20, 12)

    np.testing.assert_array_equal(result, np.minimum(truth, count))


def test_a_half_that_lies_only_in_the_overlap_replaces_a_merged_object_that_loses():
    truth = np.zeros((3, 40), "uint8")
    truth[:, 16:20], truth[:, 20:27] = 1, 2

    result = stitched(truth.shape, lambda roi: truth[roi] if roi[1].start else truth[roi] > 0, 20, 12)

    np.testing.assert_array_equal(result, truth)


def test_what_a_tile_invents_in_its_overlap_is_left_out():
    invented = np.zeros((3, 40), "uint8")
    invented[:, 24:27] = 1

    assert not stitched(invented.shape, lambda roi: invented[roi] * (roi[1].start == 0), 20, 12).any()


def test_tiles_must_overlap():
    with pytest.raises(ValueError, match="would cut objects"):
        stitched((9, 9), None, 4, 0)
