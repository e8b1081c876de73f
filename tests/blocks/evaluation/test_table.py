from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bioimageflow_nb.blocks import evaluation
from bioimageflow_nb.blocks.evaluation import contingency_table

IDS = {
    "?": [False, True],
    "u1": [0, 1, 2, 255],
    ">i2": [-32768, -1, 0, 32767],
    "f4": [0, 3, 70_000],
    "i8": [-(2**63), 0, 2**63 - 2, 2**63 - 1],
    "u8": [0, 2**63 - 1, 2**63, 2**63 + 1],
}
METRICS = [
    evaluation.variation_of_information,
    evaluation.object_vi,
    evaluation.rand_index,
    evaluation.cremi_score,
    evaluation.matching,
    evaluation.mean_segmentation_accuracy,
    evaluation.dice_score,
    evaluation.symmetric_best_dice_score,
]


def entries(table):
    return [(tuple(pair), count) for pair, count in zip(table.pairs.tolist(), table.counts.tolist(), strict=True)]


@settings(max_examples=150)
@given(
    sides=st.lists(st.tuples(st.integers(1, 9), st.integers(2, 6)), min_size=1, max_size=3),
    dtypes=st.tuples(st.sampled_from(list(IDS)), st.sampled_from(list(IDS))),
    seed=st.integers(0, 99),
    masked=st.booleans(),
    workers=st.integers(1, 3),
)
def test_table_equals_a_count_of_pairs(sides, dtypes, seed, masked, workers):
    shape, block_shape = zip(*sides, strict=True)
    rng = np.random.default_rng(seed)
    a, b = (rng.choice(np.array(IDS[dtype], dtype), shape) for dtype in dtypes)
    inside = rng.random(shape) < (0.5 if masked else 1)
    inside.flat[0] = True
    in_a, in_b = a[inside].tolist(), b[inside].tolist()

    for blocks in (None, block_shape):
        table = contingency_table(a, b, mask=inside if masked else None, block_shape=blocks, num_workers=workers)

        assert entries(table) == sorted(Counter(zip(in_a, in_b, strict=True)).items())
        assert entries(table.transpose()) == sorted(Counter(zip(in_b, in_a, strict=True)).items())
        assert table.as_dicts() == (Counter(in_a), Counter(in_b))
        assert table.n_points == len(in_a)


@pytest.mark.parametrize("bits", range(58, 65))
@pytest.mark.parametrize("bits_of_a", [0, 20, 57])
def test_ids_that_just_fit_one_number_with_their_count_and_those_that_just_do_not(bits, bits_of_a):
    first, second = 2**bits_of_a - 1, 2 ** (bits - bits_of_a) - 1
    a, b = (np.repeat(np.array(ids, np.uint64), [7, 1, 7]) for ids in ([first, 0, first], [second, 1, second]))

    assert entries(contingency_table(a, b)) == [((0, 1), 1), ((first, second), 14)]


def test_a_voxel_is_dropped_if_either_label_is_ignored():
    table = contingency_table(np.array([1, 1, 2, 2, 3]), np.array([7, 8, 7, 8, 8])).drop_ignore([1, 99], 7)
    assert entries(table) == [((2, 8), 1), ((3, 8), 1)]
    assert table.as_dicts() == ({2: 1, 3: 1}, {8: 2})


def test_ignoring_a_huge_id_spares_its_neighbour():
    labels = np.array([2**63, 2**63 + 1], np.uint64)
    assert contingency_table(labels, labels).drop_ignore({-1, 2**63}).labels_a.tolist() == [2**63 + 1]


@pytest.mark.parametrize("ignored", ["0", [0.5], 0.5])
def test_only_integers_can_be_ignored(ignored):
    with pytest.raises(TypeError, match="must be integers"):
        contingency_table(np.arange(3), np.arange(3)).drop_ignore(ignored)


def test_ignoring_every_voxel_is_an_error():
    with pytest.raises(ValueError, match="no voxel to compare"):
        evaluation.rand_index(np.arange(4), np.zeros(4, int), ignore_gt=[0])


def test_a_table_may_cover_some_blocks():
    assert contingency_table(np.arange(6), np.arange(6), block_shape=(2,), block_ids=[1]).labels_a.tolist() == [2, 3]


def test_a_probability_map_is_no_label_image():
    with pytest.raises(ValueError, match="whole numbers"):
        contingency_table(np.array([0.25, 0.75]), np.arange(2))


@pytest.mark.parametrize("metric", METRICS)
def test_metrics_refuse_what_they_cannot_score(metric):
    labels = np.eye(4, dtype=int)
    with pytest.raises(ValueError, match="no voxel to compare"):
        metric(labels, labels, mask=np.zeros((4, 4)))
    with pytest.raises(ValueError, match=r"same shape; got \(4, 4\) and \(2, 8\)"):
        metric(labels, labels.reshape(2, 8))
    with pytest.raises(ValueError, match="cannot take block_ids"):
        metric(labels, labels, block_shape=(2, 2), block_ids=[0])
