import pickle
import subprocess
import sys

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from bioimageflow_nb.sources import Source, ThresholdSource, as_source, from_spec, indexing, opening, register_source


class Ramp(Source):
    """Each value is its row. Remembers the boxes that were read."""

    def __init__(self, shape):
        super().__init__(shape, "uint16")
        self.boxes = []

    def _getitem(self, roi):
        self.boxes.append(indexing.roi_shape(roi))
        return np.broadcast_to(np.arange(roi[0].start, roi[0].stop, dtype="uint16")[:, None], self.boxes[-1])


@given(st.data(), npst.array_shapes(min_dims=0, max_dims=4, min_side=0))
def test_reading_follows_numpy(data, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    index = data.draw(npst.basic_indices(shape, allow_newaxis=False))

    np.testing.assert_array_equal(as_source(array)[index], array[index], strict=True)


@pytest.mark.parametrize("index", [1, (-1, 2), np.s_[..., 1:3], np.s_[1:, -2], np.s_[2:1], np.s_[:99, :, 0]])
def test_writing_follows_numpy(index):
    actual, wanted = np.zeros((2, 3, 4, 5), int)
    for value in (7, np.arange(wanted[index].size).reshape(wanted[index].shape)):
        as_source(actual)[index] = wanted[index] = value
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (3, "out of bounds"),
        ((0, 0, 0), "Too many"),
        ([0, 1], "got list"),
        (True, "got bool"),
        ((..., ...), "one '...'"),
    ],
)
def test_a_bad_index_is_explained(index, message):
    with pytest.raises(IndexError, match=message):
        as_source(np.zeros((3, 3)))[index]


def test_stepped_and_read_only_writes_are_refused():
    with pytest.raises(IndexError, match="step"):
        as_source(np.zeros(4))[::2] = 1
    with pytest.raises(ValueError, match="read-only"):
        as_source(np.broadcast_to(0, 4))[0] = 1


def test_a_thumbnail_never_holds_the_whole_array():
    source = Ramp((20_000, 20_000))

    np.testing.assert_array_equal(source[::-1000, ::1000][:, 3], np.arange(19_999, 0, -1000))
    assert max(map(np.prod, source.boxes)) <= 2**24


def test_big_endian_is_read_as_native():
    source = as_source(np.arange(256).astype(">u2"))

    assert source.dtype == source[:].dtype == np.dtype("uint16")
    assert source[:].mean() == 127.5


def test_np_array_copies_and_converts():
    array = np.arange(4)

    assert not np.shares_memory(np.array(as_source(array)), array)
    assert np.asarray(as_source(array), "float32").dtype == "float32"


def test_storage_is_shared_through_views_and_wrappers(tmp_path):
    array = np.zeros((4, 4))
    mask = ThresholdSource(array[:, :2], 0)
    np.save(tmp_path / "a.npy", array)
    maps = [as_source(np.load(tmp_path / "a.npy", mmap_mode="r")) for _ in range(2)]

    assert mask.shares_storage(as_source(array.T))
    assert not mask.shares_storage(as_source(array[:, 2:]))
    assert not mask.shares_storage(as_source(array.copy()))
    assert maps[0].shares_storage(maps[1])


def test_an_array_in_memory_has_no_spec():
    with pytest.raises(ValueError, match=r"file-backed.*create_source"):
        ThresholdSource(np.zeros(3), 0).to_spec()


def test_dask_in_both_directions_is_lazy():
    ramp = Ramp((6, 4))
    doubled = as_source(ramp.to_dask() * 2)

    assert ramp.boxes == []
    assert doubled[2:4, 1].tolist() == [4, 6]
    assert doubled.shares_storage(ramp)


def test_a_dask_array_travels():
    source = as_source(dask.array.arange(10, chunks=4))

    assert source.chunks == (4,)
    assert from_spec(pickle.loads(pickle.dumps(source.to_spec())))[3:6].tolist() == [3, 4, 5]


def test_a_dask_array_of_unknown_shape_is_refused():
    values = dask.array.arange(10)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        as_source(values[values > 3])


def test_a_new_type_can_be_registered(monkeypatch):
    monkeypatch.setattr(opening, "_converters", list(opening._converters))
    with pytest.raises(TypeError, match=r"range.*register_source"):
        as_source(range(3))

    register_source(lambda obj: isinstance(obj, range), lambda obj: Ramp((len(obj), 1)))

    assert as_source(range(3))[:, 0].tolist() == [0, 1, 2]


def test_importing_loads_no_heavy_library():
    code = "import sys, bioimageflow_nb.sources; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"pandas", "scipy", "zarr", "tensorstore", "h5py", "dask", "imageio", "tifffile"} & set(loaded)
