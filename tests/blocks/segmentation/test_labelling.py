import pickle

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

from bioimageflow_nb.blocks import RunnerError
from bioimageflow_nb.blocks.segmentation import label, labelling
from bioimageflow_nb.sources import Source, create_source, open_source


class CountingSource(Source):
    def __init__(self, array):
        super().__init__(array.shape, array.dtype)
        self.array, self.voxels_read = array, 0

    def _getitem(self, roi):
        self.voxels_read += self.array[roi].size
        return self.array[roi]


def blobs(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5) > 0.05


@settings(max_examples=200)
@given(st.data())
def test_equals_scikit_image(data):
    shape = data.draw(st.lists(st.integers(1, 11), min_size=1, max_size=3))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    values = rng.integers(1, data.draw(st.integers(2, 4)), shape)
    values *= rng.random(shape) < data.draw(st.sampled_from([0, 0.1, 0.3, 0.6, 1]))
    image = values.astype(data.draw(st.sampled_from(["?", "u1", "i1", ">u2", "i8", "f4"])))
    mask = rng.random(shape) < 0.7 if data.draw(st.booleans()) else None
    connectivity = data.draw(st.integers(1, len(shape)))
    block_shape = data.draw(st.none() | st.tuples(*(st.integers(2, 8) for _ in shape)))
    workers = data.draw(st.integers(1, 3))

    labels = label(image, connectivity=connectivity, mask=mask, block_shape=block_shape, num_workers=workers)

    # scikit-image leaves scan order when an axis has size 1.
    foreground = np.atleast_1d(np.squeeze(image.astype(int) * (1 if mask is None else mask)))
    expected = measure.label(foreground, connectivity=min(connectivity, foreground.ndim))
    np.testing.assert_array_equal(labels, expected.reshape(shape))
    assert labels.dtype == np.uint32


@pytest.mark.parametrize("connectivity", [1, 2, 3, 4])
@pytest.mark.parametrize("block_shape", [None, (1, 1, 2, 3, 1), (1, 2, 3, 2, 4)])
def test_more_than_three_axes(connectivity, block_shape):
    image = np.random.default_rng(0).random((1, 4, 5, 6, 7)) < 0.12
    expected, _ = ndimage.label(image, ndimage.generate_binary_structure(5, connectivity))
    np.testing.assert_array_equal(label(image, connectivity=connectivity, block_shape=block_shape), expected)


@pytest.mark.parametrize("image", [np.eye(8, dtype=bool), np.eye(8, dtype=bool)[::-1]])
def test_f1_diagonal_through_block_corners(image):
    assert label(image, block_shape=(4, 4)).max() == 1
    assert label(image, connectivity=1, block_shape=(4, 4)).max() == 8


@pytest.mark.parametrize(("connectivity", "count"), [(1, 2), (2, 2), (3, 1)])
def test_f1_voxels_that_meet_at_a_block_corner(connectivity, count):
    volume = np.zeros((8, 8, 8), bool)
    volume[3, 3, 3] = volume[4, 4, 4] = True
    assert label(volume, connectivity=connectivity, block_shape=(4, 4, 4)).max() == count


def test_f2_disc_over_four_blocks():
    y, x = np.mgrid[:64, :64]
    labels = label((y - 32) ** 2 + (x - 32) ** 2 <= 100, block_shape=(32, 32))
    assert np.bincount(labels.ravel())[1:].tolist() == [317]


@pytest.mark.parametrize("ids", [(1, 2), (2**63, 2**63 + 1)])
def test_f2_instances_that_touch_along_a_seam(ids):
    image = np.zeros((64, 64), np.uint64)
    image[2:6, 24:32], image[2:6, 32:40] = ids
    assert np.bincount(label(image, block_shape=(32, 32)).ravel())[1:].tolist() == [32, 32]
    assert label(image > 0, block_shape=(32, 32)).max() == 1


@pytest.mark.parametrize("block_shape", [None, (256, 256)])
def test_f3_too_many_objects_for_the_output(block_shape):
    image = np.zeros((600, 600), bool)
    image[::2, ::2] = True
    assert label(image, block_shape=block_shape).max() == 90_000

    small = np.zeros(image.shape, np.uint16)
    with pytest.raises(ValueError, match=r"uint16 cannot hold the id 90000.*uint32"):
        label(image, small, block_shape=block_shape)
    assert not small.any()


@pytest.mark.parametrize("block_shape", [None, (5, 5)])
def test_f18_nan_is_below_every_threshold(block_shape):
    image = np.full((16, 16), 10, np.float32)
    image[4:8, 4:8], image[:, 0] = 200, np.nan
    np.testing.assert_array_equal(label(image, threshold=10, block_shape=block_shape), image == 200)


def test_spiral_through_every_block():
    y, x = np.mgrid[-40:41, -40:41]
    spiral = np.sin(np.hypot(y, x) - np.arctan2(y, x)) > 0
    spiral[np.hypot(y, x) > 40] = False
    expected = measure.label(spiral)
    assert np.bincount(expected.ravel())[1:].max() > 2000
    np.testing.assert_array_equal(label(spiral, block_shape=(7, 9)), expected)


@pytest.mark.parametrize("block_shape", [None, (2, 2)])
@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_array_without_voxels(shape, block_shape):
    assert label(np.zeros(shape, bool), block_shape=block_shape).shape == shape


@pytest.mark.parametrize(("room", "passes"), [(2**20, 1), (0, 2)])
def test_input_is_read_again_only_if_the_cache_is_full(monkeypatch, room, passes):
    monkeypatch.setattr(labelling, "_CACHE_BYTES", room)
    source = CountingSource(blobs((20, 30, 40)))
    np.testing.assert_array_equal(label(source, block_shape=(10, 16, 16), num_workers=1), measure.label(source.array))
    assert source.voxels_read == passes * source.size


def test_cache_does_not_travel_to_other_processes():
    cache = labelling._PieceCache()
    cache.put((0, 0), labelling.find_pieces(np.eye(3, dtype=bool), 2))
    assert pickle.loads(pickle.dumps(cache)).pop((0, 0)) is None


def test_zarr_to_zarr_overwrites_old_labels(tmp_path):
    image = blobs((20, 30, 40))
    image[:8] = False
    stored = zarr.create_array(tmp_path / "mask.zarr", data=image, chunks=(8, 8, 8))
    output = create_source(tmp_path / "labels.zarr", image.shape, "uint16", (4, 8, 8), (8, 16, 16))
    output[...] = 7

    assert label(stored, output, block_shape=(8, 16, 16), num_workers=2) is output
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "labels.zarr")[:], measure.label(image))


@pytest.mark.parametrize("count", [8, 16])
def test_embryo_nuclei(shared_data, count):
    mask = open_source(shared_data / "qcanet_embryo" / "masks" / f"{count}_cell_stage.tif")
    assert label(mask, block_shape=(16, 32, 32)).max() == count


def test_refusals(tmp_path):
    image = np.eye(8, dtype=np.uint32)
    with pytest.raises(ValueError, match="also an input"):
        label(image, image, threshold=0)
    with pytest.raises(ValueError, match="mask has shape"):
        label(image, mask=np.ones((4, 4)))
    with pytest.raises(ValueError, match="connectivity must be from 1 to 2"):
        label(image, connectivity=8)
    with pytest.raises(ValueError, match="cannot take block_ids"):
        label(image, block_shape=(4, 4), block_ids=[0])
    with pytest.raises(ValueError, match=r"Use block_shape=\(4, 4\)"):
        label(image, create_source(tmp_path / "labels.zarr", (8, 8), "uint32", (4, 4)), block_shape=(3, 3))
    with pytest.raises(ValueError, match=r"holds 0\.5\. Pass threshold="):
        label(image / 2)
    with pytest.raises(RunnerError, match=r"holds nan\. Pass threshold="):
        label(np.full((4, 4), np.nan), block_shape=(2, 2))
