import numpy as np
import pandas as pd
import pytest
from skimage.measure import points_in_poly

from bioimageflow_nb.tools import FilterRows


@pytest.mark.parametrize("log", [None, "x", "xy"])
@pytest.mark.parametrize("seed", range(4))
def test_a_polygon_keeps_what_scikit_image_finds_in_it(seed, log):
    rng = np.random.default_rng(seed)
    points, corners = rng.uniform(0.1, 9, (2000, 2)), rng.uniform(0.1, 9, (3 + 9 * seed, 2))  # Its edges cross.
    table = pd.DataFrame(points, columns=["a", "b"])

    kept = FilterRows().passing(table, column_name="a", y_column="b", polygon=corners.tolist(), log=log)

    scaled = (np.where([axis in (log or "") for axis in "xy"], np.log(each), each) for each in (points, corners))
    np.testing.assert_array_equal(kept, points_in_poly(*scaled))


def test_a_row_with_no_place_on_the_plot_is_outside():
    table = pd.DataFrame({"a": [2, np.nan, np.inf, 0, -2], "b": [2] * 5})

    kept = FilterRows().passing(table, column_name="a", y_column="b", polygon=[[1e-9, 1], [9, 1], [1, 9]], log="x")

    assert kept.tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"polygon": [[0, 0], [1, 0], [0, 1]]}, "a second column"),
        ({"y_column": "a", "polygon": [[0, 0], [1, 0]]}, "three corners"),
        ({"y_column": "a", "polygon": [[0, 0], [1, 0], [0, 1]], "log": "y"}, "above 0"),
    ],
)
def test_a_faulty_polygon_is_explained(inputs, message):
    with pytest.raises(ValueError, match=message):
        FilterRows().passing(pd.DataFrame({"a": [1]}), column_name="a", **inputs)
