"""What all operations share, so that each says only what is its own."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bioimageflow_nb.blocks.grid import BLOCK_VOXELS, choose_block_shape, per_axis, to_roi
from bioimageflow_nb.blocks.job import check_sources
from bioimageflow_nb.blocks.operation import current_run
from bioimageflow_nb.blocks.options import RunOptions, check_options, is_local
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.execution.config import tmp_root_of
from bioimageflow_nb.kernels.regions import Roi, Shape
from bioimageflow_nb.sources import Source, SourceLike, as_source, create_source

_TEMPORARY_BYTES_IN_MEMORY = 2**27


def is_direct(source: Source, options: RunOptions) -> bool:
    """Whether to process `source` in one piece, without the runner. This checks `options` too."""
    check_options(options)
    asks_for_blocks = options.get("block_shape") is not None or options.get("block_ids") is not None
    return source.size <= BLOCK_VOXELS and not asks_for_blocks and is_local(options)


def get_mask(source: Source, options: RunOptions) -> Source | None:
    """The `mask` of `options`, checked to have the shape of `source`."""
    if (given := options.get("mask")) is None:
        return None
    mask = as_source(given)
    check_sources([source], mask=mask)
    return mask


def whole(source: Source) -> Roi:
    return tuple(slice(0, size) for size in source.shape)


def read_mask(mask: Source | None, roi: Roi) -> NDArray[np.bool_] | None:
    """Which voxels of `roi` count, or `None` if all do."""
    if mask is None:
        return None
    inside = mask[roi].astype(bool, copy=False)
    return None if inside.all() else inside


def write_masked(output: Source, roi: Roi, values: NDArray[Any], inside: NDArray[np.bool_] | None) -> None:
    """Write `values` where `inside` is set, and leave the rest of `roi` as it is."""
    output[roi] = values if inside is None else np.where(inside, values.astype(output.dtype, copy=False), output[roi])


def reduce_blocks[Total, Part](
    function: Callable[..., Part | None],
    *inputs: SourceLike,
    merge: Callable[[Total, Part], Total],
    initial: Total,
    name: str,
    **options: Unpack[RunOptions],
) -> Total:
    """Fold `function(*arrays)` of each block into `initial`, in block order.

    `function` gets one array for each input, never an empty one. Where a mask covers part of a block, it gets the
    voxels inside as flat arrays. It must not change them, and may return `None` for "nothing here".

    >>> import operator
    >>> int(reduce_blocks(np.sum, np.eye(4), merge=operator.add, initial=0, name="Sum", block_shape=(2, 2)))
    4
    """
    sources = tuple(map(as_source, inputs))
    total = initial

    def summarize(roi: Roi, sources: Sequence[Source], mask: Source | None) -> Part | None:
        inside = read_mask(mask, roi)
        if inside is None:
            return function(*(source[roi] for source in sources))
        return function(*(source[roi][inside] for source in sources)) if inside.any() else None

    def fold(block_id: int, part: Part) -> None:
        nonlocal total
        total = merge(total, part)

    if not is_direct(sources[0], options):
        # Nothing is written and there is no halo, so smaller blocks cost no time, and spare memory.
        given = options.get("block_shape")
        options["block_shape"] = choose_block_shape(sources[0], (), given, voxels=BLOCK_VOXELS // 2)
        run_blocks(
            lambda block, inputs, _, mask: summarize(to_roi(block), inputs, mask),
            sources,
            name=name,
            on_result=fold,
            skip_empty=False,  # `summarize` skips them itself, which reads the mask once.
            **options,
        )
        return total
    check_sources(sources)
    mask = get_mask(sources[0], options)
    part = summarize(whole(sources[0]), sources, mask) if sources[0].size else None
    return initial if part is None else merge(initial, part)


def prepare_output(
    output: SourceLike | None,
    shape: Shape,
    dtype: DTypeLike,
    *,
    inputs: Sequence[Source | None] = (),
    like: Source | None = None,
    block_shape: Sequence[int] | None = None,
) -> tuple[Any, Source]:
    """Allocate, create or check the output of an operation.

    Args:
        output: `None` for a new NumPy array of zeros, a path that does not exist yet for a new stored array, or an
            existing array. The type of an existing array is for the operation to check.
        shape: The shape that the output must have.
        dtype: The type of a new output.
        inputs: What the operation reads, the mask included. The output must be none of them.
        like: The source whose description a new stored array takes.
        block_shape: The caller's, if any, so that a new stored array gets chunks that it may write.

    Returns:
        What the operation returns to its caller, and the same array as a source to write to.
    """
    if output is None:
        array = np.zeros(shape, dtype)
        return array, as_source(array)
    if isinstance(output, str | Path):
        chunks = None if block_shape is None else chunks_for(block_shape, shape)
        create = partial(_create, shape=shape, dtype=dtype, like=like, chunks=chunks)
        if (run := current_run.get()) is not None and run.new_output == Path(output).resolve():
            output = run.create_once(run.new_output, create)
        else:
            output = create(Path(output))
    target = as_source(output)
    if target.shape != tuple(shape):
        raise ValueError(f"The output must have shape {tuple(shape)}; got {target.shape}.")
    check_sources([], [target])
    for source in inputs:
        if source is not None:
            check_sources([source], [target])
    return output, target


def _create(path: Path, shape: Shape, dtype: DTypeLike, like: Source | None, chunks: Shape | None) -> Source:
    if path.exists():
        raise FileExistsError(f"{path} exists. To overwrite its pixels, pass open_source({str(path)!r}, mode='r+').")
    info = like.info if like is not None and like.ndim == len(shape) else None
    return create_source(path, shape, dtype, chunks, info=info)


@contextmanager
def temporary_array(shape: Shape, dtype: DTypeLike, block_shape: Shape, options: RunOptions) -> Iterator[Source]:
    """An array of zeros that carries data from one stage to the next, and that blocks of `block_shape` may write.

    A small one stays in memory. A large one is stored under `job_config.tmp_root` until the context ends.
    Where tasks write it, it lies in the run's folder until the operation has succeeded.
    """
    create = partial(create_source, shape=shape, dtype=dtype, chunks=chunks_for(block_shape, shape))
    if is_local(options) and np.prod(shape, dtype=float) * np.dtype(dtype).itemsize <= _TEMPORARY_BYTES_IN_MEMORY:
        yield as_source(np.zeros(shape, dtype))
    elif not is_local(options) and (run := current_run.get()) is not None:
        yield run.next_array(create)
    else:
        root = tmp_root_of(options.get("job_config") or RunnerConfig())
        with tempfile.TemporaryDirectory(prefix="bioimageflow-", dir=root) as folder:
            yield create(Path(folder) / "array.zarr")


def chunks_for(block_shape: Sequence[int], shape: Shape) -> Shape:
    """Chunks that divide `block_shape`. A large block has several, so that a halo does not decode all of it."""
    sides = zip(per_axis(block_shape, len(shape), "block_shape", minimum=1), shape, strict=True)
    return tuple(side // 2 if side >= 128 and side % 2 == 0 else max(1, min(side, size)) for side, size in sides)
