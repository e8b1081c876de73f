"""The images of one row of a `BlockTool`, and the tool's answer for any region of them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.authoring.arrays import as_given, as_stored, open_inputs
from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.image_fields import image_kinds
from bioimageflow_nb.blocks.grid import choose_block_shape, per_axis
from bioimageflow_nb.core import Arguments, IOModel
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.sources import ChannelSource, Source
from bioimageflow_nb.sources.indexing import Array, Roi
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.tools.images import check_same_grid

_CACHE_BYTES = 2**27


class Blocks:
    """
    Attributes:
        grid: The first image without its channels, along whose axes blocks are cut.
        shape: Of a block without its halo.
    """

    def __init__(self, tool: BlockTool, arguments: Arguments, sources: dict[str, Source]) -> None:
        self._tool, self._arguments = tool, arguments
        self._input_kinds, self.output_kinds = image_kinds(tool.Inputs), image_kinds(tool.Outputs)
        self._sources = {name: source.cached(_CACHE_BYTES) for name, source in sources.items()}
        # A task opens the files anew, and then lacks the axes that were inferred.
        self._axes = {name: source.axes for name, source in sources.items()}
        self.first = next(iter(sources.values()))
        self.grid = without_channels(self.first)
        self._grid_axes, self._first_axes = self.grid.axes or "", self.first.axes or ""
        halo = tool.halo(arguments) if callable(tool.halo) else tool.halo
        self.halo = per_axis(np.ceil(halo).astype(int).tolist(), self.grid.ndim, "halo")
        self.shape = choose_block_shape(self.grid, (), tool.block_shape, halo=self.halo)

    def process(self, roi: Roi) -> dict[str, tuple[Array, str]]:
        """What the tool makes of a region: each output's pixels, and their axes."""
        blocks = {
            name: as_given(source[self.along(self._axes[name], roi)], self._input_kinds[name])
            for name, source in self._sources.items()
        }
        with in_turn(unless=self._tool.thread_safe):
            returned = self._tool.process_block(Arguments(**(vars(self._arguments) | blocks)))
        tool_name = type(self._tool).__name__
        if not isinstance(returned, IOModel) and len(self.output_kinds) > 1:
            raise TypeError(f"{tool_name} has several outputs, so it must return self.Outputs(...) of arrays.")
        results = {}
        for name, kind in self.output_kinds.items():
            what = f"Output '{name}' of {tool_name}"
            array = as_stored(getattr(returned, name) if isinstance(returned, IOModel) else returned, kind, what)
            results[name] = array, self._axes_of(array, tuple(part.stop - part.start for part in roi), what)
        return results

    def along(self, axes: str | None, roi: Roi) -> Roi:
        """A region of the grid as an index into an array with these axes."""
        parts = dict(zip(self._grid_axes, roi, strict=True))
        return tuple(parts.get(axis, slice(None)) for axis in axes or "")

    def _axes_of(self, array: Array, shape: tuple[int, ...], what: str) -> str:
        grid_axes = self._grid_axes
        if array.shape == shape:
            return grid_axes
        own = channel_axis(self._first_axes)
        for position in (own,) if own is not None else (0, len(shape)):
            if array.shape[:position] + array.shape[position + 1 :] == shape:
                return self._first_axes if own is not None else f"{grid_axes[:position]}C{grid_axes[position:]}"
        raise ValueError(f"{what} must have the shape of the block that it was given, {shape}; got {array.shape}.")


def open_block_inputs(tool: BlockTool, arguments: Arguments) -> dict[str, Source]:
    values = vars(arguments)
    sources = open_inputs(values, image_kinds(tool.Inputs), arguments.channel if tool._picks_channel else None)
    check_same_grid({values[name]: source for name, source in sources.items()})
    return sources


def without_channels(source: Source) -> Source:
    return source if channel_axis(source.axes) is None else ChannelSource(source, 0)


@contextmanager
def checkpoint_of(task: Any) -> Iterator[Path]:
    """Where finished blocks are kept. Called outside a workflow, a tool has no task and nothing to resume."""
    if task is not None:
        yield task.checkpoint_dir
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
