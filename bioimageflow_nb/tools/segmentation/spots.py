"""Find the peaks of a difference of Gaussians."""

from collections.abc import Sequence

import numpy as np

from bioimageflow_nb.authoring import in_voxels, scratch, widths_along_axes
from bioimageflow_nb.blocks import copy, morphology
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources import CombinedSource, FilterSource, Source

_SURROUND = 1.6  # The ratio of widths at which a difference of Gaussians is closest to their Laplacian.


def detect_spots(
    image: Source, target: Source, sigma: float | Sequence[float], threshold: float, min_distance: float
) -> int:
    """Give each spot's brightest pixel an id, in scan order."""
    widths = widths_along_axes(image, sigma, "sigma")
    if not any(widths):
        raise ValueError(f"sigma must be above 0 along at least one axis; got {sigma}.")
    # What the two blurs leave of a Gaussian spot of width sigma and height 1.
    ndim = np.count_nonzero(widths)
    gain = 2 ** (-ndim / 2) - (1 + _SURROUND**2) ** (-ndim / 2)
    centre, surround = (FilterSource(image, "gaussian_smoothing", [k * w for w in widths]) for k in (1, _SURROUND))
    with scratch(image, "float32") as heights:
        copy(CombinedSource(lambda near, far: (near - far) / gain, centre, surround, dtype="float32"), heights)
        # At a distance of 1, a spot that lies midway between two planes would be found in both.
        reach = [max(2, each) for each in in_voxels(min_distance, image)]
        points = morphology.find_local_maxima(
            heights, min_distance=reach, threshold_abs=threshold, exclude_border=False
        )
    copy(_Points(points, image.shape), target)
    return len(points)


class _Points(Source):
    """A label image with one voxel for each point."""

    def __init__(self, points: Array, shape: Shape) -> None:
        super().__init__(shape, "uint32")
        self._axes = np.ascontiguousarray(points[np.lexsort(points.T[::-1])].T)

    def _getitem(self, roi: Roi) -> Array:
        first, last = self._axes[0].searchsorted([roi[0].start, roi[0].stop])
        labels = np.zeros(roi_shape(roi), self.dtype)
        local = self._axes[:, first:last].T - [part.start for part in roi]
        inside = ((local >= 0) & (local < labels.shape)).all(axis=1)
        labels[tuple(local[inside].T)] = first + 1 + np.flatnonzero(inside)
        return labels
