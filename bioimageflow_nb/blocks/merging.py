"""Merge the tables that blocks return, in memory and time proportional to the result."""

from collections.abc import Callable, Sequence
from typing import Any, Self

_MIN_ROWS_TO_MERGE = 2**18
_GROWTH = 4  # The merged table is gone over again only for so many times as many new rows.


class TableMerger[Table]:
    """Tables that wait to be merged. Merging after each block would go over the whole result each time."""

    def __init__(self, merge: Callable[[Sequence[Table]], Table], count_rows: Callable[[Any], int] = len) -> None:
        self._merge = merge
        self._count_rows = count_rows
        self._tables: list[Table] = []
        self._new_rows = 0

    def add(self, table: Table) -> Self:
        if (rows := self._count_rows(table)) or not self._tables:
            self._tables.append(table)
            self._new_rows += rows
            if self._new_rows > max(_GROWTH * self._count_rows(self._tables[0]), _MIN_ROWS_TO_MERGE):
                self.merged()
        return self

    def merged(self) -> Table | None:
        """All the tables as one, or `None` if none was added."""
        if len(self._tables) > 1:
            self._tables, self._new_rows = [self._merge(self._tables)], 0
        return self._tables[0] if self._tables else None
