"""Merge the tables that blocks return, in memory and time proportional to the result."""

from collections.abc import Callable, Sequence, Sized
from typing import Self

_MIN_ROWS_TO_MERGE = 2**18


class Pile[Table: Sized]:
    """Tables that wait to be merged. Merging after each block would go over the whole result each time."""

    def __init__(self, merge: Callable[[Sequence[Table]], Table], empty: Table) -> None:
        self._merge = merge
        self._merged = empty
        self._waiting: list[Table] = []
        self._waiting_rows = 0

    def add(self, table: Table) -> Self:
        if len(self._merged) == 0:
            self._merged = table
        elif len(table):
            self._waiting.append(table)
            self._waiting_rows += len(table)
            if self._waiting_rows > max(len(self._merged), _MIN_ROWS_TO_MERGE):
                self.merged()
        return self

    def merged(self) -> Table:
        if self._waiting:
            self._merged = self._merge([self._merged, *self._waiting])
            self._waiting, self._waiting_rows = [], 0
        return self._merged
