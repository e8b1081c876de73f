"""One row of a `BlockTool`: its blocks, their journal, and the arrays that they fill."""

import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.blocks import Blocks, checkpoint_of, open_block_inputs
from bioimageflow_nb.authoring.image_fields import output_path
from bioimageflow_nb.blocks import get_runner, to_roi
from bioimageflow_nb.blocks.common import chunks_for
from bioimageflow_nb.blocks.copying import convert
from bioimageflow_nb.blocks.grid import make_blocking
from bioimageflow_nb.blocks.operation import spread_options
from bioimageflow_nb.core import Arguments
from bioimageflow_nb.execution import Monitor, current_monitor, monitored
from bioimageflow_nb.sources import Source, as_source, create_source, open_source
from bioimageflow_nb.sources.indexing import Array, Roi
from bioimageflow_nb.sources.kernels import relative, widen
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.views import names_of_channels
from bioimageflow_nb.store.segments import Segments
from bioimageflow_nb.tools import images

type _Results = dict[str, tuple[Array, str]]  # Each output's values and axes.

_STORED_ORDER = "TCZYX"


class BlockRun:
    def __init__(self, tool: BlockTool, arguments: Arguments) -> None:
        self._blocks = blocks = Blocks(tool, arguments, open_block_inputs(tool, arguments))
        self._name, self._arguments = type(tool).__name__, arguments
        self._grid, self._first, self._block_shape = blocks.grid, blocks.first, blocks.shape
        self._count: int = make_blocking(self._grid.shape, self._block_shape).number_of_blocks

    def run(self, task: Any) -> dict[str, Path]:
        """The path of each output."""
        if self._count == 1:
            return {name: self._save(name, *result) for name, result in self._first_results().items()}
        with checkpoint_of(task) as folder:
            return self._run_blocks(folder)

    def _run_blocks(self, checkpoint: Path) -> dict[str, Path]:
        folder = checkpoint / "x".join(map(str, self._block_shape))
        paths = {name: folder / f"{name}.ome.zarr" for name in self._blocks.output_kinds}
        first = cache(self._first_results)
        if spread_options():  # Tasks keep journals of their own, by stage, so there every try has the same two stages.
            first()
        with closing(Segments(str(folder / "done"))) as journal:
            done = set(journal.read())
            if not done or not all(path.exists() for path in paths.values()):
                shutil.rmtree(folder, ignore_errors=True)
                self._begin(paths, first())
                journal.append(0)
                done = {0}
            targets = {name: open_source(path, mode="r+") for name, path in paths.items()}
            remaining = [block_id for block_id in range(self._count) if block_id not in done]
            if spread_options():
                self._map(self._fill_block, remaining, list(targets.values()))
            else:
                self._on_threads(remaining, list(targets.values()), journal)
        return {name: self._deliver(name, paths[name], target, first) for name, target in targets.items()}

    def _first_results(self) -> _Results:
        if self._count > 1 and spread_options():
            return self._map(self._compute_block, [0])[0]
        return self._compute(self._first_block())

    def _begin(self, paths: dict[str, Path], first: _Results) -> None:
        """Create the outputs, whose types and channels the first block's results tell."""
        roi = self._first_block()
        grid_axes = self._grid.axes or ""
        sizes = dict(zip(grid_axes, self._grid.shape, strict=True))
        chunks = dict(zip(grid_axes, chunks_for(self._block_shape, self._grid.shape), strict=True))
        for name, (array, axes) in first.items():
            stored = "".join(axis for axis in _STORED_ORDER if axis in axes.replace("S", "C"))
            channels = array.shape[axis] if (axis := channel_axis(axes)) is not None else 0
            target = create_source(
                paths[name],
                [sizes.get(axis, channels) for axis in stored],
                "uint8" if array.dtype == bool else array.dtype,
                [chunks.get(axis, 1) for axis in stored],
                axes=stored,
                info=self._described(array, axes).info,
                channel_names=names_of_channels(self._described(array, axes)) or None,
            )
            self._write(target, roi, array, axes)

    def _map(self, function: Callable[..., Any], block_ids: list[int], outputs: Sequence[Source] = ()) -> list[Any]:
        backend = spread_options()
        options = {"block_shape": self._block_shape, "block_ids": block_ids, "num_workers": backend.get("num_workers")}
        runner = get_runner(backend.get("job_type", "local"), backend.get("job_config"))
        # The outputs may have channels, which the grid has not, so the function is handed them rather than the runner.
        function = partial(function, targets=outputs)
        return runner.run(function, [self._grid], name=self._name, has_return_val=not outputs, **options) or []

    def _on_threads(self, block_ids: list[int], outputs: list[Source], journal: Segments) -> None:
        def fill_and_journal(block: Any, *_: object, targets: Sequence[Source]) -> None:
            self._fill_block(block, targets=targets)
            with journaling:
                journal.append(blocking.coordinates_to_block_id(block.begin))

        def report(name: str | None, current: int | None, total: int | None) -> None:
            if outer is not None and current is not None and total is not None:
                outer.report(name, self._count - total + current, self._count)

        blocking = make_blocking(self._grid.shape, self._block_shape)
        outer, journaling = current_monitor(), threading.Lock()
        with monitored(outer and Monitor(outer.cancel, report, outer.workers)):
            self._map(fill_and_journal, block_ids, outputs)

    def _compute_block(self, block: Any, *_: object, targets: object) -> _Results:
        return self._compute(to_roi(block))

    def _fill_block(self, block: Any, *_: object, targets: Sequence[Source]) -> None:
        for target, (array, axes) in zip(targets, self._compute(to_roi(block)).values(), strict=True):
            self._write(target, to_roi(block), array, axes)

    def _compute(self, roi: Roi) -> _Results:
        outer = widen(roi, self._blocks.halo, self._grid.shape)
        results = self._blocks.process(outer).items()
        return {name: (array[self._blocks.along(axes, relative(roi, outer))], axes) for name, (array, axes) in results}

    def _write(self, target: Source, roi: Roi, array: Array, axes: str) -> None:
        order = [axes.replace("S", "C").index(axis) for axis in target.axes or ""]
        target[self._blocks.along(target.axes, roi)] = convert(array.transpose(order), target.dtype)

    def _deliver(self, name: str, path: Path, target: Source, first: Callable[[], _Results]) -> Path:
        if target.size <= images.SMALL_VOXELS:
            axes = target.axes or ""
            if "C" in axes:  # The channels go back to where the function has them, which only a result tells.
                _, axes = first()[name]
            return self._save(name, images.from_ome_order(target, axes)[...], axes)
        final = self._path(name).with_suffix(".ome.zarr")
        shutil.rmtree(final, ignore_errors=True)  # A task that is run again finds what it delivered before.
        return path.replace(final)

    def _save(self, name: str, array: Array, axes: str) -> Path:
        return images.save(self._path(name), self._described(array, axes))

    def _described(self, array: Array, axes: str) -> Source:
        source = as_source(array)
        source.info = self._first.info.updated(axes=axes)
        return source

    def _first_block(self) -> Roi:
        return tuple(slice(0, min(side, size)) for side, size in zip(self._block_shape, self._grid.shape, strict=True))

    def _path(self, name: str) -> Path:
        return output_path(self._arguments, name)
