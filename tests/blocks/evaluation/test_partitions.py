import dataclasses
import math

import numpy as np
import pytest
import skimage.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bioimageflow_nb.blocks import evaluation

WHOLE, HALVES = np.array([1, 1, 1, 1]), np.array([1, 1, 2, 2])
small_labels = arrays(np.uint8, (4, 5), elements=st.integers(0, 4))


@settings(max_examples=40)
@given(small_labels, small_labels)
def test_vi_equals_scikit_image_and_the_mean_over_objects(segmentation, truth):
    wanted = skimage.metrics.variation_of_information(truth, segmentation)

    assert evaluation.variation_of_information(segmentation, truth, block_shape=(3, 2)) == pytest.approx(wanted)
    objects = evaluation.object_vi(segmentation, truth).set_index("label")
    assert objects.loc[truth.ravel()].mean().tolist() == pytest.approx(wanted)


@settings(max_examples=40)
@given(small_labels, small_labels)
def test_rand_equals_a_count_of_voxel_pairs(segmentation, truth):
    joined, truly_joined = (np.equal.outer(labels.ravel(), labels.ravel()) for labels in (segmentation, truth))
    precision, recall = truly_joined[joined].mean(), joined[truly_joined].mean()

    error, index = evaluation.rand_index(segmentation, truth, block_shape=(3, 2))

    assert error == pytest.approx(1 - 2 * precision * recall / (precision + recall))
    assert index == pytest.approx((joined == truly_joined).mean())


def test_a_split_comes_first_and_a_merge_second():
    assert evaluation.variation_of_information(HALVES, WHOLE) == (1, 0)
    assert evaluation.variation_of_information(WHOLE, HALVES, use_log2=False) == pytest.approx((0, math.log(2)))
    assert evaluation.object_vi(HALVES, WHOLE).to_dict("records") == [{"label": 1, "vi_split": 1, "vi_merge": 0}]
    assert evaluation.cremi_score(HALVES, WHOLE) == pytest.approx((1, 0, 1 / 3, math.sqrt(1 / 3)))


def test_background_is_an_object_unless_ignored():
    truth = np.array([0, 0, 1, 1])
    assert evaluation.rand_index(WHOLE, truth)[0] == pytest.approx(1 / 3)
    assert evaluation.rand_index(WHOLE, truth, ignore_gt=[0]) == (0, 1)
    assert evaluation.cremi_score(truth, WHOLE, ignore_seg=[0]) == (0, 0, 0, 0)
    assert evaluation.object_vi(WHOLE, truth, ignore_gt=0)["label"].tolist() == [1]


def test_empty_against_empty_has_no_error():
    assert evaluation.cremi_score(0 * WHOLE, 0 * WHOLE) == (0, 0, 0, 0)


def test_rand_sums_are_exact_for_enormous_objects():
    size = 10**17
    table = dataclasses.replace(evaluation.contingency_table(HALVES, WHOLE), counts=np.array([size, 1]))
    assert evaluation.rand_scores(table)[0] == 2 * size / (size**2 + 1 + (size + 1) ** 2)


@pytest.mark.parametrize("name", ["test-ws.lzf.h5", "test-seg1.lzf.h5"])
@pytest.mark.parametrize(("case", "ignored"), [("all_voxels", None), ("truth_0_dropped", [0])])
def test_electron_microscopy_scores(shared_data, expected, name, case, ignored):
    wanted = expected["gala_em"]["values"][name][case]
    folder = shared_data / "gala_em"

    table = evaluation.contingency_table(folder / name, folder / "test-gt.lzf.h5", block_shape=(21, 50, 150))
    table = table.drop_ignore(ignore_b=ignored)

    assert evaluation.vi_scores(table) == pytest.approx((wanted["vi_split"], wanted["vi_merge"]))
    assert evaluation.rand_scores(table) == pytest.approx((wanted["adapted_rand_error_elf"], wanted["rand_index_elf"]))
