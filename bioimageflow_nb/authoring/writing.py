"""Store an image in the format that suits its size, and take up a large one where an earlier try has left it."""

import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.authoring.axes import from_ome_order, in_ome_order, with_info
from bioimageflow_nb.blocks import copy
from bioimageflow_nb.blocks.common import chunks_for, temporary_array
from bioimageflow_nb.blocks.copying import store
from bioimageflow_nb.blocks.finished import keeping_blocks
from bioimageflow_nb.blocks.grid import BLOCK_VOXELS
from bioimageflow_nb.blocks.operation import current_run, spread_options
from bioimageflow_nb.core.disk.busy_files import once_free, remove_folder
from bioimageflow_nb.execution import current_monitor
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source, create_source, open_source, write_tiff
from bioimageflow_nb.sources.arrays import ArraySource
from bioimageflow_nb.sources.creating import shards_to_spare_files

# Up to here an image is held in memory and stored as a TIFF. A larger one goes block by block into an OME-Zarr.
SMALL_VOXELS = 2**25
_SAMPLING_STEP = 61  # A prime, so that it seldom keeps to a few columns.


class Writer(ExitStack):
    """Hands out arrays to fill, which lie at their `paths` once the `with` block has ended without an error.

    Args:
        checkpoint: Gives the folder that the next try finds again. By default it is that of a repeatable tool's row.

    Attributes:
        paths: For each path that was asked for, the one that its image gets, whose suffix may differ.
    """

    def __init__(self, checkpoint: Callable[[], Path] | None = None) -> None:
        super().__init__()
        monitor = current_monitor()
        self.paths: dict[Path, Path] = {}
        self._checkpoint = checkpoint or (monitor.checkpoint if monitor else None)
        self._folder: Path | None = None
        self._drafts: list[Source] = []
        self._deliveries: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        if error[0] is None:
            if self._folder and (self._folder / "done").exists():  # First, since it vouches for every draft.
                once_free((self._folder / "done").rename, self._folder / "spent")
            for deliver in self._deliveries:
                deliver()

    def abandon(self) -> None:
        """Deliver nothing, and keep what is finished for the next try."""
        self._folder, self._deliveries = None, []

    def store(self, path: Path, image: Source) -> None:
        if image.size > SMALL_VOXELS:
            copy(image, self.create(path, image, image.dtype))
        else:
            self.paths[path] = _write_tiff(path, image)

    def create(
        self,
        path: Path,
        like: Source,
        dtype: DTypeLike,
        *,
        block: Mapping[str, int] | None = None,
        may_shard: bool = True,
        is_slow: bool = False,
    ) -> Source:
        """An array of zeros with the shape and the description of `like`.

        Args:
            path: That of the TIFF.
            like: An image with named axes.
            dtype: The type of the array.
            block: By axis, the size of the blocks that will be written, if they are not the usual ones.
            may_shard: Whether chunks may share a file, where there would be very many.
            is_slow: Keep the finished blocks of a small image too.
        """
        is_small, run = like.size <= SMALL_VOXELS, current_run.get()
        self.paths[path] = final = path if is_small else path.with_suffix(".ome.zarr")
        if is_small and not (is_slow and (run or self._checkpoint)):
            array = with_info(np.zeros(like.shape, dtype), like.info)
        else:
            create = partial(_create_zarr, in_ome_order(like), dtype, block, may_shard)
            if run:  # Tasks keep journals of their own.
                stored = run.next_array(create) if is_small else run.create_once(final, create)
            elif self._checkpoint:
                stored, draft = self._draft(self._checkpoint(), final, create)
                self._deliveries += [] if is_small else [partial(_move, draft, final)]
            else:
                stored = create(final)
            array = from_ome_order(stored, like.axes or "")
            array.info = like.info
        self._deliveries += [partial(_write_tiff, path, array)] if is_small else []
        return array

    def _draft(self, checkpoint: Path, final: Path, create: Callable[[Path], Source]) -> tuple[Source, Path]:
        if self._folder is None:
            self._folder = checkpoint / f"{zlib.crc32(os.fsencode(final.name)):08x}"  # Windows allows no long path.
            if self._folder.exists() and not (self._folder / "done").exists():
                remove_folder(self._folder)
            self.enter_context(keeping_blocks(self._drafts, self._folder / "done"))
        draft, created = (self._folder / f"{len(self._drafts)}.{suffix}" for suffix in ("ome.zarr", "created"))
        if not created.exists():
            remove_folder(draft)
        self._drafts.append(open_source(draft, mode="r+") if created.exists() else create(draft))
        created.touch()
        return self._drafts[-1], draft


def save(path: Path, image: Source) -> Path:
    """Store a source, which may compute its pixels as they are read. Returns the path, whose suffix may differ."""
    with Writer() as writer:
        writer.store(path, image)
    return writer.paths[path]


def fill(target: Source, image: Source, *, voxels_read_for_each: int) -> Source:
    """Copy an image that reads many voxels for each of its own, in blocks that are smaller by as much."""
    options: Any = {} if isinstance(target, ArraySource) else spread_options()
    return store(image, target, options, name="Copy", voxels=max(1, BLOCK_VOXELS // voxels_read_for_each))


def scratch(like: Source, dtype: DTypeLike) -> AbstractContextManager[Source]:
    """A temporary array of zeros with the shape of one frame, on disk if it is large."""
    return temporary_array(like.shape, dtype, (128 if like.ndim == 3 else 1024,) * like.ndim, spread_options())


def _create_zarr(
    like: Source, dtype: DTypeLike, block: Mapping[str, int] | None, may_shard: bool, path: Path
) -> Source:
    chunks, shards = None, shards_to_spare_files(like.shape, like.axes or "") if may_shard else None
    if block:
        sides = [block.get(axis, 1) for axis in like.axes or ""]
        chunks = chunks_for(sides, like.shape)
        shards = shards and tuple(side // chunk * chunk for side, chunk in zip(sides, chunks, strict=True))
    dtype = "uint8" if np.dtype(dtype) == bool else dtype
    return create_source(path, like.shape, dtype, chunks, shards, info=like.info, overwrite=True)


def _move(draft: Path, path: Path) -> None:
    remove_folder(path)  # A task that is run again finds what it delivered before.
    once_free(draft.replace, path)


def _write_tiff(path: Path, image: Source) -> Path:
    array = image[...]
    # Fiji reads 32-bit integers as floats and 64-bit ones not at all, so they are narrowed where they fit.
    if array.dtype.kind == "u" and array.itemsize > 2:
        array = array.astype(np.promote_types(np.min_scalar_type(array.max()), np.uint16), copy=False)
    elif array.dtype == np.int64 and array.min() >= -(2**31) and array.max() < 2**31:
        array = array.astype(np.int32)
    write_tiff(path, array, info=image.info, compress=_is_mostly_runs(array))
    return path


def _is_mostly_runs(array: Array) -> bool:
    """Masks and labels are, and shrink many times in no time. A camera's noise shrinks little, and slowly."""
    if array.dtype.kind == "f" or array.itemsize > 4:
        return False
    flat = array.reshape(-1)
    here, beside = flat[:-1:_SAMPLING_STEP], flat[1::_SAMPLING_STEP]
    return 2 * int(np.count_nonzero(here == beside)) > here.size
