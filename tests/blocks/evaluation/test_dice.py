import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import distance

from bioimageflow_nb.blocks.evaluation import contingency_table, dice_score, dice_scores, symmetric_best_dice_score


def dice(first, second):
    return 1 - distance.dice(first.ravel(), second.ravel())


@settings(max_examples=30)
@given(seed=st.integers(0, 999), block_shape=st.sampled_from([None, (2, 3)]))
def test_dice_scores_equal_scipy(seed, block_shape):
    rng = np.random.default_rng(seed)
    segmentation, truth = rng.integers(0, 5, (2, 5, 8))
    mask = rng.random(truth.shape) < 0.8
    predicted, true = segmentation[mask], truth[mask]
    by_object = np.array([[dice(predicted == p, true == t) for t in set(true) - {0}] for p in set(predicted) - {0}])
    options = {"mask": mask, "block_shape": block_shape}

    assert dice_score(segmentation, truth, threshold_seg=2, **options) == pytest.approx(dice(predicted > 2, true > 0))
    assert dice_scores(contingency_table(segmentation, truth, **options)) == pytest.approx(
        dice(predicted > 0, true > 0)
    )
    assert symmetric_best_dice_score(segmentation, truth, **options) == pytest.approx(
        min(by_object.max(axis=0).mean(), by_object.max(axis=1).mean())
    )


def test_without_a_threshold_values_are_weights():
    assert dice_score(np.array([0.5, 0.25, 0.25]), np.array([9, 9, 0]), threshold_seg=None) == 2 * 0.75 / 3
    values = np.array([200], np.uint8)
    assert dice_score(values, values, threshold_seg=None, threshold_gt=None) == 2 * 200 * 200 / 400


@pytest.mark.parametrize("metric", [dice_score, symmetric_best_dice_score])
def test_identical_masks_score_one_and_empty_ones_zero(metric):
    mask, empty = np.eye(3, dtype=bool), np.zeros((3, 3), bool)
    assert (metric(mask, mask), metric(mask, empty), metric(empty, empty)) == (1, 0, 0)
