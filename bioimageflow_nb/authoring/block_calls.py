"""One row of a tool with a halo: a call for each block, and the images that the blocks fill."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.authoring.axes import (
    Place,
    blank,
    check_same_grid,
    index_of,
    part_of,
    places,
    reporting,
    sizes_along,
    with_info,
)
from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.calls import Assembly
from bioimageflow_nb.authoring.image_fields import image_kinds, output_path
from bioimageflow_nb.authoring.inputs import Row, as_given
from bioimageflow_nb.authoring.results import as_stored, checked_axes, one_reading
from bioimageflow_nb.authoring.writing import Writer
from bioimageflow_nb.blocks import to_roi
from bioimageflow_nb.blocks.copying import convert
from bioimageflow_nb.blocks.grid import choose_block_shape, per_axis
from bioimageflow_nb.blocks.operation import spread_options
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation import stitch_segmentation
from bioimageflow_nb.blocks.segmentation.whole_objects import keep_whole_objects
from bioimageflow_nb.core import Arguments, IOModel
from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, roi_shape, widen
from bioimageflow_nb.sources import ArrangedSource, ChannelSource, Source, SourceSpec
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.store.files import unique_name

type _Results = dict[str, tuple[Array, str]]  # Each output's values and axes.

_CACHE_BYTES = 2**27


def run_block_tool(tool: BlockTool, arguments: Arguments, task: Any) -> dict[str, Path]:
    """The path of each output. Called outside a workflow, a tool has no task and nothing to resume."""
    row = Row(tool, arguments, tool.per or ("frame" if tool.stitch else None))
    start = dict.fromkeys(row.split, 0)
    check_same_grid({row.values[name]: part_of(source, start) for name, source in row.sources.items()})
    paths = {name: output_path(arguments, name) for name in image_kinds(tool.Outputs)}
    # Stitching numbers the objects of the whole image, so what is kept of it is the segmented blocks.
    with Writer((lambda: task.checkpoint_dir) if task and not tool.stitch else None) as writer:
        (_stitch if tool.stitch else _fill)(tool, row, writer, paths, task)
    return {name: writer.paths[path] for name, path in paths.items()}


def _fill(tool: BlockTool, row: Row, writer: Writer, paths: dict[str, Path], _task: Any) -> None:
    blocks, options = _Blocks(tool, row, {}), spread_options()
    grid, start = blocks.grid, dict.fromkeys(row.split, 0)
    corner = tuple(slice(0, min(side, size)) for side, size in zip(blocks.shape, grid.shape, strict=True))
    is_one_block = roi_shape(corner) == grid.shape
    # The first block tells the types and channels of the outputs.
    first: dict[int, _Results] = {}
    if options and not is_one_block:
        only_first = options | {"block_shape": blocks.shape, "block_ids": [0]}
        run_blocks(blocks.compute_block, [grid], name=row.name, on_result=first.__setitem__, **only_first)
    else:
        first[0] = blocks.compute(corner)
    given = blocks.shape if blocks.is_shape_stated else None
    sizes, targets = sizes_along(blocks.grid_axes, [grid]), []
    for name, (array, axes) in first[0].items():
        info = blocks.lead.info.updated(axes=axes)
        if is_one_block:
            writer.store(paths[name], row.restated(with_info(array, info), start))
            continue
        like = row.restated(blank([sizes.get(*pair) for pair in zip(axes, array.shape, strict=True)], info), start)
        block = dict(zip(blocks.grid_axes, given, strict=True)) if given else None
        target = writer.create(paths[name], like, array.dtype, block=block, is_slow=True)
        targets.append(ArrangedSource(target, blocks.channels_first(axes)))
    if targets:
        options["block_shape"] = choose_block_shape(grid, targets, given, halo=blocks.halo)
        run_blocks(partial(blocks.fill_block, corner, first[0]), [grid], targets, name=row.name, **options)


def _stitch(tool: BlockTool, row: Row, writer: Writer, paths: dict[str, Path], task: Any) -> None:
    labels = Assembly(row, writer, *next(iter(paths.items())))
    checkpoint = task.checkpoint_dir if task else Path(writer.enter_context(tempfile.TemporaryDirectory()))
    for number, place in enumerate(reporting(places(row.split))):
        blocks = _Blocks(tool, row, place)
        target = labels.room(place, "uint32", blocks.grid)
        segmented = _Segmented(blocks, checkpoint / str(number))
        if tool.stitch == "whole":
            keep_whole_objects(segmented, blocks.shape, blocks.halo, target)
        else:
            stitch_segmentation(segmented, np.asarray, blocks.shape, blocks.halo, target)
        labels.put(place, target, "labels")


class _Blocks:
    """The tool's answer for any region of a row's images, or of their part at `place`. It travels to tasks.

    Attributes:
        lead: The first of the images that have the most axes.
        grid: That image without its channels, along whose axes blocks are cut.
        shape: Of a block without its halo.
    """

    def __init__(self, tool: BlockTool, row: Row, place: Place) -> None:
        sources = {name: part_of(source, place) for name, source in row.sources.items()}
        self._tool, self._name, self._roles = tool, row.name, row.roles
        self._split = {} if place else row.split
        self._sources = {name: source.cached(_CACHE_BYTES) for name, source in sources.items()}
        # A task opens the files anew, and then lacks the axes that were inferred.
        self._axes = {name: source.axes for name, source in sources.items()}
        self.lead = max(sources.values(), key=lambda source: len(self._split.keys() & set(source.axes or "")))
        self._lead_axes = self.lead.axes or ""
        if not self._split.keys() <= set(self._lead_axes):
            raise ValueError(f"One of the images of {row.name} must have all of the axes {', '.join(self._split)}.")
        self.grid = self.lead if channel_axis(self.lead.axes) is None else ChannelSource(self.lead, 0)
        self.grid_axes, start = self.grid.axes or "", dict.fromkeys(row.split, 0)
        self._inner = "".join(axis for axis in self.grid_axes if axis not in self._split)
        self._values = row.values | row.infos(place or start)
        parts = places(self._split) if tool._from_whole else ()
        self._from_whole = {tuple(each.values()): row.from_whole(tool._from_whole, place | each) for each in parts}
        self._result_axes = {name: row.stated_axes(name) for name in image_kinds(tool.Outputs)}
        if (halo := row.stated("halo", start)) is None:
            halo = tool.halo(Arguments(**row.values)) if callable(tool.halo) else tool.halo
        self.halo = self._spread(np.ceil(halo).astype(int).tolist(), "halo", 0)
        stated = row.stated("block_shape", start) if tool.block_shape is None else tool.block_shape
        self.is_shape_stated = stated is not None
        given = None if stated is None else self._spread(stated, "block_shape", 1)
        self.shape = choose_block_shape(self.grid, (), given, halo=self.halo)

    def channels_first(self, axes: str) -> str:
        return "".join(axis for axis in axes if axis not in self.grid_axes) + self.grid_axes

    def compute_block(self, block: Any, *_: object) -> _Results:
        return self.compute(to_roi(block))

    def fill_block(
        self, corner: Roi, first: _Results, block: Any, _: object, targets: Sequence[Source], __: object
    ) -> None:
        roi = to_roi(block)
        results = first if roi == corner else self.compute(roi)
        for target, (array, axes) in zip(targets, results.values(), strict=True):
            order = self.channels_first(axes)
            target[self._along(order, roi)] = convert(array.transpose([*map(axes.index, order)]), target.dtype)

    def compute(self, roi: Roi) -> _Results:
        outer = widen(roi, self.halo, self.grid.shape)
        results = self.process(outer).items()
        return {name: (array[self._along(axes, relative(roi, outer))], axes) for name, (array, axes) in results}

    def process(self, roi: Roi) -> _Results:
        """What the tool makes of a region, with a call for each of its frames or planes."""
        arrays = {name: source[self._along(self._axes[name], roi)] for name, source in self._sources.items()}
        sizes = dict(zip(self.grid_axes, roi_shape(roi), strict=True))
        split = {axis: sizes.get(axis, size) for axis, size in self._split.items()}
        corner = {axis: part.start for axis, part in zip(self.grid_axes, roi, strict=True)}
        inner = tuple(sizes[axis] for axis in self._inner)
        calls = [self._call(arrays, corner, place, inner) for place in places(split)]
        if not split:
            return calls[0]
        results = {}
        for name, (part, axes) in calls[0].items():
            array, axes = np.stack([call[name][0] for call in calls]), "".join(split) + axes
            checked_axes(axes, shape := (*split.values(), *part.shape), f"Output '{name}' of {self._name}")
            order = "".join(sorted(axes, key=self._lead_axes.find)) if set(axes) <= set(self._lead_axes) else axes
            results[name] = array.reshape(shape).transpose([*map(axes.index, order)]), order
        return results

    def _call(self, arrays: dict[str, Array], corner: Place, place: Place, shape: Shape) -> _Results:
        given = {
            name: as_given(each[index_of(self._axes[name], place)], self._roles[name]) for name, each in arrays.items()
        }
        given |= self._from_whole.get(tuple(corner.get(axis, 0) + each for axis, each in place.items()), {})
        with in_turn(unless=self._tool.thread_safe):
            returned = self._tool.process_block(Arguments(**self._values | given))
        kinds, results = image_kinds(self._tool.Outputs), {}
        if not isinstance(returned, IOModel) and len(kinds) > 1:
            raise TypeError(f"{self._name} has several outputs, so it must return self.Outputs(...) of arrays.")
        for name, kind in kinds.items():
            what = f"Output '{name}' of {self._name}"
            array = as_stored(getattr(returned, name) if isinstance(returned, IOModel) else returned, kind, what)
            # Later blocks are read like the first, though a small one at the edge may fit another reading too.
            axes = self._result_axes[name] = self._axes_of(array.shape, shape, self._result_axes[name], what)
            results[name] = array, axes
        return results

    def _axes_of(self, got: Shape, shape: Shape, known: str | None, what: str) -> str:
        inner, own = self._inner, "".join(axis for axis in self._lead_axes if axis not in self._split)
        choices = [known] if known else [inner, *([own] if own != inner else [f"C{inner}", f"{inner}C"])]
        wanted = list(zip(inner, shape, strict=True))
        readings = [
            axes
            for axes in choices
            if len(axes) == len(got) and [pair for pair in zip(axes, got, strict=True) if pair[0] not in "CS"] == wanted
        ]
        if not readings:
            axes = f", and the axes {known}" if known else ""
            raise ValueError(f"{what} must have the shape of the block that it was given, {shape}{axes}; got {got}.")
        return one_reading(readings, got, what)

    def _along(self, axes: str | None, roi: Roi) -> Roi:
        """A region of the grid as an index into an array with these axes."""
        return index_of(axes, dict(zip(self.grid_axes, roi, strict=True)))

    def _spread(self, value: Any, name: str, other: int) -> Shape:
        """From a number for each axis that a call sees, one for each axis of the grid."""
        numbers = dict(zip(self._inner, per_axis(value, len(self._inner), name, other), strict=True))
        return tuple(numbers.get(axis, other) for axis in self.grid_axes)


class _Segmented(Source):
    """Reading a region segments it, unless an earlier try has."""

    def __init__(self, blocks: _Blocks, folder: Path) -> None:
        super().__init__(blocks.grid.shape, "uint64")
        self._blocks, self._folder = blocks, folder
        folder.mkdir(exist_ok=True)

    def to_spec(self) -> SourceSpec:
        return SourceSpec(_Segmented, {"blocks": self._blocks, "folder": self._folder})

    def _getitem(self, roi: Roi) -> Array:
        kept = self._folder / ("_".join(f"{part.start}-{part.stop}" for part in roi) + ".npz")
        if kept.exists():
            with np.load(kept) as stored:
                return stored["labels"]
        ((labels, _),) = self._blocks.process(roi).values()
        # Small blocks with a wide halo may be the same region, and be here at once.
        draft = kept.with_stem(f"{kept.stem}.{unique_name()}")
        np.savez_compressed(draft, labels=labels)
        once_free(draft.replace, kept)
        return labels
