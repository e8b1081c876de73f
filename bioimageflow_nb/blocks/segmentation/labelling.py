"""Connected components: find the pieces in each block, join them across the seams, then write each block once."""

import threading
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, is_direct, prepare_output, read_mask, whole, write_masked
from bioimageflow_nb.blocks.grid import choose_block_shape, to_roi
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.ids import as_ids, check_ids_fit, number_objects
from bioimageflow_nb.blocks.segmentation.runs import Runs
from bioimageflow_nb.blocks.segmentation.seams import BlockSummary, Seams, summarize
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source, SourceLike, ThresholdSource, as_source

_CACHE_BYTES = 2**28
_NOISE_RUNS_PER_VOXEL = 1 / 10  # Above this, visiting every voxel is quicker than pairing runs.


@operation
def label(
    input: SourceLike,
    output: SourceLike | None = None,
    threshold: float | None = None,
    connectivity: int | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Give each connected object its own id, exactly as `skimage.measure.label` does on the whole array.

    Zero is background, and touching regions of different values stay apart. Ids count from 1 in the scan order of
    each object's first voxel.

    Args:
        input: A mask, a label image, or any image if there is a `threshold`.
        output: An array or a new path to write to. The default is a new `uint32` NumPy array.
        threshold: Label the voxels above this value.
        connectivity: Along how many axes one step between neighbours may go: 1 joins faces only. The default is all.
        **options: See `RunOptions`.

    Returns:
        The output.

    >>> label(np.array([[1, 0, 0, 1], [0, 1, 0, 1]]), block_shape=(1, 2))
    array([[1, 0, 0, 2],
           [0, 1, 0, 2]], dtype=uint32)
    """
    source = as_source(input) if threshold is None else ThresholdSource(input, threshold)
    if connectivity is None:
        connectivity = source.ndim
    if connectivity not in range(1, source.ndim + 1):
        raise ValueError(f"connectivity must be from 1 to {source.ndim}, the number of axes; got {connectivity!r}.")
    refuse_block_ids(options, "label")
    direct, mask = is_direct(source, options), get_mask(source, options)
    result, target = prepare_output(
        output, source.shape, np.uint32, inputs=[source, mask], like=source, block_shape=options.get("block_shape")
    )
    if direct:
        inside = read_mask(mask, whole(source))
        pieces = find_pieces(_foreground(source, whole(source), inside), connectivity)
        check_ids_fit(target, 0, int(pieces.values.max(initial=0)))
        write_masked(target, whole(source), pieces.with_values(pieces.values.astype(target.dtype)).decode(), inside)
    else:
        options["block_shape"] = choose_block_shape(source, [target], options.get("block_shape"))
        _label_blocks(source, target, connectivity, options)
    return result


def find_pieces(array: Array, connectivity: int) -> Runs:
    """The runs of `array`, each with the id of its connected component."""
    runs = Runs.encode(array)
    as_ids(runs.values, "Without a threshold, the input of label", "Pass threshold= to say what is foreground.")
    if len(runs.values) > array.size * _NOISE_RUNS_PER_VOXEL and array.ndim in (2, 3) and array.dtype.kind in "bu":
        import bioimage_cpp

        labels = bioimage_cpp.segmentation.label(array, connectivity=connectivity)
        return runs.with_values(labels.ravel()[runs.starts].view(np.int64))
    return runs.with_values(number_objects(len(runs.values), runs.touching(connectivity)))


def _foreground(source: Source, roi: Roi, inside: Array | None) -> Array:
    return source[roi] if inside is None else np.where(inside, source[roi], source.dtype.type(0))


def _label_blocks(source: Source, target: Source, connectivity: int, options: RunOptions) -> None:
    cache, seams = _PieceCache(), Seams(source.shape, connectivity)

    def find(block: Any, inputs: Sequence[Source], _: Sequence[Source], mask: Source | None) -> BlockSummary:
        array = _foreground(inputs[0], to_roi(block), read_mask(mask, to_roi(block)))
        pieces = find_pieces(array, connectivity)
        cache.put(tuple(block.begin), pieces)
        return summarize(array, pieces, tuple(block.begin), inputs[0].shape)

    run_blocks(find, [source], name="Find objects", on_result=lambda _, summary: seams.add(summary), **options)
    ids, spans = seams.resolve()
    check_ids_fit(target, 0, int(ids.max(initial=0)))
    ids = ids.astype(target.dtype)

    def write(block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None) -> None:
        roi, origin = to_roi(block), tuple(block.begin)
        inside = read_mask(mask, roi)
        pieces = cache.pop(origin) or find_pieces(_foreground(inputs[0], roi, inside), connectivity)
        write_masked(outputs[0], roi, pieces.with_values(ids[spans[origin]][pieces.values - 1]).decode(), inside)

    run_blocks(write, [source], [target], name="Write labels", **options)


class _PieceCache:
    """Spares the second pass from reading and labelling again, for as many blocks as fit. It is pickled empty."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[int, ...], Runs] = {}
        self._room = _CACHE_BYTES
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def put(self, origin: tuple[int, ...], pieces: Runs) -> None:
        columns = [pieces.starts, pieces.stops, pieces.values]
        columns = [column.astype(np.min_scalar_type(column.max(initial=0))) for column in columns]
        with self._lock:
            self._room -= sum(column.nbytes for column in columns)
            if self._room >= 0:
                self._pieces[origin] = Runs(pieces.shape, *columns)

    def pop(self, origin: tuple[int, ...]) -> Runs | None:
        return self._pieces.pop(origin, None)
