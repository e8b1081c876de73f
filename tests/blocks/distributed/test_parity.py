"""Every operation gives on each backend what it gives directly and on threads."""

import dataclasses
import inspect
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from bioimageflow_nb import blocks
from bioimageflow_nb.blocks import evaluation, filters, morphology, segmentation, stats
from bioimageflow_nb.sources import Source, create_source

pytestmark = pytest.mark.timeout(900)

SHAPE, BLOCK = (45, 70), (16, 16)
OUTPUT = object()


def make_arrays():
    rng = np.random.default_rng(0)
    heights = ndimage.gaussian_filter(rng.random(SHAPE), 2)
    image = np.interp(heights, (heights.min(), heights.max()), (0, 255)).astype("uint8")
    solid = np.ones(SHAPE, "uint8")
    solid[0, 0] = 0  # So far from most blocks that the distance transform takes all its stages.
    return {
        "heights": heights,
        "image": image,
        "foreground": (image > 120).astype("uint8"),
        "solid": solid,
        "labels": (ndimage.label(image > 150)[0] * 3).astype("uint16"),
        "truth": ndimage.label(image > 140)[0].astype("uint16"),
        "mask": (np.indices(SHAPE).sum(axis=0) > 40).astype("uint8"),
    }


def call(*args, **keywords):
    """Text names one of the arrays."""
    return args, keywords


CALLS = {
    blocks.copy: call("image", OUTPUT, mask="mask"),
    blocks.map_blocks: call(lambda block: block[:] // 2, "image", OUTPUT, halo=1),
    blocks.downsample: call("image", 2, OUTPUT, anti_aliasing=True),
    filters.apply_filter: call("image", "median", 1, OUTPUT),
    filters.gaussian_smoothing: call("image", 1.5, OUTPUT),
    filters.gaussian_gradient_magnitude: call("image", 1.0, OUTPUT),
    filters.laplacian_of_gaussian: call("image", 1.0, OUTPUT),
    filters.hessian_of_gaussian_eigenvalues: call("image", 1.0, OUTPUT),
    filters.structure_tensor_eigenvalues: call("image", 1.0, 2.0, OUTPUT, return_channel=0),
    filters.median: call("image", 2, OUTPUT),
    stats.histogram: call("image", 16),
    stats.max: call("image", mask="mask"),
    stats.mean: call("image"),
    stats.mean_and_std: call("image"),
    stats.min: call("image"),
    stats.min_and_max: call("heights"),
    stats.percentile: call("image", [10, 99]),
    stats.std: call("image"),
    stats.threshold: call("heights", "li"),
    stats.threshold_otsu: call("image"),
    stats.unique: call("labels", True),
    segmentation.label: call("image", OUTPUT, 130, mask="mask"),
    segmentation.relabel: call("labels", np.arange(200) // 2, OUTPUT),
    segmentation.relabel_consecutive: call("labels", OUTPUT),
    segmentation.size_filter: call("labels", OUTPUT, 20),
    segmentation.stitch_segmentation: call("foreground", lambda tile: ndimage.label(tile)[0], (20, 20), 4, OUTPUT),
    segmentation.stitch_tiled_segmentation: call("labels", (20, 20), OUTPUT),
    segmentation.segmentation_filter: call("labels", lambda block, _: block * (block % 2), OUTPUT),
    segmentation.find_fragments: call("image", OUTPUT),
    segmentation.region_graph: call("image", "heights"),  # Its grey values are regions that touch.
    segmentation.segment_boundaries: call("heights", OUTPUT, 0.52, 20, mask="mask"),
    segmentation.watershed: call("heights", "labels", OUTPUT),
    morphology.dilation: call("image", 2, OUTPUT),
    morphology.distance_transform: call("solid", OUTPUT),
    morphology.erosion: call("image", 2, OUTPUT),
    morphology.fill_holes: call("foreground", OUTPUT),
    morphology.find_local_maxima: call("image", min_distance=2),
    morphology.map_points_to_objects: call("labels", [[0, 0], [20, 33], [44, 69]]),
    morphology.measure: call("labels", "image"),
    **{
        function: call("labels", "truth")
        for function in map(vars(evaluation).get, evaluation.__all__)
        if inspect.isfunction(function) and "options" in inspect.signature(function).parameters
    },
    evaluation.centroid_matching: call("labels", "truth", distance_threshold=2),
}


def run(function, arrays, output, **options):
    def resolve(value):
        return output if value is OUTPUT else arrays.get(value, value) if isinstance(value, str) else value

    args, keywords = CALLS[function]
    return function(*map(resolve, args), **{name: resolve(value) for name, value in keywords.items()}, **options)


def assert_same(actual, expected, rtol):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, rtol=rtol, atol=rtol)
    elif dataclasses.is_dataclass(expected):
        assert_same(vars(actual), vars(expected), rtol)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()), rtol)
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=0, atol=rtol * np.abs(expected).max())
    else:
        np.testing.assert_array_equal(actual[...] if isinstance(actual, Source) else actual, expected)


@pytest.fixture(scope="module")
def runs(backend, tmp_path_factory):
    """All operations at once, since each spends most of its time waiting for a queue."""
    folder, arrays, stored = tmp_path_factory.mktemp("parity"), make_arrays(), {}
    for name, array in arrays.items():
        stored[name] = folder / f"{name}.zarr"
        blocks.copy(array, create_source(stored[name], SHAPE, array.dtype, (10, 30)))

    def start(function):
        name = function.__name__
        options = backend(folder / "runs" / name)
        # Starting a task is most of the cost, and the other backends show that the blocks may be split.
        options["num_workers"] = 1 if options["job_type"] == "slurm" else 2
        return run(function, stored, folder / f"out-{name}.zarr", block_shape=BLOCK, **options)

    with ThreadPoolExecutor(4) as pool:
        futures = {function: pool.submit(start, function) for function in CALLS}
        yield SimpleNamespace(arrays=arrays, futures=futures, root=folder / "runs")
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_an_operation_gives_the_same_everywhere_and_leaves_nothing_behind(runs, function):
    result = runs.futures[function].result()

    assert_same(result, run(function, runs.arrays, None, block_shape=BLOCK, num_workers=2), rtol=0)
    assert_same(result, run(function, runs.arrays, None), rtol=1e-5)
    assert not list((runs.root / function.__name__).iterdir())


def test_no_operation_is_left_out_and_each_can_be_resumed():
    modules = (blocks, evaluation, filters, morphology, segmentation, stats)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    operations = {
        each for each in filter(inspect.isfunction, public) if "options" in inspect.signature(each).parameters
    }

    assert operations == set(CALLS)
    assert all(hasattr(each, "__wrapped__") for each in operations)
