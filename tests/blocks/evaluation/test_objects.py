import tracemalloc

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from skimage import filters, measure

from bioimageflow_nb.blocks.evaluation import matching, mean_segmentation_accuracy

WHOLE, HALVES = np.array([1, 1, 1, 1]), np.array([1, 1, 2, 2])


@given(
    seed=st.integers(0, 999),
    percent=st.sampled_from([5, 20, 25, 40, 50, 60, 100]),
    criterion=st.sampled_from(["iou", "iot", "iop"]),
    ignored=st.sampled_from([(), (0,), (0, 2)]),
)
def test_matching_equals_a_dense_assignment(seed, percent, criterion, ignored):
    segmentation, truth = np.random.default_rng(seed).integers(0, 7, (2, 3, 5))
    predicted, true = ([labels == id_ for id_ in set(labels.flat) - set(ignored)] for labels in (segmentation, truth))
    close = np.array(
        [
            [100 * (p & t).sum() >= percent * {"iou": p | t, "iot": t, "iop": p}[criterion].sum() for t in true]
            for p in predicted
        ]
    )
    found = close[linear_sum_assignment(close, maximize=True)].sum()

    scores = matching(
        segmentation, truth, threshold=percent / 100, criterion=criterion, ignore_label=ignored, block_shape=(2, 2)
    )

    assert scores == {
        "precision": found / len(predicted),
        "recall": found / len(true),
        "segmentation_accuracy": found / (len(predicted) + len(true) - found),
        "f1": 2 * found / (len(predicted) + len(true)),
        "true_positives": found,
        "false_positives": len(predicted) - found,
        "false_negatives": len(true) - found,
    }


def test_two_halves_match_their_whole_once():
    scores = matching(HALVES, WHOLE)
    assert (scores["true_positives"], scores["false_positives"], scores["false_negatives"]) == (1, 1, 0)


def test_iot_divides_by_the_true_object_and_iop_by_the_predicted():
    assert matching(HALVES, WHOLE, threshold=0.9, criterion="iot")["true_positives"] == 0
    assert matching(HALVES, WHOLE, threshold=0.9, criterion="iop")["true_positives"] == 1


@pytest.mark.parametrize("thresholds", [None, np.arange(0.5, 1.0, 0.05)])
@pytest.mark.parametrize("shared", range(10, 20))
def test_an_iou_exactly_at_a_threshold_counts(thresholds, shared):
    mean, accuracies = mean_segmentation_accuracy(
        np.arange(20) < shared, np.ones(20), thresholds=thresholds, return_accuracies=True
    )
    assert accuracies.tolist() == [1] * (shared - 9) + [0] * (19 - shared)
    assert mean == pytest.approx((shared - 9) / 10)


def test_empty_against_empty_scores_zero():
    assert set(matching(0 * WHOLE, 0 * WHOLE).values()) == {0}
    assert mean_segmentation_accuracy(0 * WHOLE, 0 * WHOLE) == 0
    assert matching(0 * WHOLE, 0 * WHOLE, ignore_label=None)["f1"] == 1


def test_bad_settings_are_refused():
    for threshold in (0, 50, np.nan):
        with pytest.raises(ValueError, match="above 0 and up to 1"):
            matching(WHOLE, WHOLE, threshold=threshold)
    with pytest.raises(ValueError, match="above 0 and up to 1"):
        mean_segmentation_accuracy(WHOLE, WHOLE, thresholds=[])
    with pytest.raises(ValueError, match="'iou', 'iot' or 'iop'; got 'dice'"):
        matching(WHOLE, WHOLE, criterion="dice")


def test_a_chain_of_twenty_thousand_objects_needs_no_dense_matrix():
    truth = np.arange(1, 20_001).repeat(4)
    segmentation = np.roll(truth, 2)
    tracemalloc.start()
    try:
        scores = matching(segmentation, truth, threshold=0.3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert scores["true_positives"] == 20_000
    assert peak < 50e6


def test_accuracy_on_real_nuclei(shared_data, expected):
    folder = shared_data / "dsb2018_nuclei"
    for stem, wanted in expected["dsb2018_nuclei"]["values"].items():
        smooth = filters.gaussian(iio.imread(folder / "images" / f"{stem}.png")[..., 0].astype(float), 2, mode="mirror")
        segmentation = measure.label(smooth > wanted["otsu_threshold"])
        truth = tifffile.imread(folder / "truth" / f"{stem}.tif")

        assert matching(segmentation, truth)["true_positives"] == wanted["true_positives"][0]
        assert mean_segmentation_accuracy(segmentation, truth) == pytest.approx(wanted["mean_segmentation_accuracy"])
