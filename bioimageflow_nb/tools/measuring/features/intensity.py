"""The families "intensity" and "colocalisation"."""

import numpy as np

from bioimageflow_nb.tools.measuring.features.objects import (
    BEYOND,
    Columns,
    Floats,
    Integers,
    Objects,
    faces,
    ratio,
    starts_of,
)

_BRIGHT = 0.15  # The share of an object's maximum from which a pixel counts for Manders' coefficients


def summary(objects: Objects, values: Floats, pixels: Integers | slice = slice(None)) -> Columns:
    """The default columns, of all pixels or of some. An object that has none of them gets NaN."""
    values, owner = values[pixels], objects.owner[pixels]
    starts = starts_of(owner)
    sizes, total = np.diff(starts, append=len(values)), np.add.reduceat(values, starts)
    deviations = values - np.repeat(total / sizes, sizes)
    rows = np.full((5, len(objects)), np.nan)
    rows[:, owner[starts]] = (
        total / sizes,
        np.minimum.reduceat(values, starts),
        np.maximum.reduceat(values, starts),
        np.sqrt(np.add.reduceat(deviations**2, starts) / sizes),
        total,
    )
    return {f"{name}_intensity": row for name, row in zip(("mean", "min", "max", "std", "sum"), rows, strict=True)}


def edge_pixels(objects: Objects) -> Integers:
    """Those that share a side with the background or with another object. The image's border makes no edge."""
    rim = np.flatnonzero(objects.at_rim(faces(objects.ndim)))
    beside = np.array([objects.number_at(offset, rim) for offset in faces(objects.ndim)])
    return rim[((beside != objects.number[rim]) & (beside != BEYOND)).any(axis=0)]


def intensity(objects: Objects, values: Floats, edge: Integers, pixel: float) -> Columns:
    ordered = objects.sorted(values)
    median = _quantile(objects, ordered, 0.5)
    shift = ratio(objects.sum(objects.from_centroid * objects.centred(values)), objects.sum(values))
    return {
        "lower_quartile_intensity": _quantile(objects, ordered, 0.25),
        "median_intensity": median,
        "upper_quartile_intensity": _quantile(objects, ordered, 0.75),
        "mad_intensity": _quantile(objects, objects.sorted(np.abs(values - objects.spread(median))), 0.5),
        **{f"edge_{name}": column for name, column in summary(objects, values, edge).items()},
        "mass_displacement": np.sqrt((shift**2).sum(axis=0)) * pixel,
    }


def _quantile(objects: Objects, ordered: Floats, share: float) -> Floats:
    """At the rank `share` × n from 0, as in CellProfiler. NumPy's is `share` × (n - 1)."""
    rank, part = np.divmod(objects.sizes * share, 1)
    below = objects.starts + rank.astype(np.intp)
    above = np.minimum(below + 1, objects.starts + objects.sizes - 1)
    return ordered[below] + part * (ordered[above] - ordered[below])


class Signal:
    """What colocalisation needs of one channel, which is worked out once for all of its pairs."""

    def __init__(self, objects: Objects, values: Floats) -> None:
        self.centred = objects.centred(values)
        self.spread = np.sqrt(objects.sum(self.centred**2))
        self.is_bright = values >= objects.spread(_BRIGHT * objects.max(values))
        self.bright = values * self.is_bright
        self.total = objects.sum(self.bright)


def colocalisation(objects: Objects, one: Signal, other: Signal, names: tuple[str, str]) -> Columns:
    """`names` are the suffixes of the two channels."""
    forth, back = "".join(names), "".join(reversed(names))
    ours, theirs = one.bright * other.is_bright, other.bright * one.is_bright
    product, our_squares, their_squares = objects.sum(ours * theirs), objects.sum(ours**2), objects.sum(theirs**2)
    return {
        f"pearson{forth}": ratio(objects.sum(one.centred * other.centred), one.spread * other.spread).clip(-1, 1),
        f"manders{forth}": ratio(objects.sum(ours), one.total),
        f"manders{back}": ratio(objects.sum(theirs), other.total),
        f"overlap{forth}": ratio(product, np.sqrt(our_squares * their_squares)),
        f"overlap_k{forth}": ratio(product, our_squares),
        f"overlap_k{back}": ratio(product, their_squares),
    }
