import json
import pickle
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from bioimageflow_nb.tools.classification.forest import Forest
from bioimageflow_nb.tools.classification.pixels import PixelClassifier

NODE = [
    ("left_child", "<i4"),
    ("right_child", "<i4"),
    ("feature", "<i4"),
    ("threshold", "<f8"),
    ("nan_goes_left", "u1"),
]


def write_version_1(path, root=(1, 2, 1, 5.0, 1), **header):
    """By hand, so that a change to the format cannot pass unseen: is the second feature above 5?"""
    header = {"version": 1, "kind": "objects", "classes": ["low", "high"], "features": 2, "about": {"a": 1}} | header
    leaf = (-1, -1, -2, -2.0, 0)
    np.savez(
        path,
        header=np.frombuffer(json.dumps(header).encode(), "uint8"),
        nodes=np.array([root, leaf, leaf], NODE),
        votes=np.array([[0.5, 0.5], [1, 0], [0.25, 0.75]], "float32"),
        sizes=np.array([3]),
    )
    return path


def test_a_stored_forest_votes_as_scikit_learns_does(tmp_path):
    rng = np.random.default_rng(0)
    rows, others = rng.normal(size=(2, 300, 5)).astype("float32")
    classes = (rows[:, 0] > 0) + 3 * (rows[:, 1] + rng.normal(size=300) > 0)
    rows[::7, 1] = others[::5, 1] = others[::9, 0] = np.nan
    options = {"min_samples_leaf": 3, "class_weight": "balanced"}

    Forest.grow(rows, classes, trees=10, seed=4, **options).save(tmp_path / "model.npz", "objects", {"names": ["é"]})
    forest, about = Forest.load(tmp_path / "model.npz", "objects")

    expected = RandomForestClassifier(10, random_state=4, **options).fit(rows, classes).predict_proba(others)
    assert (forest.classes, about) == ((0, 1, 3, 4), {"names": ["é"]})
    np.testing.assert_allclose(forest.probabilities(others), expected, atol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(forest)).probabilities(others), expected, atol=1e-6)


def test_version_1_opens(tmp_path):
    forest, about = Forest.load(write_version_1(tmp_path / "model.npz"), "objects")

    assert (forest.classes, about) == (("low", "high"), {"a": 1})
    assert forest.probabilities([[9, 5], [0, 6], [0, np.nan]]).tolist() == [[1, 0], [0.25, 0.75], [1, 0]]
    with pytest.raises(ValueError, match="rows of 2 features"):
        forest.probabilities([[1]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format 2, and this release reads 1"),
        ({"kind": "pixels"}, "classifies pixels"),
        ({"classes": [1, 2, 3]}, "damaged"),
        ({"root": (0, 2, 1, 5.0, 1)}, "damaged"),
        ({"root": (1, 3, 1, 5.0, 1)}, "damaged"),
        ({"root": (1, 2, 2, 5.0, 1)}, "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        Forest.load(write_version_1(tmp_path / "model.npz", **change), "objects")


def test_a_pickle_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "inside.npz", header=np.array([Trap()]))

    for name in ("plain.pkl", "inside.npz"):
        with pytest.raises(ValueError, match="is no classifier"):
            Forest.load(tmp_path / name, "objects")
    assert not (tmp_path / "ran").exists()


def test_without_scikit_learn_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)

    with pytest.raises(ImportError, match=r"pip install 'bioimageflow-nb\[classifiers\]'"):
        Forest.grow(np.eye(2), [0, 1])


def test_version_1_of_a_pixel_classifier_opens(tmp_path):
    training = {"axes": "YX", "channel": None, "channels": [""], "pixel_size": None, "scales": [1], "normalize": False}
    about = {"names": ["flat", "steep"], "training": training}
    path = write_version_1(tmp_path / "model.npz", kind="pixels", classes=[1, 2], features=6, about=about)
    ramp = np.tile(np.arange(20), (9, 1))

    found = [PixelClassifier.load(path).probabilities(slope * ramp)[1, 4, 10] for slope in (4.9, 5.1)]

    assert found == [0, 0.75]
