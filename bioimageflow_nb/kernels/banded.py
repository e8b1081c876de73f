"""Separable filters as banded matrix products, with a mirrored border.

A band holds the kernel once in each row, one place further on each time, so its product with a window of a line
gives several filtered values at once. The last two axes are filtered patch by patch (`_Planes`), and any earlier
ones after them (`_Volumes`). Buffers, and the windows onto them, are made once and used for every patch.

A threshold often follows a filter, so a voxel's value must not change with the block that it is computed in, not
even in its last bit. BLAS adds in another order at the ragged edge of a product, so no product has one. The border
is mirrored in the data and not in the weights, and sums are in float64: the float32 routines for AVX2 add in an
order that depends on the position. bioimage-cpp's float32 filter is up to a quarter quicker, but it moves the value of
a flat region by its last bit, which a threshold would carry into the labels.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi

_ROW_STEP = 16  # Filtered positions that one product gives along the rows.
_COLUMN_STEP = 8  # The same along any other axis.
_ROWS = 24  # Rows in one product: a multiple of those that each BLAS routine takes at a time.
# BLAS cuts a sum of over 128 terms in two, at a place in the band that is another for each row's kernel.
_LONGEST_PIECE = 128 - _ROW_STEP
_PATCH = (128, 512)  # So many voxels stay in the processor's cache from one step to the next.


def correlate(data: Array, roi: Roi, kernels: Mapping[int, Array], result: Array) -> None:
    """Fill `result` with the region `roi` of `data`, correlated along some of its axes with a kernel for each.

    The values must be finite. A kernel has an odd length, and a radius below the size of its axis.

    >>> correlate(np.array([0, 4, 0, 8]), (slice(1, 4),), {0: np.array([0.25, 0.5, 0.25])}, result := np.empty(3))
    >>> result
    array([2., 3., 4.])
    """
    # The work is done on stacks of images with at least two axes. Axes of size 1, or kernels that change nothing,
    # make up for those that are missing.
    data, result, roi = data[None, None], result[None, None], (slice(0, 1), slice(0, 1), *roi)
    kernels = {axis + 2: kernel for axis, kernel in kernels.items()}
    stacked = sorted(set(range(data.ndim)) - set(kernels), key=result.shape.__getitem__)
    while len(kernels) < 2:
        kernels[stacked.pop()] = np.ones(1)
    axes = [_Axis(kernels[axis], data.shape[axis], roi[axis].start, roi[axis].stop) for axis in sorted(kernels)]
    order = stacked + sorted(kernels)
    data, result = data.transpose(order)[tuple(roi[axis] for axis in stacked)], result.transpose(order)
    stacks = _filter_for(axes, result.shape[len(stacked) - 1])
    for index in np.ndindex(result.shape[: len(stacked) - 1]):
        stacks.filter(data[index], result[index])


class _Stretch(NamedTuple):
    """A part of an axis. `read` of the data go to `loaded` of a buffer, and give `length` values for `wanted`."""

    read: slice
    loaded: slice
    mirrored: list[tuple[slice, slice]]  # Each part of the buffer that lies outside the data, with its mirror image
    wanted: slice
    length: int


class _Axis(NamedTuple):
    """The positions from `start` to `stop` that are wanted along an axis of `size`."""

    kernel: Array
    size: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def halo(self) -> int:
        """The positions that are only read, on both sides together."""
        return len(self.kernel) - 1

    def bands(self, step: int) -> Iterator[tuple[slice, Array]]:
        """For each piece of the kernel, a part of a window and the matrix that turns it into `step` partial sums."""
        for start in range(0, len(self.kernel), _LONGEST_PIECE):
            piece = self.kernel[start : start + _LONGEST_PIECE]
            rows = np.zeros((step, step + len(piece)))
            rows[:, : len(piece)] = piece
            band = rows.reshape(-1)[:-step].reshape(step, -1)  # In shorter rows, each lies one place further on.
            yield slice(start, start + band.shape[1]), band

    def stretches(self, length: int) -> list[_Stretch]:
        return [self._stretch(start, min(start + length, self.stop)) for start in range(self.start, self.stop, length)]

    def _stretch(self, start: int, stop: int) -> _Stretch:
        first, last = start - self.halo // 2, stop + self.halo // 2
        # The buffer holds `first` to `last`, and the data fill it from `begin` to `end`.
        begin, end, total = max(0, -first), min(last, self.size) - first, last - first
        mirrored = [(slice(0, begin), slice(2 * begin, begin, -1))] if begin else []
        if end < total:
            mirrored.append((slice(total - 1, end - 1, -1), slice(2 * end - total - 1, end - 1)))
        wanted = slice(start - self.start, stop - self.start)
        return _Stretch(slice(first + begin, first + end), slice(begin, end), mirrored, wanted, stop - start)


def _filter_for(axes: Sequence[_Axis], count: int) -> "_Planes | _Volumes":
    return _Planes(*axes, count=count) if len(axes) == 2 else _Volumes(axes)


class _Planes:
    """Filters a stack of up to `count` images with two axes, patch by patch. Small images share a patch.

    The buffers have the axes (row, image, column). What a patch does not fill keeps older values, which meet only
    the bands' zeros or end up in results that are cut off.
    """

    def __init__(self, down: _Axis, along: _Axis, *, count: int) -> None:
        height = _round_up(min(down.length, max(_PATCH[0], 8 * down.halo)), _COLUMN_STEP)
        width = _round_up(min(along.length, max(_PATCH[1], 4 * along.halo)), _ROW_STEP)
        self._patches = list(itertools.product(down.stretches(height), along.stretches(width)))
        self._count = count = _fitting_a_patch(count, height * width)
        self._halo = down.halo

        # A patch goes from `raw`, filtered along its rows into `across`, and down its columns into `_done`.
        rows = (height + down.halo) * count
        raw = np.zeros((_round_up(rows, _ROWS), width + along.halo))
        across = np.zeros((len(raw), width))
        self._raw = raw[:rows].reshape(-1, count, raw.shape[1])
        self._done = np.empty((height, count, width))

        # Both views have the axes (group of rows, step along them, row, position).
        self._row_bands = [(window, np.ascontiguousarray(band.T)) for window, band in along.bands(_ROW_STEP)]
        groups = raw.reshape(-1, _ROWS, raw.shape[1])
        self._row_inputs = _windows(groups.T, _ROW_STEP, along.halo).transpose(3, 0, 2, 1)
        self._row_outputs = across.reshape(len(groups), _ROWS, -1, _ROW_STEP).swapaxes(1, 2)
        self._columns = _Columns(down, across[:rows].reshape(-1, count, width), self._done)

    def filter(self, images: Array, result: Array) -> None:
        for first in range(0, len(images), self._count):
            chosen = slice(first, first + self._count)
            for rows, columns in self._patches:
                patch = images[chosen, rows.read, columns.read].swapaxes(0, 1)
                done = self._filter_patch(patch, rows, columns)
                result[chosen, rows.wanted, columns.wanted] = done.swapaxes(0, 1)

    def _filter_patch(self, patch: Array, rows: _Stretch, columns: _Stretch) -> Array:
        count = patch.shape[1]
        loaded = self._raw[rows.loaded, :count]
        loaded[..., columns.loaded] = patch
        for outside, inside in columns.mirrored:
            loaded[..., outside] = loaded[..., inside]
        for outside, inside in rows.mirrored:
            self._raw[outside] = self._raw[inside]
        groups = math.ceil((rows.length + self._halo) * self._count / _ROWS)
        steps = math.ceil(columns.length / _ROW_STEP)
        factors = [(self._row_inputs[:groups, :steps, :, window], band) for window, band in self._row_bands]
        _sum_products(factors, self._row_outputs[:groups, :steps])
        self._columns.multiply(rows.length, slice(0, count), steps * _ROW_STEP)
        return self._done[: rows.length, :count, : columns.length]


class _Volumes:
    """Filters images with more axes: each slice along the later axes, and then all of them along the first."""

    def __init__(self, axes: Sequence[_Axis]) -> None:
        first, second, *middle, last = axes
        (self._slices,) = first.stretches(first.length)
        self._later = _filter_for(axes[1:], first.length + first.halo)
        self._width, self._padded_width = last.length, _round_up(last.length, _ROW_STEP)
        depth = _round_up(first.length, _COLUMN_STEP)
        rest = [*(axis.length for axis in middle), self._padded_width]
        self._partial = np.empty((depth + first.halo, second.length, *rest))
        # The padding is never filled, and a NaN left in that memory would survive the band's zeros.
        self._partial[first.length + first.halo :] = self._partial[..., last.length :] = 0
        self._done = np.empty((depth, _fitting_a_patch(second.length, depth * math.prod(rest)), *rest))
        self._columns = _Columns(first, self._partial, self._done)

    def filter(self, images: Array, result: Array) -> None:
        slices, partial, count = self._slices, self._partial, self._done.shape[1]
        for image, target in zip(images, result, strict=True):
            self._later.filter(image[slices.read], partial[slices.loaded, ..., : self._width])
            for outside, inside in slices.mirrored:
                partial[outside] = partial[inside]
            for start in range(0, partial.shape[1], count):
                stop = min(start + count, partial.shape[1])
                self._columns.multiply(slices.length, slice(start, stop), self._padded_width)
                target[:, start:stop] = self._done[: slices.length, : stop - start, ..., : self._width]


class _Columns:
    """The products along the first axis of `source`. Each spans just one row, which keeps BLAS on one thread."""

    def __init__(self, axis: _Axis, source: Array, target: Array) -> None:
        self._bands = list(axis.bands(_COLUMN_STEP))
        self._inputs = np.moveaxis(_windows(source, _COLUMN_STEP, axis.halo), 1, -2)
        self._outputs = np.moveaxis(target.reshape(-1, _COLUMN_STEP, *target.shape[1:]), 1, -2)

    def multiply(self, length: int, part: slice, width: int) -> None:
        """Put the first `length` results for `part` of the second axis at the start of the target."""
        steps = math.ceil(length / _COLUMN_STEP)
        outputs = self._outputs[:steps, : part.stop - part.start, ..., :width]
        _sum_products(
            [(band, self._inputs[:steps, part, ..., window, :width]) for window, band in self._bands], outputs
        )


def _sum_products(factors: Sequence[tuple[Array, Array]], total: Array) -> None:
    np.matmul(*factors[0], out=total)
    for left, right in factors[1:]:
        total += left @ right


def _windows(array: Array, step: int, halo: int) -> Array:
    """The overlapping stretches of the first axis that give `step` results each, along a new first axis."""
    shape = ((len(array) - halo) // step, step + halo, *array.shape[1:])
    return np.lib.stride_tricks.as_strided(array, shape, (step * array.strides[0], *array.strides), writeable=False)


def _fitting_a_patch(count: int, voxels: int) -> int:
    """How many to take at a time of `count` things with `voxels` each."""
    return min(count, max(1, math.prod(_PATCH) // voxels))


def _round_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step
