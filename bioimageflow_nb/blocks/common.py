"""What all operations share, so that each says only what is its own."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bioimageflow_nb.blocks.grid import BLOCK_VOXELS, choose_block_shape, per_axis, to_roi
from bioimageflow_nb.blocks.job import BlockFunction, check_sources
from bioimageflow_nb.blocks.operation import current_run
from bioimageflow_nb.blocks.runner import check_resumable, count_workers, get_runner
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.execution.config import tmp_root_of
from bioimageflow_nb.sources import Source, SourceLike, as_source, create_source
from bioimageflow_nb.sources.indexing import Roi, Shape

_TEMPORARY_BYTES_IN_MEMORY = 2**27


class RunOptions(TypedDict, total=False):
    """The keywords that every block-wise function takes.

    Attributes:
        mask: An array of the input's shape. Only voxels where it is non-zero count.
        num_workers: The number of threads, or of tasks at a time. The default is the CPUs that this process may use.
        block_shape: The shape of a block. By default a small array is one block, and a large one gets a safe shape.
        job_type: Where blocks run. `"local"` for threads, `"subprocess"`, `"slurm"` or `"dask"`.
        job_config: Settings of the backend, such as the folder for temporary arrays.
        block_ids: Process only these blocks, for instance the `failed_block_ids` of a `RunnerError`.
        resume_from: The folder of this same call, which did not finish, such as the `tmp_folder` of a `RunnerError`.
    """

    mask: SourceLike | None
    num_workers: int | None
    block_shape: Sequence[int] | None
    job_type: str
    job_config: RunnerConfig | None
    block_ids: Sequence[int] | None
    resume_from: str | Path | None


def check_options(options: RunOptions) -> None:
    """Refuse a misspelt keyword or a bad value, also where the direct path would not look at it."""
    for keyword in options:
        if keyword not in RunOptions.__optional_keys__:
            known = ", ".join(sorted(RunOptions.__optional_keys__))
            raise TypeError(f"Unexpected keyword {keyword!r}. The keywords of all block-wise functions are {known}.")
    get_runner(options.get("job_type", "local"), options.get("job_config"))
    count_workers(options.get("num_workers"))
    check_resumable(options.get("job_type", "local"), options.get("resume_from"))


def refuse_block_ids(options: RunOptions, name: str) -> None:
    """For an operation whose answer in one block depends on the others."""
    if options.get("block_ids") is not None:
        raise ValueError(f"{name} needs every block of the input, so it cannot take block_ids.")


def is_direct(source: Source, options: RunOptions) -> bool:
    """Whether to process `source` in one piece, without the runner. This checks `options` too."""
    check_options(options)
    asks_for_blocks = options.get("block_shape") is not None or options.get("block_ids") is not None
    return source.size <= BLOCK_VOXELS and not asks_for_blocks and _is_local(options)


def _is_local(options: RunOptions) -> bool:
    return options.get("job_type", "local") == "local"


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


def run_blocks(
    function: BlockFunction,
    inputs: Sequence[SourceLike],
    outputs: Sequence[SourceLike] = (),
    *,
    name: str,
    halo: int | Sequence[int] | None = None,
    on_result: Callable[[int, Any], object] | None = None,
    skip_empty: bool = True,
    **options: Unpack[RunOptions],
) -> None:
    """Run one stage of an operation on the backend that `options` name. See `Runner.run`."""
    check_options(options)
    get_runner(options.get("job_type", "local"), options.get("job_config")).run(
        function,
        inputs,
        outputs,
        block_shape=options.get("block_shape"),
        halo=halo,
        mask=options.get("mask"),
        num_workers=options.get("num_workers"),
        block_ids=options.get("block_ids"),
        name=name,
        on_result=on_result,
        skip_empty=skip_empty,
        resume_from=options.get("resume_from"),
    )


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
    if like is None or like.ndim != len(shape):
        return create_source(path, shape, dtype, chunks)
    return create_source(path, shape, dtype, chunks, info=like.info)


@contextmanager
def temporary_array(shape: Shape, dtype: DTypeLike, block_shape: Shape, options: RunOptions) -> Iterator[Source]:
    """An array of zeros that carries data from one stage to the next, and that blocks of `block_shape` may write.

    A small one stays in memory. A large one is stored under `job_config.tmp_root` until the context ends.
    Where tasks write it, it lies in the run's folder until the operation has succeeded.
    """
    create = partial(create_source, shape=shape, dtype=dtype, chunks=chunks_for(block_shape, shape))
    if _is_local(options) and np.prod(shape, dtype=float) * np.dtype(dtype).itemsize <= _TEMPORARY_BYTES_IN_MEMORY:
        yield as_source(np.zeros(shape, dtype))
    elif not _is_local(options) and (run := current_run.get()) is not None:
        yield run.next_array(create)
    else:
        root = tmp_root_of(options.get("job_config") or RunnerConfig())
        with tempfile.TemporaryDirectory(prefix="bioimageflow-", dir=root) as folder:
            yield create(Path(folder) / "array.zarr")


def chunks_for(block_shape: Sequence[int], shape: Shape) -> Shape:
    """Chunks that divide `block_shape`. A large block has several, so that a halo does not decode all of it."""
    sides = zip(per_axis(block_shape, len(shape), "block_shape", minimum=1), shape, strict=True)
    return tuple(side // 2 if side >= 128 and side % 2 == 0 else max(1, min(side, size)) for side, size in sides)
