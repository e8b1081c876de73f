import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb.blocks.grouping import group, run_bounds


@st.composite
def clustered_ids(draw):
    """A few ids anywhere in their type's range, and others close to one of them."""
    limits = np.iinfo(draw(st.sampled_from(["int64", "uint64", "int8", "uint32"])))
    anywhere = draw(st.lists(st.integers(limits.min, limits.max), min_size=1, max_size=2))
    near = [max(limits.min, anywhere[0] - step) for step in draw(st.lists(st.integers(0, 9)))]
    return np.array(draw(st.permutations(anywhere + near)), limits.dtype)


@given(st.integers(0, 4), st.integers(0, 300), st.sampled_from([0, 0.01, 0.05, 0.5]), st.integers(0, 99))
def test_runs_are_those_of_itertools_in_sparse_and_in_noisy_rows(rows, width, changes, seed):
    a, b = (np.random.default_rng(seed).random((2, rows, width)) < changes).cumsum(axis=-1)
    pairs = np.stack([a, b], axis=-1).tolist()
    lengths = [len(list(run)) for row in pairs for _, run in itertools.groupby(row)]

    assert run_bounds(a, b).tolist() == [0, *itertools.accumulate(lengths)]


@given(clustered_ids())
def test_groups_are_those_of_numpy(ids):
    for found, expected in zip(group(ids), np.unique(ids, return_inverse=True), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
