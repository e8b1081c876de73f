"""`FilterSource`: a filter that is computed only where it is read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.filters import FILTERS, Filter, Scales
from bioimageflow_nb.kernels.regions import Array, Roi, relative, widen
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.opening import SourceLike
from bioimageflow_nb.sources.wrappers.base import WrapperSource

type Sigma = float | Sequence[float]

_MAX_SIGMA = 10_000
_MAX_MEDIAN_WINDOW = 2**16


class FilterSource(WrapperSource):
    """A filtered view of `source`. A read takes its halo along, so its values are those of the whole filtered array.

    Args:
        source: The image.
        filter_name: `"gaussian_smoothing"`, `"gaussian_gradient_magnitude"`, `"laplacian_of_gaussian"`,
            `"hessian_of_gaussian_eigenvalues"`, `"structure_tensor_eigenvalues"` or `"median"`.
        sigma: The scale in pixels, or the radius of the median's box: one number for all spatial axes, one for each
            of them, or one for each axis. An axis with 0 is left alone.
        outer_scale: The scale over which the structure tensor is averaged.
        return_channel: Which eigenvalue to give, the largest being 0. By default all lie along a new first axis.

    >>> smooth = FilterSource(np.eye(9), "gaussian_smoothing", sigma=1.0)
    >>> smooth[4, 3:6].round(2).tolist()
    [0.22, 0.28, 0.22]
    """

    def __init__(
        self,
        source: SourceLike,
        filter_name: str,
        sigma: Sigma,
        *,
        outer_scale: Sigma | None = None,
        return_channel: int | None = None,
    ) -> None:
        super().__init__(source)
        self.filter = _describe_filter(self.source, filter_name, sigma, outer_scale)
        self.dtype = self.filter.result_type(self.source.dtype)
        self._return_channel = return_channel
        channels = self.filter.channels
        if return_channel is None and channels:
            self._prepend_channels(*channels)
        elif return_channel is not None and return_channel not in range(sum(channels)):
            choices = f"from 0 to {channels[0] - 1}" if channels else "None, as it has one channel"
            raise ValueError(f"return_channel of {filter_name} must be {choices}; got {return_channel!r}.")

    def _prepend_channels(self, count: int) -> None:
        self.shape = (count, *self.shape)
        self.chunks = None if self.chunks is None else (count, *self.chunks)
        self.shards = None
        axes = f"C{self.axes}" if self.axes and "C" not in self.axes else None
        self.info = (
            replace(self.source.info, axes=axes, channel_names=None, channel_colors=None) if axes else ImageInfo()
        )

    def _getitem(self, roi: Roi) -> Array:
        added = self.ndim - self.source.ndim
        outer = widen(roi[added:], self.filter.halo, self.source.shape)
        result = self.filter.apply(self.source[outer], relative(roi[added:], outer))
        return result[roi[:added] if self._return_channel is None else self._return_channel]

    def _parameters(self) -> dict[str, Any]:
        spec = self.filter
        return {
            "filter_name": spec.name,
            "sigma": spec.sigma,
            "outer_scale": spec.outer_scale if spec.name == "structure_tensor_eigenvalues" else None,
            "return_channel": self._return_channel,
        }


def spatial_axes(source: Source) -> list[int]:
    """The axes that are neither channel nor time. Where the file names none, that is all of them."""
    return [axis for axis in range(source.ndim) if source.axes is None or source.axes[axis] not in "CST"]


def per_spatial_axis(source: Source, value: Sigma, name: str, neutral: float) -> Scales:
    """Spell out `value` for each axis of `source`, with `neutral` for channel and time unless it names them too."""
    axes = spatial_axes(source)
    given = np.asarray(value)
    if given.dtype.kind not in "iuf" or given.shape not in [(), (len(axes),), (source.ndim,)]:
        raise ValueError(
            f"{name} must be one number, or one for each of the {len(axes)} spatial axes of {source!r}; got {value!r}."
        )
    numbers = np.full(source.ndim, float(neutral))
    numbers[slice(None) if given.shape == (source.ndim,) else axes] = given
    return tuple(numbers.tolist())


def _describe_filter(source: Source, name: str, sigma: Sigma, outer_scale: Sigma | None) -> Filter:
    if name not in FILTERS:
        raise ValueError(f"There is no filter {name!r}. Choose from {', '.join(FILTERS)}.")
    if source.dtype.kind not in "biuf" or source.ndim == 0:
        raise TypeError(f"Only an image of real numbers can be filtered; got {source!r}.")
    if (outer_scale is None) == (name == "structure_tensor_eigenvalues"):
        raise ValueError(f"structure_tensor_eigenvalues needs an outer_scale, and no other filter takes one ({name}).")
    inner = _scales(source, sigma, "radius" if name == "median" else "sigma")
    spec = Filter(name, inner, _scales(source, 0 if outer_scale is None else outer_scale, "outer_scale"))
    if name == "median" and (inner != spec.halo or math.prod(2 * radius + 1 for radius in inner) > _MAX_MEDIAN_WINDOW):
        raise ValueError(
            f"The median's radius must be whole pixels, for a box of at most {_MAX_MEDIAN_WINDOW} voxels; got {sigma}."
        )
    if FILTERS[name][1] and not spec.axes:
        raise ValueError(f"{name} takes derivatives, so sigma must be above 0 along at least one axis; got {sigma}.")
    if spec.channels and len(spec.axes) > 3:
        raise ValueError(f"{name} works along up to 3 axes; got {len(spec.axes)}. Set sigma to 0 for the others.")
    return spec


def _scales(source: Source, value: Sigma, name: str) -> Scales:
    scales = per_spatial_axis(source, value, name, neutral=0)
    if not all(0 <= scale <= _MAX_SIGMA for scale in scales):
        raise ValueError(f"{name} must lie between 0 and {_MAX_SIGMA} pixels; got {value!r}.")
    return scales
