import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb.blocks import RunnerError
from bioimageflow_nb.blocks.segmentation import relabel, relabel_consecutive, size_filter
from bioimageflow_nb.sources import open_source

both_paths = pytest.mark.parametrize("block_shape", [None, (2,)])


def ranks(labels, start=1):
    objects = sorted(set(labels.flat) - {0})
    return np.reshape([objects.index(old) + start if old else 0 for old in labels.flat], labels.shape)


@st.composite
def labels_and_options(draw):
    shape = draw(st.lists(st.integers(1, 8), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    labels = rng.choice(rng.integers(0, 100, 6) * rng.integers(0, 2, 6), shape)
    options = {
        "block_shape": draw(st.none() | st.tuples(*(st.integers(2, 6) for _ in shape))),
        "mask": rng.random(shape) < 0.7 if draw(st.booleans()) else None,
        "num_workers": draw(st.integers(1, 2)),
    }
    inside = labels if options["mask"] is None else labels * options["mask"]
    return labels.astype(draw(st.sampled_from(["u1", ">u2", "i4", "u8", "f4"]))), inside, options


@given(labels_and_options())
def test_relabel_equals_indexing(case):
    labels, inside, options = case
    table = np.arange(100) * 7 % 11
    np.testing.assert_array_equal(relabel(labels, table, **options), table[inside])
    np.testing.assert_array_equal(relabel(labels, {old: table[old] for old in inside.flat}, **options), table[inside])


@given(labels_and_options(), st.sampled_from([1, 5, 70_000]))
def test_relabel_consecutive_equals_ranking(case, start):
    labels, inside, options = case
    expected = ranks(inside, start)

    result, largest, mapping = relabel_consecutive(labels, start_label=start, **options)

    np.testing.assert_array_equal(result, expected)
    assert largest == expected.max()
    assert {0: 0} | mapping == {0: 0} | dict(zip(inside.flat, expected.flat, strict=True))


@given(labels_and_options(), st.integers(0, 10), st.integers(10, 60))
def test_size_filter_equals_counting(case, smallest, largest):
    labels, inside, options = case
    sizes = np.bincount(inside.ravel())[inside]
    kept = inside * ((smallest <= sizes) & (sizes <= largest))
    np.testing.assert_array_equal(size_filter(labels, None, smallest, largest, relabel=False, **options), kept)
    np.testing.assert_array_equal(size_filter(labels, None, smallest, largest, **options), ranks(kept))


@both_paths
@pytest.mark.parametrize(("dtype", "big"), [("uint64", 2**63), ("uint64", 2**64 - 2), ("int64", 2**63 - 2)])
def test_huge_neighbouring_ids_stay_apart(block_shape, dtype, big):
    labels = np.array([0, big + 1, big, big, 3], dtype)
    swap = {big: big + 1, big + 1: big, 3: 3, -5: 1, 2**70: 1}
    assert relabel(labels, swap, block_shape=block_shape).tolist() == [0, big, big + 1, big + 1, 3]
    assert relabel_consecutive(labels, block_shape=block_shape)[2] == {0: 0, 3: 1, big: 2, big + 1: 3}
    assert size_filter(labels, min_size=2, relabel=False, block_shape=block_shape).tolist() == [0, 0, big, big, 0]


def test_an_image_without_background_loses_no_object():
    assert relabel_consecutive(np.array([4, 9]))[0].tolist() == [1, 2]


def test_zero_can_be_an_ordinary_id():
    assert relabel_consecutive(np.array([0, 9, -1]), keep_zeros=False)[0].tolist() == [1, 2, 0]
    assert relabel(np.array([0, 9]), {0: 4, 9: 0}).tolist() == [4, 0]


def test_a_new_output_is_widened_and_a_given_one_refused():
    labels = np.array([0, 1], np.uint8)
    assert relabel(labels, {1: 2}).dtype == np.uint8
    assert relabel(labels, {1: 300}).tolist() == [0, 300]
    assert relabel(labels, {1: -1}).tolist() == [0, -1]
    with pytest.raises(ValueError, match="uint8 cannot hold the id 300"):
        relabel(labels, {1: 300}, np.zeros(2, np.uint8))
    with pytest.raises(ValueError, match="float32 cannot hold the id 16777217"):
        relabel(labels, {1: 2**24 + 1}, np.zeros(2, np.float32))


@both_paths
@pytest.mark.parametrize(("labeling", "lacking"), [({1: 1}, 3), ([0, 1, 2], 3), ([0, 1, 2, 3], -1)])
def test_an_id_without_a_new_one_is_named(block_shape, labeling, lacking):
    with pytest.raises((ValueError, RunnerError), match=f"no new id for {lacking}"):
        relabel(np.array([0, 1, lacking]), labeling, block_shape=block_shape)


def test_relabel_can_repeat_chosen_blocks():
    labels, output = np.array([1, 1, 2, 2]), np.full(4, 9)
    for _ in range(2):
        relabel(labels, {1: 2, 2: 1}, output, block_shape=(2,), block_ids=[1])
        assert output.tolist() == [9, 9, 1, 1]


def test_ovule_ids_with_gaps(shared_data, tmp_path):
    labels = open_source(next((shared_data / "plantseg_ovule").glob("*.h5")), "label")
    result, largest, _ = relabel_consecutive(labels, tmp_path / "labels.zarr")
    expected = np.searchsorted(np.union1d(labels, [0]), labels)
    np.testing.assert_array_equal(result, expected)
    assert largest == expected.max()


def test_refusals():
    labels = np.array([0, 1, 1, 2])
    with pytest.raises(ValueError, match="also an input"):
        relabel(labels, [0, 2, 1], labels)
    with pytest.raises(TypeError, match="to_dict"):
        relabel(labels, pd.Series([7, 8, 9], index=[1, 2, 3]))
    with pytest.raises(TypeError, match="must be integers"):
        relabel(labels, {1: 0.5})
    with pytest.raises(ValueError, match=r"whole numbers, but holds 0\.5"):
        relabel_consecutive(labels / 2)
    with pytest.raises(ValueError, match="cannot take block_ids"):
        size_filter(labels, min_size=2, block_shape=(2,), block_ids=[0])
    with pytest.raises(ValueError, match="needs a min_size"):
        size_filter(labels)
    with pytest.raises(ValueError, match="is above max_size"):
        size_filter(labels, min_size=5, max_size=2)
    with pytest.raises(TypeError, match=r"Pass label\(mask\)"):
        size_filter(labels > 0, min_size=2)
