import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

from bioimageflow_nb import RunnerError
from bioimageflow_nb.blocks import segmentation


@pytest.mark.parametrize(("shape", "tile", "overlap"), [((61, 70), (20, 16), 1), ((13, 30, 33), (6, 16, 16), 3)])
def test_labels_made_tile_by_tile_become_those_of_the_whole(shape, tile, overlap):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5) > 0.05
    tiled = np.zeros(shape, "uint16")
    for corner in np.ndindex(*-(-np.array(shape) // tile)):
        box = tuple(slice(index * side, (index + 1) * side) for index, side in zip(corner, tile, strict=True))
        tiled[box] = label(mask[box], connectivity=1)

    stitched = segmentation.stitch_tiled_segmentation(tiled, tile, overlap=overlap, beta=0)

    np.testing.assert_array_equal(stitched, label(mask, connectivity=1))


def test_objects_that_barely_touch_at_a_seam_stay_apart():
    tiled = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])

    assert segmentation.stitch_tiled_segmentation(tiled, (1, 5)).max() == 2
    assert segmentation.stitch_tiled_segmentation(tiled, (1, 5), beta=0.3).max() == 1
    assert segmentation.stitch_tiled_segmentation(tiled, (1, 5), with_background=False).min() == 1


def test_a_filter_edits_a_copy_within_the_mask():
    labels = np.arange(12, dtype="uint8").reshape(3, 4)

    def remove_odd(block, inside):
        block[block % 2 == 1] = 0
        return block

    edited = segmentation.segmentation_filter(
        labels, remove_odd, relabel=lambda block, _: block * 2, mask=labels < 9, block_shape=(2, 3)
    )

    assert edited.tolist() == [[0, 0, 4, 0], [8, 0, 12, 0], [16, 0, 0, 0]]
    assert labels.sum() == 66
    with pytest.raises(RunnerError, match="cannot hold the value 300"):
        segmentation.segmentation_filter(labels, lambda block, _: np.full(block.shape, 300))
