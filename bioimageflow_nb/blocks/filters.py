"""Filters. Each mirrors the image at its border, and leaves channel and time axes alone.

`sigma` is in pixels: one number, or one for each spatial axis, where 0 leaves an axis out. The result is float32,
or float64 for input that float32 cannot hold. `output` is an array, a path for a new one, or `None` for a new NumPy
array. Outside a `mask` the output stays as it is. See `RunOptions` for the other keywords.
"""

from typing import Any, Unpack

from bioimageflow_nb.blocks.copying import store
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.sources.wrappers.filtered import FilterSource, Sigma

__all__ = [
    "apply_filter",
    "gaussian_gradient_magnitude",
    "gaussian_smoothing",
    "hessian_of_gaussian_eigenvalues",
    "laplacian_of_gaussian",
    "median",
    "structure_tensor_eigenvalues",
]


@operation
def apply_filter(
    input: SourceLike,
    filter_name: str,
    sigma: Sigma,
    output: SourceLike | None = None,
    *,
    outer_scale: Sigma | None = None,
    return_channel: int | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Apply the filter of this module that is called `filter_name`. For the median, `sigma` is the radius."""
    view = FilterSource(input, filter_name, sigma, outer_scale=outer_scale, return_channel=return_channel)
    return store(view, output, options, name=filter_name, halo=view.filter.halo, grid=view.source)


@operation
def gaussian_smoothing(
    input: SourceLike, sigma: Sigma, output: SourceLike | None = None, **options: Unpack[RunOptions]
) -> Any:
    """Blur with a Gaussian, which is cut off at `ceil(3 * sigma)` pixels.

    >>> import numpy as np
    >>> gaussian_smoothing(np.array([0.0, 0, 0, 0, 10, 0, 0, 0, 0]), 1.0, block_shape=(2,)).round(1).tolist()
    [0.0, 0.0, 0.5, 2.4, 4.0, 2.4, 0.5, 0.0, 0.0]
    """
    return apply_filter(input, "gaussian_smoothing", sigma, output, **options)


@operation
def gaussian_gradient_magnitude(
    input: SourceLike, sigma: Sigma, output: SourceLike | None = None, **options: Unpack[RunOptions]
) -> Any:
    """The steepness of the blurred image, per pixel. It is high at edges."""
    return apply_filter(input, "gaussian_gradient_magnitude", sigma, output, **options)


@operation
def laplacian_of_gaussian(
    input: SourceLike, sigma: Sigma, output: SourceLike | None = None, **options: Unpack[RunOptions]
) -> Any:
    """The sum of the blurred image's second derivatives. It is negative in bright spots."""
    return apply_filter(input, "laplacian_of_gaussian", sigma, output, **options)


@operation
def hessian_of_gaussian_eigenvalues(
    input: SourceLike,
    sigma: Sigma,
    output: SourceLike | None = None,
    *,
    return_channel: int | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """The principal curvatures of the blurred image, which tell blobs, tubes and sheets apart.

    They lie along a new first axis, largest first, unless `return_channel` picks one.
    """
    name = "hessian_of_gaussian_eigenvalues"
    return apply_filter(input, name, sigma, output, return_channel=return_channel, **options)


@operation
def structure_tensor_eigenvalues(
    input: SourceLike,
    sigma: Sigma,
    outer_scale: Sigma,
    output: SourceLike | None = None,
    *,
    return_channel: int | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """How strong the gradients at scale `sigma` are along their main directions, averaged over `outer_scale`.

    The values lie along a new first axis, largest first, unless `return_channel` picks one.
    """
    name = "structure_tensor_eigenvalues"
    return apply_filter(input, name, sigma, output, outer_scale=outer_scale, return_channel=return_channel, **options)


@operation
def median(input: SourceLike, radius: Sigma, output: SourceLike | None = None, **options: Unpack[RunOptions]) -> Any:
    """The median of the box that reaches `radius` pixels to each side. The result has the input's type.

    >>> import numpy as np
    >>> median(np.array([1, 1, 9, 1, 5, 5]), radius=1).tolist()
    [1, 1, 1, 5, 5, 5]
    """
    return apply_filter(input, "median", radius, output, **options)
