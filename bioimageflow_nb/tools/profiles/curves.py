"""The four-parameter logistic curve, fitted by least squares, and whether the data bear it out."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

from bioimageflow_nb.kernels.regions import Array

_LEAST_DOSES, _LEAST_POINTS = 4, 6
_HILLS = (0.1, 20.0)
_CHANCE_OF_A_CURVE = 0.01  # Of a fit this good where the dose does nothing.
_CHANCE_OF_A_MISFIT = 0.001
_MISFIT_SHARE = 0.1  # Of the variance. Exact replicates would show up the least departure from the model.
_SLOPE = (0.02, 0.98)  # The part of the way between the plateaus that counts as on the slope.
_LEAST_COVERED = 0.6  # Of that way. The rest is extrapolated.


@dataclass(frozen=True)
class Curve:
    """
    Attributes:
        note: Why there is no curve, or "".
        estimates: For `ec50`, `hill`, `top` and `bottom`: the value, and the ends of its 95% interval.
    """

    note: str = ""
    estimates: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    r_squared: float = math.nan

    def at(self, doses: Array) -> Array:
        ec50, hill, top, bottom = (value for value, _, _ in self.estimates.values())
        return bottom + (top - bottom) * _shares(doses, math.log(ec50), hill)


def fit_curve(doses: Array, responses: Array) -> Curve:
    """Fit bottom + (top − bottom) / (1 + (ec50 / dose) ** hill), where a falling curve has a negative `hill`.

    >>> doses = np.array([0, 1, 3, 10, 30, 100])
    >>> round(fit_curve(doses, 5 + doses / (doses + 7)).estimates["ec50"][0], 3)
    7.0
    """
    tested = np.unique(doses[doses > 0])
    if len(tested) < _LEAST_DOSES or len(doses) < _LEAST_POINTS:
        return Curve(f"A curve takes {_LEAST_DOSES} doses above 0 and {_LEAST_POINTS} points")
    if not np.ptp(responses):
        return Curve("No clear response")
    mean, scale = responses.mean(), responses.std()
    scaled, freedom = (responses - mean) / scale, len(doses) - 4
    fit = _least_squares(doses, scaled, np.log(tested[[0, -1]]))
    unexplained = max(2 * fit.cost / len(doses), 1e-12)
    if special.fdtrc(3, freedom, (1 / unexplained - 1) * freedom / 3) > _CHANCE_OF_A_CURVE:
        return Curve("No clear response")
    if _is_misfit(doses, scaled, unexplained):
        return Curve("The response is not sigmoid")
    middle, hill, first, last = fit.x.tolist()
    _, singular, directions = np.linalg.svd(fit.jac, full_matrices=False)
    errors = np.linalg.norm(directions / np.maximum(singular, 1e-30)[:, None], axis=0)
    margins = errors * math.sqrt(unexplained * len(doses) / freedom) * special.stdtrit(freedom, 0.975)
    shares = _shares(tested, middle, hill)
    if tested[0] < math.exp(middle) < tested[-1] and not ((shares > _SLOPE[0]) & (shares < _SLOPE[1])).any():
        return Curve(f"The response jumps between {tested[shares < 0.5][-1]:g} and {tested[shares > 0.5][0]:g}")
    if not (math.log(tested[0]) <= middle - margins[0] and middle + margins[0] <= math.log(tested[-1])):
        return Curve("The doses do not enclose the EC50")
    if np.ptp(_shares(doses, middle, hill)) < _LEAST_COVERED:
        return Curve("The response does not level off")
    ends = fit.x[:, None] + margins[:, None] * [0, -1, 1]
    bottom, top = mean + scale * (ends[2:] if first < last else ends[:1:-1])
    hills = ends[1] if first < last else -ends[1, [0, 2, 1]]
    estimates = {"ec50": np.exp(ends[0]), "hill": hills, "top": top, "bottom": bottom}
    return Curve("", {name: tuple(each.tolist()) for name, each in estimates.items()}, 1 - unexplained)


def _shares(doses: Array, middle: float | Array, hill: float | Array) -> Array:
    """How far from bottom to top the curve is. `middle` is the logarithm of the EC50."""
    with np.errstate(divide="ignore"):
        return special.expit(hill * (np.log(doses, dtype=float) - middle))


def _least_squares(doses: Array, responses: Array, span: Array) -> optimize.OptimizeResult:
    """The middle, the steepness and the two plateaus. It starts from the best of a grid, to avoid false minima."""
    levels, groups, counts = np.unique(doses, return_inverse=True, return_counts=True)
    middles, hills = (grid.reshape(-1, 1) for grid in np.meshgrid(np.linspace(span[0], span[1], 25), [0.5, 1, 2, 4]))
    shares = _shares(levels, middles, hills)
    centred = shares - shares @ counts[:, None] / len(doses)
    products, squares = centred @ np.bincount(groups, responses), centred**2 @ counts
    best = np.argmax(products**2 / squares)
    rise = products[best] / squares[best]
    first = -rise * shares[best] @ counts / len(doses)

    def residuals(values: Array) -> Array:
        middle, hill, first, last = values
        return first + (last - first) * _shares(doses, middle, hill) - responses

    bounds = np.transpose([np.add(span, [-10, 10]), _HILLS, (-np.inf, np.inf), (-np.inf, np.inf)])
    start = [middles[best, 0], hills[best, 0], first, first + rise]
    # A curve that the data pin down takes about ten steps. The others would wander along a valley.
    return optimize.least_squares(residuals, start, bounds=bounds, max_nfev=50)


def _is_misfit(doses: Array, responses: Array, unexplained: float) -> bool:
    """Whether the curve misses the doses' means by more than their replicates scatter, as for a bell shape."""
    _, groups, counts = np.unique(doses, return_inverse=True, return_counts=True)
    scatter = np.mean((responses - (np.bincount(groups, responses) / counts)[groups]) ** 2)
    missed, freedom = unexplained - scatter, (len(counts) - 4, len(doses) - len(counts))
    if missed < _MISFIT_SHARE or not all(freedom):
        return False
    return bool(special.fdtrc(*freedom, missed / freedom[0] / max(scatter / freedom[1], 1e-12)) < _CHANCE_OF_A_MISFIT)
