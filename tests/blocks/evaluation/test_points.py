import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bioimageflow_nb.blocks import evaluation


@pytest.mark.parametrize("threshold", [0, 2, 5])
def test_as_many_points_match_as_in_the_best_assignment(threshold):
    rng = np.random.default_rng(0)
    found, true = rng.integers(0, 20, (60, 2)), rng.integers(0, 20, (45, 2))
    close = cdist(found * (2, 1), true * (2, 1)) <= threshold
    matched = close[linear_sum_assignment(close, maximize=True)].sum()

    scores = evaluation.coordinate_matching(found, true, distance_threshold=threshold, resolution=(2, 1))

    assert (scores["precision"], scores["recall"], scores["f1"]) == (matched / 60, matched / 45, 2 * matched / 105)


def test_no_points_score_nothing():
    scores = evaluation.coordinate_matching([], [[1, 2]], distance_threshold=1)

    assert (scores["f1"], scores["false_negatives"]) == (0, 1)


@pytest.mark.parametrize(("ignore_label", "counts"), [(0, [1, 1, 1]), ([0, 9], [1, 0, 1]), (None, [2, 1, 1])])
def test_objects_match_by_their_centroids(ignore_label, counts):
    found, true = np.zeros((2, 20, 20), "uint8")
    found[2:5, 2:5], found[15, 2], true[4, 3], true[2, 15] = 4, 9, 1, 2

    scores = evaluation.centroid_matching(
        found, true, distance_threshold=1, ignore_label=ignore_label, block_shape=(4, 7)
    )

    assert [scores[name] for name in ("true_positives", "false_positives", "false_negatives")] == counts
