"""One row of a `BlockTool` that segments: each block by itself, and then the objects joined across the seams."""

from pathlib import Path
from typing import Any

import numpy as np

from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.blocks import Blocks, checkpoint_of, open_block_inputs, without_channels
from bioimageflow_nb.authoring.image_fields import image_kinds, output_path
from bioimageflow_nb.blocks.segmentation import stitch_segmentation
from bioimageflow_nb.core import Arguments
from bioimageflow_nb.sources import Source, SourceSpec
from bioimageflow_nb.sources.indexing import Array, Roi
from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.tools import images


def run_tiled(tool: BlockTool, arguments: Arguments, task: Any) -> dict[str, Path]:
    sources, (output,) = open_block_inputs(tool, arguments), image_kinds(tool.Outputs)

    def write(labels: Source) -> None:
        for time, (target, *frames) in images.timed_frames(labels, *sources.values()):
            blocks = Blocks(tool, arguments, dict(zip(sources, frames, strict=True)))
            segmented = _Segmented(blocks, checkpoint / str(time or 0))
            stitch_segmentation(segmented, np.asarray, blocks.shape, blocks.halo, target)

    with checkpoint_of(task) as checkpoint:
        grid = without_channels(next(iter(sources.values())))
        return {output: images.fill(output_path(arguments, output), grid, "uint32", write)}


class _Segmented(Source):
    """Reading a region segments it, unless an earlier try has."""

    def __init__(self, blocks: Blocks, folder: Path) -> None:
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
        draft.replace(kept)
        return labels
