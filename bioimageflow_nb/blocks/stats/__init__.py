"""Statistics and automatic thresholds. Each takes the keywords of `RunOptions`, such as `mask`."""

from bioimageflow_nb.blocks.stats.distribution import histogram, percentile, unique
from bioimageflow_nb.blocks.stats.summaries import max, mean, mean_and_std, min, min_and_max, std
from bioimageflow_nb.blocks.stats.thresholds import threshold, threshold_otsu

__all__ = [
    "histogram",
    "max",
    "mean",
    "mean_and_std",
    "min",
    "min_and_max",
    "percentile",
    "std",
    "threshold",
    "threshold_otsu",
    "unique",
]
