import collections

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.metrics import variation_of_information
from skimage.segmentation import watershed

from bioimageflow_nb import RunnerError
from bioimageflow_nb.blocks import segmentation

SOLVERS = [segmentation.multicut_gaec, segmentation.multicut_kernighan_lin, segmentation.multicut_decomposition]


def graph_of(count, edges):
    ones = np.ones(len(edges))
    return segmentation.RegionGraph(np.arange(count), np.ones(count), np.array(edges, int).reshape(-1, 2), ones, ones)


@st.composite
def cases(draw):
    """A map with many ties, a mask or none, and blocks."""
    shape = draw(st.lists(st.integers(1, 14), min_size=2, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    mask = rng.random(shape) < 0.7 if draw(st.booleans()) else None
    return rng.integers(0, 3, shape) / 2, mask, tuple(draw(st.integers(4, 9)) for _ in shape)


def test_fragments_are_the_basins_of_the_smoothed_map():
    boundaries = np.random.default_rng(0).normal(size=(60, 70)).astype("float32")
    smooth = ndimage.gaussian_filter(boundaries, 2, mode="mirror", truncate=3)
    seeds, _ = ndimage.label(smooth == ndimage.minimum_filter(smooth, 3))

    fragments = segmentation.find_fragments(boundaries, sigma=2, block_shape=(16, 25))

    assert fragments.max() == seeds.max()
    assert np.mean(fragments == watershed(smooth, seeds)) > 0.99


@settings(max_examples=30)
@given(cases(), st.sampled_from([0, 0.7]), st.sampled_from([0, 6]))
def test_cells_do_not_depend_on_the_blocks_and_fill_the_mask(case, sigma, min_size):
    boundaries, mask, block_shape = case
    inside = np.ones(boundaries.shape, bool) if mask is None else mask
    arguments = {"beta": 0.35, "min_size": min_size, "sigma": sigma, "mask": mask}

    cells = segmentation.segment_boundaries(boundaries, **arguments)
    spoilt = np.where(inside, boundaries, np.nan)

    np.testing.assert_array_equal(segmentation.segment_boundaries(spoilt, block_shape=block_shape, **arguments), cells)
    islands, _ = ndimage.label(inside)
    np.testing.assert_array_equal(cells > 0, inside & (np.bincount(islands.ravel()) >= min_size)[islands])
    assert (np.bincount(cells.ravel())[1:] >= max(min_size, 1)).all()
    assert all(ndimage.label(cells == each)[1] == 1 for each in range(1, cells.max() + 1))


@settings(max_examples=30)
@given(cases(), st.sampled_from([1, 2**62]))
def test_the_region_graph_has_every_face_once(case, step):
    boundaries, mask, block_shape = case
    labels = np.random.default_rng(0).integers(0, 4, boundaries.shape).astype("uint64") * np.uint64(step)
    seen, faces = labels if mask is None else labels * mask, collections.defaultdict(list)
    for here in np.ndindex(labels.shape):
        for there in map(tuple, here + np.eye(labels.ndim, dtype=int)):
            if all(np.less(there, labels.shape)) and 0 != seen[here] != seen[there] != 0:
                faces[tuple(sorted([seen[here], seen[there]]))].append(max(boundaries[here], boundaries[there]))

    graph = segmentation.region_graph(labels, boundaries, mask=mask, block_shape=block_shape)

    np.testing.assert_array_equal(graph.ids, np.unique(seen[seen > 0]))
    assert graph.sizes.tolist() == [np.sum(seen == each) for each in graph.ids]
    assert list(map(tuple, graph.ids[graph.edges])) == sorted(faces)
    assert graph.edge_sizes.tolist() == [len(faces[pair]) for pair in sorted(faces)]
    np.testing.assert_allclose(graph.strengths, [np.mean(faces[pair]) for pair in sorted(faces)])


@pytest.mark.parametrize(
    ("scheme", "weights"),
    [(None, [1, 1, 1, 1]), ("all", [1 / 8, 2 / 8, 4 / 8, 1]), ("xyz", [0.5, 1, 0.5, 1]), ("z", [0.5, 1, 1, 1])],
)
def test_costs_are_weighted_log_odds(scheme, weights):
    odds = np.array([999, 0.8992 / 0.1008, 1, 1 / 999]) * 0.3 / 0.7

    costs = segmentation.compute_edge_costs([0, 0.1, 0.5, 1], [1, 2, 4, 8], [True, True, False, False], 0.7, scheme, 2)

    np.testing.assert_allclose(costs, np.log(odds) * np.square(weights))


@pytest.mark.parametrize("solve", SOLVERS)
def test_a_solver_cuts_an_attracting_edge_where_more_repels(solve):
    graph = graph_of(5, [(0, 1), (0, 2), (1, 2), (2, 3)])

    assert solve(graph, [5, -3, 1, 2]).tolist() == [0, 0, 1, 1, 2]
    assert solve(graph_of(2, []), []).tolist() == [0, 1]
    with pytest.raises(ValueError, match="a finite number for each of the 4 edges"):
        solve(graph, [1, 2, np.nan, 4])


def test_the_slower_solvers_find_a_cheaper_cut_than_the_greedy_one():
    rng = np.random.default_rng(0)
    graph = segmentation.region_graph(np.arange(1, 513).reshape(8, 8, 8), np.zeros((8, 8, 8)))
    costs = rng.normal(size=len(graph.edges))

    greedy, *others = (costs @ np.not_equal(*solve(graph, costs)[graph.edges].T) for solve in SOLVERS)

    assert max(others) < greedy < costs.sum()


def test_a_small_cell_joins_the_neighbour_behind_its_weakest_boundary():
    boundaries = np.array([[0, 0, 0, 0, 0.9, 0.1, 0.7, 0, 0, 0, 0]])

    assert segmentation.segment_boundaries(boundaries, sigma=0).tolist() == [[1] * 5 + [2] + [3] * 5]
    assert segmentation.segment_boundaries(boundaries, sigma=0, min_size=2).tolist() == [[1] * 5 + [2] * 6]


@pytest.mark.parametrize(
    ("boundaries", "arguments", "message"),
    [
        (np.eye(9) * 255, {"sigma": 0}, "probabilities from 0 to 1, but holds 255"),
        (np.full((4, 4), np.nan), {}, "holds NaN"),
        (np.eye(4), {"beta": 1}, "beta must lie between 0 and 1"),
        (np.eye(4), {"sigma": -1}, "sigma"),
        (np.zeros((2, 2, 2, 2)), {}, "one 2D or 3D image"),
    ],
)
def test_what_cannot_be_segmented_is_refused(boundaries, arguments, message):
    with pytest.raises((ValueError, RunnerError), match=message):
        segmentation.segment_boundaries(boundaries, **arguments)


def test_neurons_in_electron_microscopy_whole_and_in_blocks(shared_data):
    boundaries = shared_data / "gala_em" / "test-p1.lzf.h5"
    with h5py.File(shared_data / "gala_em" / "test-gt.lzf.h5") as file:
        truth = file["stack"][:]

    whole = segmentation.segment_boundaries(boundaries, beta=0.15)
    in_blocks = segmentation.segment_boundaries(boundaries, beta=0.15, block_shape=(32, 48, 64))

    np.testing.assert_array_equal(in_blocks, whole)
    assert variation_of_information(truth[truth != 0], whole[truth != 0]).sum() <= 0.55
