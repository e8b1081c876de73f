"""Zernike moments of flat objects, each in the smallest circle around its pixels."""

from math import comb

import numpy as np

from bioimageflow_nb.tools.measuring.features.hulls import Polygons
from bioimageflow_nb.tools.measuring.features.objects import Columns, Floats, Objects

_DEGREE = 9


class Discs:
    """The pixels of each object as points of the unit disc. `radii` are those of the discs before that scaling."""

    def __init__(self, objects: Objects, polygons: Polygons) -> None:
        centres, self.radii = polygons.enclosing_circles()
        y, x = objects.indices * objects.steps[:, None]
        scales = 1 / np.where(self.radii == 0, 1, self.radii)
        self._objects, self._points = objects, (x + 1j * y - objects.spread(centres)) * objects.spread(scales)
        self._squares = self._points.real**2 + self._points.imag**2

    def moments(self, weights: Floats) -> Columns:
        """The magnitude of the weighted sum of each polynomial over each object, as `zernike_n_m`."""
        # Each polynomial is a sum of terms rⁿ·exp(imφ), so those are summed over the pixels, and then combined.
        sums, turned = {}, weights.astype(complex)
        for m in range(_DEGREE + 1):
            term = np.stack([turned.real, turned.imag])
            for n in range(m, _DEGREE + 1, 2):
                if n > m:
                    term *= self._squares
                sums[n, m] = self._objects.sum(term)
            turned *= self._points
        return {f"zernike_{n}_{m}": _magnitude(sums, n, m) for n, m in sorted(sums)}


def _magnitude(sums: dict[tuple[int, int], Floats], n: int, m: int) -> Floats:
    last = (n - m) // 2
    terms = [(-1) ** k * comb(n - k, k) * comb(n - 2 * k, last - k) * sums[n - 2 * k, m] for k in range(last + 1)]
    return np.hypot(*np.sum(terms, axis=0))
