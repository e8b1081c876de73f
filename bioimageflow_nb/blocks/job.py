"""What one run consists of, checked before any block starts. Every backend runs blocks through `Job.run_block`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from bioimageflow_nb.blocks.allocator import keep_freed_memory
from bioimageflow_nb.blocks.grid import choose_block_shape, to_roi, with_halo, write_unit
from bioimageflow_nb.kernels.regions import Roi, Shape
from bioimageflow_nb.sources import Source, WrapperSource

type BlockFunction = Callable[[Any, tuple[Source, ...], tuple[Source, ...], Source | None], Any]

_CACHE_BYTES = 2**27
_MASK_CACHE_BYTES = 2**25  # A block of the mask is read to see whether it is empty, and again by the function.


class Grid(NamedTuple):
    """The arguments of a `Blocking`, which itself cannot be pickled."""

    begin: Sequence[int]
    end: Sequence[int]
    block_shape: Shape
    shift: Sequence[int]


@dataclass(frozen=True)
class Job:
    function: BlockFunction
    inputs: tuple[Source, ...]
    outputs: tuple[Source, ...]
    mask: Source | None
    grid: Grid
    halo: Shape | None
    skip_empty: bool
    blocking: Any = field(init=False, repr=False)

    def __post_init__(self) -> None:
        import bioimage_cpp

        object.__setattr__(self, "blocking", bioimage_cpp.utils.Blocking(*self.grid))

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.function, self.inputs, self.outputs, self.mask, self.grid, self.halo, self.skip_empty)

    def cached(self) -> Self:
        """The job as one process runs it, with sources that keep the chunks which its blocks share."""
        keep_freed_memory()
        inputs = tuple(with_cache(source, self.grid.block_shape, self.halo) for source in self.inputs)
        return replace(self, inputs=inputs, mask=None if self.mask is None else self.mask.cached(_MASK_CACHE_BYTES))

    def run_block(self, block_id: int) -> Any:
        block = self.blocking.get_block(block_id)
        if self.mask is not None and self.skip_empty and not self.mask[to_roi(block)].any():
            return None
        if self.halo is not None:
            block = with_halo(block, self.halo, (self.inputs or self.outputs)[0].shape)
        return self.function(block, self.inputs, self.outputs, self.mask)

    def select(self, block_ids: Sequence[int] | None) -> Sequence[int]:
        """The ids to run, each once and in order."""
        every = range(self.blocking.number_of_blocks)
        if block_ids is None:
            return every
        if unknown := [block_id for block_id in block_ids if not 0 <= block_id < len(every) or block_id % 1]:
            raise ValueError(
                f"block_ids must be whole numbers from 0 to {len(every) - 1}, as there are {len(every)} blocks of "
                f"shape {tuple(self.blocking.block_shape)}; got {unknown[0]}."
            )
        return sorted(set(map(int, block_ids)))

    def describe_failure(self, name: str, block_id: int, error: Exception) -> str:
        region = ", ".join(f"{part.start}:{part.stop}" for part in to_roi(self.blocking.get_block(block_id)))
        return f"{name} failed in block {block_id} at [{region}] with {type(error).__name__}: {error}"


def check_sources(inputs: Sequence[Source], outputs: Sequence[Source] = (), mask: Source | None = None) -> None:
    """Refuse inputs that do not line up, and outputs that cannot be written without harm."""
    shape = [*inputs, *outputs][0].shape
    for other in inputs[1:]:
        if other.shape != shape:
            raise ValueError(f"All inputs must have the same shape; got {shape} and {other.shape}.")
    if mask is not None and mask.shape != shape:
        raise ValueError(
            f"The mask has shape {mask.shape}, but the input has shape {shape}. "
            f"For a mask at another resolution, pass ResizedSource(mask, {shape})."
        )
    for output in outputs:
        if not output.writable:
            raise ValueError(f"The output {output!r} is read-only. Open it with mode='r+', or use create_source.")
        if any(source is not None and source.shares_storage(output) for source in (*inputs, mask)):
            raise ValueError(
                f"The output {output!r} is also an input, so a block could read values that were already "
                "overwritten. Write to another array."
            )


def with_cache(source: Source, block_shape: Sequence[int], halo: Shape | None) -> Source:
    """Let `source` keep its decoded chunks for this run if several blocks may read the same ones."""
    chunks = source.chunks or block_shape
    split = any(
        side % chunk and side < size for side, chunk, size in zip(block_shape, chunks, source.shape, strict=True)
    )
    # A wrapper, such as a lazy filter, may have a halo of its own.
    return source.cached(_CACHE_BYTES) if split or any(halo or ()) or isinstance(source, WrapperSource) else source


def plan_grid(
    source: Source, outputs: Sequence[Source], block_shape: Sequence[int] | None, halo: Shape | None, roi: Roi | None
) -> Grid:
    """The blocks that cover `roi`, no two of which write to the same chunk."""
    begin, end = _bounds(roi or (), source.shape)
    sides = choose_block_shape(source, outputs, block_shape, halo=halo)
    if block_shape is None:  # Keep the grid of the whole array, and trim its blocks to the region.
        return Grid(begin, end, sides, [start % side for start, side in zip(begin, sides, strict=True)])
    unit = write_unit(source.shape, outputs)
    if any(
        start % step and start + side < stop for start, stop, side, step in zip(begin, end, sides, unit, strict=True)
    ):
        raise ValueError(
            f"The roi starts at {tuple(begin)}, which is not a multiple of the output's chunks or shards {unit}, so "
            "two workers could corrupt one that they share. Move the roi, or leave block_shape out."
        )
    return Grid(begin, end, sides, [0] * len(sides))


def _bounds(roi: Roi, shape: Shape) -> tuple[list[int], list[int]]:
    if len(roi) > len(shape) or not all(isinstance(part, slice) and part.step in (None, 1) for part in roi):
        raise ValueError(f"roi must be a tuple of at most {len(shape)} slices without a step; got {roi!r}.")
    padded = (*roi, *[slice(None)] * (len(shape) - len(roi)))
    spans = [range(size)[part] for size, part in zip(shape, padded, strict=True)]
    return [span.start for span in spans], [span.start + len(span) for span in spans]
