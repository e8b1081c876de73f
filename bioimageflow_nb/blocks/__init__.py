"""Image analysis block by block, with the same answer as on the whole array."""

import importlib
from types import ModuleType

from bioimageflow_nb.blocks.copying import copy, map_blocks
from bioimageflow_nb.blocks.downsampling import downsample
from bioimageflow_nb.blocks.errors import RunnerError
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.operation import reattach
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.runner import get_runner

_MODULES = ("evaluation", "filters", "morphology", "segmentation", "stats")

__all__ = [
    "RunOptions",
    "RunnerError",
    "copy",
    "downsample",
    "evaluation",
    "filters",
    "get_runner",
    "map_blocks",
    "morphology",
    "reattach",
    "segmentation",
    "stats",
    "to_roi",
]


def __getattr__(name: str) -> ModuleType:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
