"""The shapes of objects."""

from bioimageflow_nb.blocks.morphology.measurements import measure

__all__ = ["measure"]
