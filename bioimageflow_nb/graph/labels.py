"""Row labels as Arrow arrays, so that millions of objects line up without a Python object for each."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

type Labels = "pa.Array"
_TEXT = "large_string"
_BATCH = 2**15  # Labels that are taken apart at a time, since their pieces need several times their memory.


def as_labels(index: "pd.Index[Any] | Sequence[str]") -> Labels:
    import pyarrow as pa

    is_text = str(getattr(index, "dtype", "str")) == "str"
    labels = pa.array(index if is_text else list(map(str, index)), _TEXT)
    return labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels


def as_index(labels: Labels) -> "pd.Index[str]":
    import pandas as pd

    return pd.Index(pd.array(labels, dtype="str"))


def are_distinct(labels: Labels) -> bool:
    return len(labels.unique()) == len(labels)


def depths_of(labels: Labels) -> "np.ndarray":
    """How often each row has been split."""
    import pyarrow.compute as pc

    return pc.count_substring(labels, INDEX_SEPARATOR).to_numpy()


def parents_of(labels: Labels) -> "pa.DictionaryArray":
    """The row that each was split from, or null. Many have the same, so they come as a dictionary.

    >>> parents_of(as_labels(["a::0::1", "a", "b::0", "b::1"])).to_pylist()
    ['a::0', None, 'b', 'b']
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    batches = []
    for start in range(0, max(len(labels), 1), _BATCH):
        halves = pc.split_pattern(labels.slice(start, _BATCH), INDEX_SEPARATOR, max_splits=1, reverse=True)
        starts = halves.offsets.to_numpy()
        heads = halves.values.take(pa.array(starts[:-1], mask=starts[1:] - starts[:-1] == 1))
        batches.append(heads.dictionary_encode())
    return pa.chunked_array(batches).unify_dictionaries().combine_chunks()


def ancestors_of(labels: Labels) -> Labels:
    """Every row that any of them descends from."""
    import pyarrow as pa

    generations = [parents_of(labels).dictionary]
    while len(generations[-1]):
        generations.append(parents_of(generations[-1]).dictionary)
    return pa.concat_arrays(generations)


def find(labels: Labels, table: Labels) -> "np.ndarray":
    """Where a table has each of these rows, or -1."""
    import numpy as np
    import pyarrow.compute as pc

    if len(table) <= len(labels):
        return pc.index_in(labels, table).fill_null(-1).to_numpy().astype("int64")
    # Hashing the longer of the two would take several times as long.
    coded = labels.dictionary_encode()
    codes, positions = find(table, coded.dictionary), np.full(len(coded.dictionary), -1)
    positions[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
    return positions[coded.indices.to_numpy()]


def positions_in(labels: Labels, table: Labels) -> "np.ndarray":
    """Where a table has each of these rows or its nearest ancestor, or -1.

    >>> positions_in(as_labels(["b::0::1", "a", "c::0"]), as_labels(["a", "b"])).tolist()
    [1, 0, -1]
    """
    import numpy as np

    positions = find(labels, table)
    if (lacking := positions < 0).any() and len((parents := parents_of(labels)).dictionary):
        inherited = np.append(positions_in(parents.dictionary, table), -1)[parents.indices.fill_null(-1).to_numpy()]
        return np.where(lacking, inherited, positions)
    return positions


def aligned(tables: Sequence[Labels]) -> tuple[Labels, list["np.ndarray | range"]]:
    """The rows that every table has, itself or as an ancestor, and where each has them. The finest sets the order."""
    import numpy as np
    import pyarrow as pa

    if all(each.equals(tables[0]) for each in tables[1:]):
        return tables[0], [range(len(tables[0]))] * len(tables)
    finest_first = sorted(tables, key=lambda each: -depths_of(each).max(initial=0))
    labels, positions = list[Any](), list[Any]()
    for number, table in enumerate(finest_first):
        # A row that was never split is kept only if the finest table has it, and then it has been met.
        own = table.filter(depths_of(table) > 0) if number else table
        if number and (not len(own) or any(table.equals(earlier) for earlier in finest_first[:number])):
            continue
        found = np.array([np.arange(len(own)) if own.equals(each) else positions_in(own, each) for each in tables])
        is_kept = (found >= 0).all(axis=0)
        for earlier in finest_first[:number] if is_kept.any() else ():
            is_kept &= find(own, earlier) < 0
        if is_kept.any() or not number:
            labels.append(own if is_kept.all() else own.filter(is_kept))
            positions.append(found[:, is_kept])
    rows = np.concatenate(positions, axis=1)
    in_place = [np.array_equal(each, np.arange(len(table))) for each, table in zip(rows, tables, strict=True)]
    return (
        labels[0] if len(labels) == 1 else pa.concat_arrays(labels),
        [range(len(each)) if is_in_place else each for each, is_in_place in zip(rows, in_place, strict=True)],
    )


def numbered(
    parents: Sequence[str], counts: Sequence[int], numbers: "np.ndarray", times: "np.ndarray | None" = None
) -> Labels:
    """The labels of `counts` rows beneath each parent. With times they are spelled as `object_row` spells them."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    mark = INDEX_SEPARATOR if times is None else f"{INDEX_SEPARATOR}t"
    heads = pa.array([parent + mark for parent in parents], _TEXT).take(np.repeat(np.arange(len(parents)), counts))
    middle = [] if times is None else [pa.array(times).cast(_TEXT), pa.scalar("_", _TEXT)]
    return pc.binary_join_element_wise(heads, *middle, pa.array(numbers).cast(_TEXT), pa.scalar("", _TEXT))


def split_labels(counts: Mapping[str, int]) -> Labels:
    """The labels of the rows that each row has become. One that stays a single row keeps its own.

    >>> split_labels({"a": 2, "b": 0, "c": 1}).to_pylist()
    ['a::0', 'a::1', 'c']
    """
    import numpy as np
    import pyarrow.compute as pc

    parents, sizes = list(counts), np.array(list(counts.values()))
    labels = numbered(parents, sizes.tolist(), np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes))
    return pc.replace_with_mask(labels, np.repeat(sizes == 1, sizes), as_labels(parents).filter(sizes == 1))
