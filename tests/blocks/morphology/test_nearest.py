import numpy as np
import pytest

from bioimageflow_nb.blocks import morphology
from bioimageflow_nb.sources import as_source


@pytest.mark.parametrize(("shape", "sampling"), [((30, 41), (1, 1)), ((9, 20, 21), (2.5, 1, 0.5))])
@pytest.mark.parametrize("side", [None, 4, 7])
def test_each_point_gets_the_nearest_object_and_the_lowest_of_equals(shape, sampling, side):
    rng = np.random.default_rng(0)
    labels = np.zeros(shape, "uint16")
    for number in rng.permutation(7) + 1:
        labels[tuple(slice(start, start + 5) for start in rng.integers(0, shape))] = number
    points = rng.integers(0, shape, (300, len(shape)))
    apart = np.linalg.norm((points[:, np.newaxis] - np.argwhere(labels)) * sampling, axis=2)

    ids, distances = morphology.map_points_to_objects(
        labels, points - 0.3, sampling=sampling, block_shape=side and (side,) * len(shape)
    )

    np.testing.assert_allclose(distances, apart.min(axis=1))
    assert ids.tolist() == [labels[labels > 0][row == row.min()].min() for row in apart]


def test_no_objects_no_points_and_a_point_outside():
    empty = np.zeros((4, 4), int)

    assert np.ravel(morphology.map_points_to_objects(empty + 1, [[1, 1]], mask=empty)).tolist() == [0, np.inf]
    assert np.size(morphology.map_points_to_objects(empty, [])) == 0
    with pytest.raises(ValueError, match=r"\[1.0, 4.0\] lies outside"):
        morphology.map_points_to_objects(empty, [[1, 4]])


def test_a_flat_image_with_further_axes_of_size_one_is_searched_in_its_plane():
    labels = as_source(np.array([[5, 0, 0], [0, 0, 0], [0, 0, 8]]).reshape(1, 1, 3, 3))
    labels.axes = "TZYX"

    ids, distances = morphology.map_points_to_objects(labels, [[0, 0, 0, 2], [0, 0, 2, 0]], sampling=(3, 1))

    assert (ids.tolist(), distances.tolist()) == ([5, 8], [2, 2])
