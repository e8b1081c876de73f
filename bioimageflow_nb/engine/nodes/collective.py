"""A node whose tool consumes all of its input rows at once. To the cache and the executors, they are one row."""

import copy
import dataclasses
from collections.abc import Collection
from functools import cached_property
from typing import Any, cast

from bioimageflow_nb.core.arguments import GATHERED, Gathered
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.nodes import row_table
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.nodes.row_inputs import RowInputs
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.run_state import RunState
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.graph.parameters import default_value
from bioimageflow_nb.store import digest_of


class CollectiveJob(RowJob):
    @cached_property
    def rows(self) -> RowInputs:
        rows = _AllRows(self.recipe, self.scope)
        for part in rows.parts:
            row_table.input_lineage(self, part.upstream)  # Raises if unrelated rows were paired.
        return rows


class _Part(RowInputs):
    """The rows that some of a node's columns give by themselves, with the outputs that these suffice to name."""

    def __init__(self, recipe: Recipe, scope: RunState, columns: Collection[str]) -> None:
        node = copy.copy(recipe.node)
        node.bindings = {name: node.bindings[name] for name in columns}
        super().__init__(dataclasses.replace(recipe, node=node), scope)
        if node.bindings != recipe.node.bindings:
            known = {*columns, *recipe.values, "node_name", "row_index"}
            self._fields = {name: field for name, field in self._fields.items() if name in known}
            self._templates = {name: each for name, each in self._templates.items() if each.variables <= known}

    def _stand_in_for_empty_batch(self) -> None:
        """The tool is called anyway."""

    def outputs(self, row: int) -> dict[str, str]:
        """What stands for each of the row's files. Rows share a file if they have the same values for its name."""
        given = self._columns | {"row_index": self.index}
        return {
            field: f"{field} {digest_of([name, [str(given[each][row]) for each in variables if each in given]])}"
            for field, name in self.names[row].items()
            for variables in [sorted(self._templates[field].variables)]
        }


class _AllRows(_Part):
    """
    Attributes:
        parts: The rows that the tool consumes, and those of its `collective_reference_inputs`, where it has any.
    """

    def __init__(self, recipe: Recipe, scope: RunState) -> None:
        self._bound = bound = list(recipe.node.bindings)
        named = cast(ProcessingTool, recipe.node.tool).collective_reference_inputs
        references = [name for name in bound if name in named]
        super().__init__(recipe, scope, ())
        self.index = [ALL_ROWS]
        self._consumed = _Part(recipe, scope, bound) if len(references) < len(bound) else None
        self._references = _Part(recipe, scope, references) if references else None
        self.parts = [part for part in (self._consumed, self._references) if part]
        self._rows = [(part, row) for part in self.parts for row in range(len(part.index))]
        for part in self.parts:
            part.downloads = self.downloads

    def arguments(self, row: int) -> dict[str, Any]:
        values, given = super().arguments(row), [part.arguments(row) for part, row in self._rows]
        fields, bound = fields_of(self._tool.Inputs), self._bound
        gathered = Gathered(
            constants=list(values),
            defaults={name: default_value(fields[name]) for name in bound if not fields[name].required},
            rows=len(self._consumed.index) if self._consumed else 0,
            columns=bound,
            reference_columns=list(self._references._bindings) if self._references else [],
            references=self._references.index if self._references else [],
            outputs=self._outputs,
        )
        return values | {name: [each.get(name) for each in given] for name in bound} | {GATHERED: gathered}

    @cached_property
    def _outputs(self) -> list[dict[str, str]]:
        """Those that only constants name are the same for all rows, and go by their fields."""
        rows = (part.outputs(row) for part, row in self._rows)
        return [{field: key for field, key in each.items() if not self._is_common(field)} for each in rows]

    def _is_common(self, field: str) -> bool:
        return field in self._templates and "row_index" not in self._templates[field].variables

    @cached_property
    def names(self) -> list[dict[str, str]]:
        values = {"node_name": self._recipe.name, "row_index": ALL_ROWS, **self._values}
        names = {name: name for name, field in fields_of(self._tool.Outputs).items() if field.is_path}
        names |= {name: each.render(values) for name, each in self._templates.items()}
        for (part, row), outputs in zip(self._rows, self._outputs, strict=True):
            names |= {key: part.names[row][field] for field, key in outputs.items()}
        return [names]

    def keys(self, shared: object, *, with_index: bool) -> list[str]:
        keys = [part.keys(shared, with_index=part is self._references) for part in self.parts]
        return [digest_of([shared, keys, list(self.names[0].values())])]

    def values(self, name: str) -> list[Any]:
        """No single value stands for a column."""
        return [self._values.get(name)]

    def paths(self, row: int) -> list[str]:
        return self.all_paths()

    def all_paths(self) -> list[str]:
        return self._distinct_paths

    @cached_property
    def _distinct_paths(self) -> list[str]:
        return list(dict.fromkeys(path for part in self.parts for path in part.all_paths()))

    def texts(self, row: int) -> list[str]:
        return list(dict.fromkeys(text for part, row in self._rows for text in part.texts(row)))

    def urls_to_copy(self, row: int) -> list[str]:
        of_columns = (url for part, row in self._rows for url in part.urls_to_copy(row))
        return list(dict.fromkeys([*super().urls_to_copy(0), *of_columns]))
