"""The many output rows of one input row, such as the objects of an image, with no Python object for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

# Fewer values than this stay lists. They are not worth a file of their own, which a quota counts.
MANY_VALUES = 1024
# The kinds of column. One that is NUMBERED counts from 1, as ids mostly do, so it is known without being read.
INTEGERS, NUMBERED, FLOATS, CODED, CONSTANT = "infcs"
NUMBERS = INTEGERS + NUMBERED + FLOATS


class Coded(NamedTuple):
    """Any values but plain numbers. Row `i` holds `values[codes[i]]`, and each of `values` is in some row."""

    values: list[Any]
    codes: np.ndarray


class Layout(NamedTuple):
    """
    Attributes:
        kinds: A letter for each column.
        declared: How many columns are fields of `Outputs`. The others make up its last field, a dict. None if it has no
            such field.
    """

    names: tuple[str, ...]
    kinds: str
    declared: int | None


class Columns(Sequence):  # type: ignore[type-arg]
    """As a sequence it gives what a list of few rows holds: for each row, the value of each field.

    Attributes:
        values: Those of each column that is coded or constant, by its position.
        stored: Set by whoever has taken over the numbers.
    """

    stored: Any = None

    def __init__(self, layout: Layout, rows: int, values: dict[int, list[Any]], numbers: Any) -> None:
        self.layout, self.values = layout, values
        self._rows, self._numbers = rows, numbers

    @classmethod
    def of(cls, rows: int, fields: dict[str, Any], others: dict[str, Any] | None = None) -> Columns:
        """Each column is `Coded`, or an array of int64 or float64."""
        import numpy as np

        columns = [*fields.values(), *(others or {}).values()]
        kinds = "".join(map(_kind_of, columns))
        lines = [
            each.codes if kind == CODED else each.view("int64")
            for each, kind in zip(columns, kinds)
            if kind != CONSTANT
        ]
        values = {at: each.values for at, each in enumerate(columns) if isinstance(each, Coded)}
        layout = Layout((*fields, *(others or ())), kinds, None if others is None else len(fields))
        return cls(_shared(layout), rows, values, np.array(lines, "int64").reshape(len(lines), rows))

    @classmethod
    def of_rows(cls, rows: Sequence[list[Any]], fields: Sequence[str], *, is_open: bool) -> Columns:
        named = fields[:-1] if is_open else fields
        declared = {name: column_of([row[at] for row in rows]) for at, name in enumerate(named)}
        names = dict.fromkeys(name for row in rows for name in row[-1]) if is_open else {}
        others = {name: column_of([row[-1].get(name) for row in rows]) for name in names}
        return cls.of(len(rows), declared, others if is_open else None)

    @classmethod
    def without_rows(cls, fields: dict[str, Any], others: dict[str, Any] | None = None) -> Columns:
        """Each column is a constant that no row holds, such as 0.0, which keeps its type. See `examples_of`."""
        values = [*fields.values(), *(others or {}).values()]
        layout = Layout((*fields, *(others or ())), CONSTANT * len(values), None if others is None else len(fields))
        return cls(_shared(layout), 0, {at: [value] for at, value in enumerate(values)}, None)

    @classmethod
    def joined(cls, pieces: Sequence[Columns]) -> Columns:
        """One beneath the other. They have the same fields. Those without rows count only if all are."""
        pieces = [piece for piece in pieces if piece] or [max(pieces, key=lambda piece: len(piece.layout.names))]
        if len(pieces) == 1:
            return pieces[0]
        tables = [piece._by_name() for piece in pieces]

        def joined(side: int) -> dict[str, Any]:
            names = dict.fromkeys(name for table in tables for name in table[side])
            filled = [
                dict.fromkeys(names, constant(None, len(piece))) | table[side] for table, piece in zip(tables, pieces)
            ]
            return {name: stacked([table[name] for table in filled]) for name in names}

        return cls.of(sum(map(len, pieces)), joined(0), None if pieces[0].layout.declared is None else joined(1))

    @property
    def numbers(self) -> np.ndarray:
        """A line of 64-bit integers for each column that is not constant: its codes, or the bits of its numbers."""
        if not self._rows:
            import numpy as np

            return np.zeros((0, 0), "int64")
        return self._numbers() if callable(self._numbers) else self._numbers

    def leave_numbers_to(self, stored: Any, read: Callable[[], np.ndarray]) -> None:
        self.stored, self._numbers = stored, read

    def columns(self, positions: Sequence[int]) -> list[Any]:
        """The numbers are read at most once."""
        import numpy as np

        kinds = self.layout.kinds
        numbers: Any = self.numbers if any(kinds[at] not in (CONSTANT, NUMBERED) for at in positions) else None
        found: list[Any] = []
        for at in positions:
            if kinds[at] == CONSTANT:
                found.append(constant(self.values[at][0], self._rows))
            elif kinds[at] == NUMBERED:
                found.append(np.arange(1, self._rows + 1, dtype="int64"))
            else:
                line = numbers[at - kinds.count(CONSTANT, 0, at)].astype("int64")
                found.append(Coded(self.values[at], line) if kinds[at] == CODED else _typed(line, kinds[at]))
        return found

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[list[Any]]:
        return self._listed(slice(None))

    def __getitem__(self, row: Any) -> Any:
        return list(self._listed(row)) if isinstance(row, slice) else next(self._listed([row]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.layout, self._rows, self.values, self.numbers)

    def _by_name(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields, and the other columns."""
        names, _, declared = self.layout
        pairs = list(zip(names, self.columns(range(len(names)))))
        return dict(pairs[:declared]), {} if declared is None else dict(pairs[declared:])

    def _listed(self, rows: Any) -> Iterator[list[Any]]:
        names, _, declared = self.layout
        for row in zip(*(listed(each, rows) for each in self.columns(range(len(names))))):
            yield list(row) if declared is None else [*row[:declared], dict(zip(names[declared:], row[declared:]))]


def fields_in(outputs: Sequence[list[Any]], numbers: list[int]) -> list[Any]:
    """Some declared fields of a row's outputs, as columns."""
    if type(outputs) is Columns:
        return outputs.columns(numbers)
    return [column_of([row[number] for row in outputs]) for number in numbers]


def values_in(outputs: Sequence[list[Any]]) -> list[list[Any]]:
    """Lists that hold all the values of a row's outputs, except perhaps for numbers. They may be edited in place."""
    return list(outputs.values.values() if isinstance(outputs, Columns) else outputs)


def listed(column: Any, rows: Any = slice(None)) -> list[Any]:
    if isinstance(column, Coded):
        return [column.values[code] for code in column.codes[rows].tolist()]
    return column[rows].tolist()


def taken(column: Any, rows: np.ndarray) -> Any:
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def constant(value: Any, rows: int) -> Any:
    import numpy as np

    if type(value) is float or (type(value) is int and _fits(value)):
        return np.full(rows, value, "float64" if type(value) is float else "int64")
    return Coded([value], np.zeros(rows, "int64"))


def column_of(values: list[Any]) -> Any:
    import numpy as np

    kinds = set(map(type, values))
    if kinds == {float}:
        return np.array(values, "float64")
    if kinds == {int} and _fits(min(values)) and _fits(max(values)):
        return np.array(values, "int64")
    if kinds <= {str, bool, type(None)}:  # Among others, equal is not the same: 1 and True, or 0.0 and -0.0.
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
        return Coded(list(codes), np.array([codes[value] for value in values], "int64"))
    return Coded(values, np.arange(len(values), dtype="int64"))


def columns_of(frame: Any) -> dict[str, Any]:
    """Those of a DataFrame. Numbers are widened to 64 bits, as Python's own are."""
    import numpy as np

    dtypes = frame.dtypes.tolist()
    found: dict[int, Any] = {}
    for wide, kinds in (("float64", "f"), ("int64", "iu")):
        # Taken together, since pandas needs longer to hand out a column than NumPy needs to copy it.
        own = {each for each in set(dtypes) if isinstance(each, np.dtype) and each.kind in kinds}
        fitting = {each for each in own if np.can_cast(each, wide)}
        if positions := [at for at, each in enumerate(dtypes) if each in fitting]:
            found.update(zip(positions, frame.take(positions, axis=1).to_numpy(wide).T))
    names = frame.columns.tolist()
    return {name: found[at] if at in found else _of_series(frame.iloc[:, at]) for at, name in enumerate(names)}


def examples_of(frame: Any) -> dict[str, Any]:
    """A value of the type of each column of a DataFrame, or None where its dtype does not tell."""
    examples = {"f": 0.0, "i": 0, "u": 0, "b": False}
    return {
        name: "" if dtype.name in ("str", "string") else examples.get(dtype.kind)
        for name, dtype in frame.dtypes.items()
    }


def stacked(columns: Sequence[Any]) -> Any:
    """One column beneath the other."""
    import numpy as np

    kinds = {None if isinstance(each, Coded) else each.dtype.kind for each in columns}
    if None not in kinds and len(kinds) == 1:
        return np.concatenate(columns)
    values: list[Any] = []
    codes = []
    for each in columns:
        coded = each if isinstance(each, Coded) else Coded(each.tolist(), np.arange(len(each)))
        codes.append(coded.codes + len(values))
        values += coded.values
    return taken(column_of(values), np.concatenate(codes))


def values_of(series: Any) -> list[Any]:
    """Plain Python values, with None for every kind of missing one."""
    # `Series.where` swaps out Python's handling of warnings for a moment. Two threads in it can silence all later ones.
    values: list[Any] = series.tolist()
    for row in series.isna().to_numpy().nonzero()[0].tolist():
        values[row] = None
    return values


def _of_series(series: Any) -> Any:
    import numpy as np

    if series.dtype.name in ("str", "string", "bool", "boolean", "category"):
        codes, distinct = series.factorize(use_na_sentinel=False)
        return taken(column_of([None if each != each else each for each in map(plain, distinct.tolist())]), codes)
    if series.dtype.kind in "iu" and not series.hasnans and _fits(int(series.max())):
        return np.asarray(series, "int64")
    return column_of([plain(value) for value in series.tolist()])


def plain(value: Any) -> Any:
    """NumPy's scalars as Python's, and pandas' missing values as None."""
    if type(value).__module__ == "numpy" and value.ndim == 0:
        return value.item()
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _kind_of(column: Any) -> str:
    if isinstance(column, Coded):
        return CONSTANT if len(column.values) == 1 else CODED
    if column.dtype.kind == "f":
        return FLOATS
    return NUMBERED if column[0] == 1 and column[-1] == len(column) and (column[1:] > column[:-1]).all() else INTEGERS


def _typed(line: np.ndarray, kind: str) -> np.ndarray:
    return line.view("float64") if kind == FLOATS else line


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


@lru_cache(maxsize=64)
def _shared(layout: Layout) -> Layout:
    """The rows of a node hold one copy of their column names between them."""
    return layout
