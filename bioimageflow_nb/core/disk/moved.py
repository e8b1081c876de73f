"""Run folders name our functions and classes by their modules. This finds those that have moved since a release."""

from __future__ import annotations

import io
import pickle
from typing import Any

_LIBRARY = "bioimageflow_nb."
# Where a module, or one name in it after a colon, was when it was first released, and where it is now.
MOVED: dict[str, str] = {
    "execution.monitor": "core.monitor",
    "sources.banded": "kernels.banded",
    "sources.kernels": "kernels.filters",
    "sources.kernels:relative": "kernels.regions:relative",
    "sources.kernels:widen": "kernels.regions:widen",
    "sources.indexing:roi_shape": "kernels.regions:roi_shape",
    "sources.separable": "kernels.separable",
    "sources.filtered": "sources.wrappers.filtered",
    "sources.values": "sources.wrappers.pointwise",
    "sources.views": "sources.wrappers.regions",
    "sources.wrapper": "sources.wrappers.base",
    "blocks.runner:_run_blocks": "blocks.runner:run_blocks",
    "blocks.pile:Pile": "blocks.merging:TableMerger",
    "blocks.morphology.extremes:ball_extreme": "kernels.extremes:ball_extreme",
    "blocks.morphology.extremes:box_maximum": "kernels.extremes:box_maximum",
    "tools.lazy:Arranged": "sources.wrappers.arranging:ArrangedSource",
    "tools.lazy:Combined": "sources.wrappers.pointwise:CombinedSource",
    "tools.lazy:WholeNumbers": "sources.wrappers.pointwise:WholeNumbers",
    "tools.lazy:Projected": "tools.filtering.projection:Projected",
}
_RELEASED = {new: old for old, new in MOVED.items()}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*_translated(module, name, MOVED))


def loads(data: bytes) -> Any:
    """Like `pickle.loads`, for what any release has pickled."""
    return _Unpickler(io.BytesIO(data)).load()


def released_as(module: str, name: str) -> tuple[str, str]:
    """The module and the name by which a digest knows a function or a class.

    >>> released_as("bioimageflow_nb.core.monitor", "Cancelled")
    ('bioimageflow_nb.execution.monitor', 'Cancelled')
    """
    return _translated(module, name, _RELEASED)


def _translated(module: str, name: str, table: dict[str, str]) -> tuple[str, str]:
    if not module.startswith(_LIBRARY):
        return module, name
    own, (first, dot, rest) = module.removeprefix(_LIBRARY), name.partition(".")
    place, _, renamed = table.get(f"{own}:{first}", table.get(own, own)).partition(":")
    return _LIBRARY + place, (renamed or first) + dot + rest
