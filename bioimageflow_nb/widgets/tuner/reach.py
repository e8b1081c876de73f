"""How far around a region a tool must see, to give there just what it gives on the whole image."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from bioimageflow_nb.authoring import BlockTool
from bioimageflow_nb.authoring.inputs import Row
from bioimageflow_nb.core import Arguments
from bioimageflow_nb.tools import ExtractChannel, GaussianSmooth, MedianFilter, Project, Threshold
from bioimageflow_nb.tools.filtering.filters import widths_in_space
from bioimageflow_nb.workflow.regions import Margin
from bioimageflow_nb.workflow.trial import Reach

# A Gaussian's kernel ends within this many sigmas.
_SIGMAS = 4


def reach_of(tool: Any) -> Reach | None:
    """None for a tool that may depend on all of the image, which is any that is not known to stay near a pixel.

    A user's tool says that it does by its halo.
    """
    if isinstance(tool, BlockTool) and type(tool).process_row is BlockTool.process_row and not tool.stitch:
        return functools.partial(_halo, tool)
    built_in: dict[type, Reach] = {
        ExtractChannel: lambda _: {},
        GaussianSmooth: functools.partial(_widths, tool, "sigma", _SIGMAS),
        MedianFilter: functools.partial(_widths, tool, "radius", 1),
        Project: lambda values: {values["axis"]: math.inf},
        Threshold: lambda values: None if values["value"] is None or values["method"] == "local" else {},
    }
    return built_in.get(type(tool))


def _widths(tool: Any, name: str, factor: float, values: Mapping[str, Any]) -> Margin:
    row = Row(tool, Arguments(**values), tool.per)
    image = row.sources["image"]
    widths = widths_in_space(image, row.values[name], name)
    return {axis: math.ceil(factor * width) for axis, width in zip(image.axes or "", widths, strict=True)}


def _halo(tool: BlockTool, values: Mapping[str, Any]) -> Margin | None:
    row = Row(tool, Arguments(**values), tool.per)
    if (halo := row.stated("halo", dict.fromkeys(row.split, 0))) is None:
        halo = tool.halo(Arguments(**row.values)) if callable(tool.halo) else tool.halo
    axes = [axis for axis in (row.first and row.first.axes) or "" if axis not in (*row.split, "C", "S")]
    pixels = list(halo) if hasattr(halo, "__len__") else [halo] * len(axes)
    return dict(zip(axes, map(math.ceil, pixels), strict=True)) if len(pixels) == len(axes) else None
