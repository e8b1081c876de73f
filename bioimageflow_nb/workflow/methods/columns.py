"""Follow a column back through the table steps that hand it on, by its values, since they may rename or rewrite it."""

import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.workflow.methods.steps import Step


class Column:
    """A column of a step's stored result."""

    def __init__(self, steps: Mapping[str, Step], node: str, name: str) -> None:
        self._steps, self.node, self.name = steps, node, name
        self._cells = steps[node].record.table.column(name)
        self.values = set(_each_of(self._cells))

    @property
    def names_files(self) -> bool:
        return any(os.path.isabs(each) or is_url(each) for each in texts_in(self._cells[:1]))

    def taken_from(self) -> list["Column"]:
        """The columns upstream that hold its values: several if tables were stacked, and none if its step made it."""
        recipe = self._steps[self.node].recipe
        if isinstance(recipe.node.tool, ProcessingTool):
            return []
        tables = {node: self._steps[node].record.table for node in recipe.upstream}
        namesakes = [Column(self._steps, node, self.name) for node, table in tables.items() if self.name in table.names]
        is_stacked = len(namesakes) > 1 and sum(len(each._cells) for each in namesakes) == len(self._cells)
        if is_stacked and self.values == set().union(*(each.values for each in namesakes)):
            return namesakes
        for column in namesakes:
            if self.values <= column.values:
                return [column]
        # Numbers may agree by chance, but paths do not.
        for node, table in tables.items() if self.names_files else ():
            for name in table.names:
                if self.values <= set(table.texts(name)):
                    return [Column(self._steps, node, name)]
        return []


def _each_of(values: list[Any]) -> Iterator[object]:
    """The values that a column has, also where rows were gathered into lists."""
    for value in values:
        if isinstance(value, list):
            yield from _each_of(value)
        elif not isinstance(value, Hashable):
            yield repr(value)
        elif value is not None and value == value:  # A NaN is missing too, and would be found in no other column.
            yield value
