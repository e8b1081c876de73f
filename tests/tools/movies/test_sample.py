from collections import Counter

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from bioimageflow_nb import samples


def test_cells_divide_in_two_and_never_touch():
    sample = samples.movie()

    assert set(Counter(mother for mother in sample.parents.values() if mother).values()) == {2}
    assert len(np.unique(sample.truth[-1])) > 30
    for frame in sample.truth:
        assert ndimage.label(frame)[1] == len(np.unique(frame)) - 1


def test_the_files_hold_the_movie_and_its_truth(tmp_path):
    images, sample = samples.write_movie(tmp_path, 3), samples.movie(3)

    assert np.array_equal(tifffile.imread(images / "dish_t2.tif"), sample.image[2])
    assert np.array_equal(tifffile.imread(tmp_path / "truth/dish_t2.tif"), sample.truth[2])
    assert dict(pd.read_csv(tmp_path / "parents.csv").to_numpy()) == sample.parents
    assert pd.read_csv(tmp_path / "shifts.csv", index_col="time").to_numpy() == pytest.approx(sample.shifts, abs=1e-3)


def test_a_longer_movie_begins_with_a_shorter_one():
    assert np.array_equal(samples.movie(5).image[:2], samples.movie(2).image)


def test_too_many_cells_are_refused():
    with pytest.raises(ValueError, match="500 cells do not fit"):
        samples.movie(count=500)
