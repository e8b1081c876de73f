"""Metrics that pair each found point, or the centre of each object, with a true one."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.blocks.evaluation.objects import count_matches, scores_of_counts
from bioimageflow_nb.blocks.evaluation.table import LabelSet, is_among
from bioimageflow_nb.blocks.job import check_sources
from bioimageflow_nb.blocks.morphology.measurements import measure_columns
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source, SourceLike, ThresholdSource, as_source

_SLACK = 1 + 1e-12  # A distance exactly at the threshold counts, however the floats round.


def coordinate_matching(
    coordinates_a: ArrayLike,
    coordinates_b: ArrayLike,
    *,
    distance_threshold: float,
    resolution: float | Sequence[float] | None = None,
) -> dict[str, float]:
    """Match as many points as possible one to one, and score that as `matching` does.

    Args:
        coordinates_a: A row for each point that was found.
        coordinates_b: A row for each true point.
        distance_threshold: The greatest distance at which two points can match.
        resolution: What the coordinates are multiplied by, for all axes or for each, such as µm per pixel.

    >>> coordinate_matching([[0, 0], [5, 5]], [[0, 1]], distance_threshold=1)["precision"]
    0.5
    """
    from scipy.spatial import KDTree

    if not distance_threshold >= 0:
        raise ValueError(f"distance_threshold must be 0 or more; got {distance_threshold!r}.")
    found, true = np.asarray(coordinates_a, np.float64), np.asarray(coordinates_b, np.float64)
    if not (len(found) and len(true)):
        return scores_of_counts(0, len(found), len(true))
    if found.ndim != 2 or found.shape[1:] != true.shape[1:]:
        raise ValueError(f"Points are rows of equally many coordinates; got shapes {found.shape} and {true.shape}.")
    steps = np.asarray(1 if resolution is None else resolution, np.float64)
    if steps.shape not in ((), found.shape[1:]) or not (steps > 0).all():
        raise ValueError(f"resolution needs a length above 0, or one for each of {found.shape[1]} axes; got {steps}.")
    close = KDTree(found * steps).sparse_distance_matrix(
        KDTree(true * steps), distance_threshold * _SLACK, output_type="ndarray"
    )
    return scores_of_counts(count_matches(close["i"], close["j"]), len(found), len(true))


@operation
def centroid_matching(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    distance_threshold: float,
    resolution: float | Sequence[float] | None = None,
    ignore_label: LabelSet = 0,
    **options: Unpack[RunOptions],
) -> dict[str, float]:
    """`coordinate_matching` of the centroids of the objects in two label images, apart from `ignore_label`.

    >>> centroid_matching(np.array([[1, 1, 0, 2]]), np.array([[0, 7, 0, 0]]), distance_threshold=1)["recall"]
    1.0
    """
    sources = as_source(segmentation), as_source(groundtruth)
    check_sources(sources)
    refuse_block_ids(options, "centroid_matching")
    found, true = (_centroids(source, ignore_label, options) for source in sources)
    return coordinate_matching(found, true, distance_threshold=distance_threshold, resolution=resolution)


def _centroids(labels: Source, ignored: LabelSet, options: RunOptions) -> Array:
    def measured(source: Source) -> tuple[Array, Array]:
        columns = measure_columns(source, None, None, None, options)
        return columns["label"], np.stack([columns[name] for name in columns if name.startswith("centroid")], axis=1)

    ids, centroids = measured(labels)
    kept = centroids[~is_among(ids, ignored)]
    if is_among(np.zeros(1, ids.dtype), ignored).all():
        return kept
    return np.concatenate([kept, measured(ThresholdSource(labels, 0, np.equal))[1]])
