"""A random forest and its file, for pixels and for objects.

The file is a NumPy `.npz` of plain numbers with a JSON header. Unlike a pickle it runs no code when it is opened, and
it does not depend on the version of scikit-learn that grew the trees.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bioimageflow_nb.kernels.regions import Array

VERSION = 1
_MOST_BYTES = 2**30
_LEAF = -1
_NODE = np.dtype(
    [("left_child", "<i4"), ("right_child", "<i4"), ("feature", "<i4"), ("threshold", "<f8"), ("nan_goes_left", "u1")]
)


def need_scikit_learn() -> None:
    try:
        import sklearn.ensemble  # noqa: F401
    except ImportError:
        raise ImportError("Classifiers need scikit-learn: pip install 'bioimageflow-nb[classifiers]'.") from None


class Forest:
    """Decision trees that vote. Several threads may use one at once.

    Attributes:
        classes: The whole numbers or texts that it was taught, in ascending order.
        feature_count: How many features a sample has.

    >>> forest = Forest.grow(np.arange(20.0)[:, None], ["small"] * 10 + ["large"] * 10)
    >>> forest.classes, forest.probabilities(np.array([[19.0]])).tolist()
    (('large', 'small'), [[1.0, 0.0]])
    """

    def __init__(self, classes: Sequence[Any], feature_count: int, nodes: Array, votes: Array, sizes: Array) -> None:
        """`nodes` holds one tree after another, `sizes` their lengths, and `votes` each node's share of each class."""
        self.classes, self.feature_count = tuple(classes), int(feature_count)
        self._arrays = {"nodes": nodes.astype(_NODE), "votes": votes.astype(np.float32), "sizes": sizes}
        if votes.shape != (len(nodes), len(classes)) or sizes.sum() != len(nodes) or sizes.min() < 1:
            raise ValueError("The trees do not fit their votes.")
        parts = (np.split(self._arrays[name], np.cumsum(sizes)[:-1]) for name in ("nodes", "votes"))
        stump = _stump(self.feature_count)
        self._trees = [(_as_tree(own, stump), shares) for own, shares in zip(*parts, strict=True)]

    @classmethod
    def grow(cls, features: Array, classes: Any, *, trees: int = 100, seed: int = 0, **options: Any) -> Self:
        """Learn from a row of `features`, which may hold NaN, for each of `classes`.

        `options` are those of scikit-learn's `RandomForestClassifier`.
        """
        need_scikit_learn()
        from sklearn.ensemble import RandomForestClassifier

        fitted = RandomForestClassifier(trees, random_state=seed, **options).fit(_as_samples(features), classes)
        grown = [each.tree_ for each in fitted.estimators_]
        columns = ("children_left", "children_right", "feature", "threshold", "missing_go_to_left")
        nodes = np.rec.fromarrays([np.concatenate([getattr(tree, name) for tree in grown]) for name in columns], _NODE)
        votes = np.concatenate([tree.value[:, 0] for tree in grown])
        sizes = np.array([tree.node_count for tree in grown])
        return cls(fitted.classes_.tolist(), fitted.n_features_in_, np.asarray(nodes), votes, sizes)

    def probabilities(self, features: Array) -> Array:
        """A row for each row of `features`, with a float32 column for each of `classes`."""
        samples = _as_samples(features)
        if samples.ndim != 2 or samples.shape[1] != self.feature_count:
            raise ValueError(f"The forest takes rows of {self.feature_count} features; got the shape {samples.shape}.")
        total = np.zeros((len(samples), len(self.classes)), np.float32)
        for tree, votes in self._trees:
            total += votes.take(tree.apply(samples), axis=0)
        return total / len(self._trees)

    def save(self, path: str | os.PathLike[str], kind: str, about: dict[str, Any]) -> None:
        """`kind` says what it classifies, such as "pixels", and `about` is whatever else is needed, as JSON values."""
        header = {"version": VERSION, "kind": kind, "classes": self.classes, "features": self.feature_count}
        text = np.frombuffer(json.dumps(header | {"about": about}).encode(), np.uint8)
        with open(path, "wb") as file:
            np.savez_compressed(file, allow_pickle=False, header=text, **self._arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], kind: str) -> tuple[Self, dict[str, Any]]:
        """The forest and its `about`. A file of another kind is refused."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > _MOST_BYTES:
                    raise ValueError(f"It holds over {_MOST_BYTES} bytes.")
                header = json.loads(stored["header"].tobytes())
                if header["version"] != VERSION:
                    problem = f"has the format {header['version']}, and this release reads {VERSION}. Upgrade it"
                elif header["kind"] != kind:
                    problem = f"classifies {header['kind']}, and this step needs a model that was trained on {kind}"
                else:
                    arrays = (stored[name] for name in ("nodes", "votes", "sizes"))
                    return cls(header["classes"], header["features"], *arrays), header["about"]
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is no classifier of bioimageflow-nb, or is damaged. Train it again.") from error
        raise ValueError(f"{path} {problem}.")


def _as_samples(features: Array) -> Array:
    """scikit-learn takes NaN for a missing value, and refuses infinity."""
    with np.errstate(over="ignore"):
        samples = np.asarray(features, np.float32)
    return np.where(infinite, np.float32("nan"), samples) if (infinite := np.isinf(samples)).any() else samples


def _stump(feature_count: int) -> Any:
    """A fork with two leaves. scikit-learn changes how it lays out a tree, so ours are made after this pattern."""
    need_scikit_learn()
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(random_state=0).fit(np.outer([0, 1], np.ones(feature_count)), [0, 1]).tree_


def _as_tree(nodes: Array, stump: Any) -> Any:
    """A tree of scikit-learn's, which finds a sample's leaf many times faster than NumPy could."""
    # That code checks no index, so a damaged file would crash the kernel or never end.
    forks = np.flatnonzero(nodes["left_child"] != _LEAF)
    children, features = np.stack([nodes["left_child"][forks], nodes["right_child"][forks]]), nodes["feature"][forks]
    if ((children <= forks) | (children >= len(nodes)) | (features < 0) | (features >= stump.n_features)).any():
        raise ValueError("A node points outside its tree.")
    make, arguments, state = stump.__reduce__()
    own, values = (state[name][np.where(nodes["left_child"] == _LEAF, 1, 0)] for name in ("nodes", "values"))
    for name in ("left_child", "right_child", "feature", "threshold"):
        own[name] = nodes[name]
    own["missing_go_to_left"] = nodes["nan_goes_left"]
    tree = make(*arguments)
    tree.__setstate__(state | {"node_count": len(own), "nodes": own, "values": values})
    return tree
