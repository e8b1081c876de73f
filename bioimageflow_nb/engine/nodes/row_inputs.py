"""The input rows of a `ProcessingTool`'s node: lined up, converted, and keyed for the row cache."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast

from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.addresses import WEB, Url, aliased, revealed
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.core.types import with_layouts
from bioimageflow_nb.engine.nodes.gathering import lined_up
from bioimageflow_nb.engine.nodes.objects import check_one_segmentation
from bioimageflow_nb.engine.nodes.paths import as_path
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.nodes.urls import Downloads, takes_urls
from bioimageflow_nb.engine.run_state import RunState, paths_in
from bioimageflow_nb.graph.errors import BindingError, TemplateError, ValidationErrorKind
from bioimageflow_nb.graph.node import ColumnRef, missing_column
from bioimageflow_nb.graph.parameters import converter, default_value, explain, map_paths, texts_in
from bioimageflow_nb.graph.schema import PATH_TYPES
from bioimageflow_nb.graph.templates import templates_of
from bioimageflow_nb.store import digest_of

SCALARS = {bool, int, float, str, type(None)}


class Unusable(NamedTuple):
    """Stands for a value that its input cannot take. The row fails when its turn comes."""

    error: BindingError


class RowInputs:
    def __init__(self, recipe: Recipe, scope: RunState) -> None:
        self._recipe = recipe
        self._scope = scope
        self._tool = cast(ProcessingTool, recipe.node.tool)
        self._fields = fields_of(self._tool.Inputs)
        self._templates = templates_of(type(self._tool), recipe.node.output_templates)
        self._bindings = dict(sorted(recipe.node.bindings.items()))
        self._values = recipe.values
        self.downloads = Downloads()
        self.index, self._positions = self._aligned()
        # Rows that have failed, or have yet to run, are no empty result.
        is_empty = not self.index and all(scope.results[name].is_complete for name in recipe.upstream)
        if is_empty and self._tool.run_empty_batch and is_batch_tool(type(self._tool)):
            self._stand_in_for_empty_batch()

    @property
    def upstream(self) -> list[str]:
        """The nodes that the rows come from. The stand-ins for an empty batch come from its anchors alone."""
        return list(self._positions)

    def arguments(self, row: int) -> dict[str, Any]:
        """
        Raises:
            BindingError: If the row has a value that its input cannot take.
        """
        values = dict(self._values)
        for name, column in self._columns.items():
            value = column[row]
            if isinstance(value, Unusable):
                raise value.error
            values[name] = as_path(value) if type(value) is str and _is_only_path(self._fields[name]) else value
        for name in self._copied:
            values[name] = map_paths(values[name], self.downloads.path_of)
        for name, layouts in self._recipe.description.get("layouts", {}).items():
            if name in self._columns:
                values[name] = map_paths(values[name], partial(_marked, layouts=layouts))
        return values

    def urls_to_copy(self, row: int) -> list[str]:
        values = [self._columns[name][row] if name in self._bindings else self._values[name] for name in self._copied]
        return list(filter(is_url, paths_in(values))) if values else []

    @cached_property
    def _copied(self) -> list[str]:
        """The inputs that hold a URL, which the tool cannot open by itself."""
        given = self._values | self._columns
        names = (
            name for name, field in self._fields.items() if field.holds_paths and not takes_urls(self._tool, field)
        )
        return [name for name in names if any(isinstance(text, Url) for text in texts_in(given[name]))]

    def values(self, name: str) -> list[Any]:
        """What one input holds in each row."""
        return self._columns[name] if name in self._bindings else [self._values[name]] * len(self.index)

    def paths(self, row: int) -> list[str]:
        """The files that the row's columns name."""
        return [path for column in self._paths.values() for path in column[row]]

    def texts(self, row: int) -> list[str]:
        """Those in the row's other columns, any of which may name a file."""
        return [
            text for name, column in self._columns.items() if name not in self._paths for text in texts_in(column[row])
        ]

    def all_paths(self) -> list[str]:
        return [path for column in self._paths.values() for paths in column for path in paths]

    @cached_property
    def names(self) -> list[dict[str, str]]:
        """For each row, the file name of each path output."""
        if not self._templates:
            return [{}] * len(self.index)
        needed = set().union(*(template.variables for template in self._templates.values()))
        columns = {name: self._template_column(name) for name in needed if name.startswith("column:")}
        columns |= {"row_index": self.index} | self._columns
        values = {"node_name": self._recipe.name, **self._values}
        names = []
        for row in zip(*columns.values(), strict=True):
            values.update(zip(columns, row, strict=True))
            is_usable = not any(isinstance(value, Unusable) for value in row)
            names.append({name: each.render(values) for name, each in self._templates.items()} if is_usable else {})
        return names

    def keys(self, shared: object, *, with_index: bool) -> list[str]:
        """Each row's key. It holds all that the tool can see of the row, so it survives rows being added."""
        # No row is run or taken from the cache without its key, while a whole stored table needs no check.
        lineages = [self._scope.results[name].lineage for name in self.upstream]
        check_one_segmentation(self._recipe.name, lineages, self._scope.readable)
        prefix = digest_of([shared, list(self._columns)])
        tokens = [self._tokens(name) for name in self._columns]
        if with_index:
            tokens.append(self.index)
        return self._numbered([digest_of((prefix, row)) for row in zip(self.names, *tokens, strict=True)])

    def _numbered(self, keys: list[str], seen: Counter[str] | None = None) -> list[str]:
        """Equal rows are still rows of their own, as the replicates of a random draw are."""
        if seen is not None or len(set(keys)) < len(keys):
            seen = Counter() if seen is None else seen
            for row, key in enumerate(keys):
                keys[row] = digest_of((key, seen[key])) if seen[key] else key
                seen[key] += 1
        return keys

    def _aligned(self) -> tuple[list[str], dict[str, Sequence[int]]]:
        names = list(dict.fromkeys(column.node.name for column in self._bindings.values()))
        if not names:
            return ["0"], {}
        return lined_up(self._recipe.name, {name: self._scope.results[name] for name in names})[:2]

    def _stand_in_for_empty_batch(self) -> None:
        anchors = {
            name: column
            for name, column in self._bindings.items()
            if name in self._tool.empty_batch_anchor_inputs and self._scope.results[column.node.name].table.index
        }
        unbound = (self._fields[name] for name in self._bindings if name not in anchors)
        self._values = self._values | {
            field.name: None if field.required else default_value(field) for field in unbound
        }
        self._bindings = anchors
        self.index, self._positions = self._aligned()

    def _raw(self, column: ColumnRef) -> list[Any]:
        table = self._scope.results[column.node.name].table
        if not self.index:
            return []
        if column.column not in table.names:
            error = missing_column(column.node.name, column.column, table.names)
            error.add_note(f"Node '{self._recipe.name}' needs it.")
            raise error
        values, positions = table.column(column.column), self._positions[column.node.name]
        return values if isinstance(positions, range) else [values[position] for position in positions]

    def _column_names(self, node: str) -> Sequence[str]:
        return self._scope.results[node].table.names

    def _template_column(self, variable: str) -> list[Any]:
        name = variable.removeprefix("column:")
        tables = {column.node: self._column_names(column.node.name) for column in self._bindings.values()}
        for node, names in tables.items():
            if name in names or not self.index:
                return self._raw(ColumnRef(node, name))
        hint = suggest(name, [each for names in tables.values() for each in names], "columns")
        raise TemplateError(f"A template of node '{self._recipe.name}' needs the column '{name}'. {hint}")

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        return {name: self._converted(self._fields[name], column) for name, column in self._bindings.items()}

    def _converted(self, field: Field, column: ColumnRef) -> list[Any]:
        convert, is_only_path = converter(field), _is_only_path(field)
        values = []
        for value in self._raw(column):
            try:
                # Paths stay text until their row runs: making a Path costs more than looking the row up.
                is_ready = is_only_path and type(value) is str and os.path.isabs(value)
                if type(value) is str and not field.holds_paths:
                    value = revealed(value)
                values.append(value if is_ready else convert(value))
            except ValueError as error:
                is_missing = value is None or value != value
                if is_missing and field.nullable:
                    values.append(None)
                    continue
                held = f"it holds {concealed(repr(value)):.80}. {explain(error)}"
                why = "it has no value in this row." if is_missing else held
                message = f"Input '{field.name}' cannot take {column!r}: {why}"
                values.append(Unusable(BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH, field=field.name)))
        return values

    @cached_property
    def _paths(self) -> dict[str, list[list[str]]]:
        columns = {name: column for name, column in self._bindings.items() if names_files(self._fields[name], column)}
        declared = {name: _is_declared(column) for name, column in columns.items()}
        return {
            name: [
                [value] if type(value) is str and os.path.isabs(value) else _paths_of(value, is_declared)
                for value in self._columns[name]
            ]
            for name, is_declared in declared.items()
        }

    def _tokens(self, name: str) -> list[Any]:
        encode, token = self._scope.storage.codec.encode, self._scope.token
        tokens: list[Any] = []
        self._scope.outside_files(path for paths in self._paths.get(name, ()) for path in paths if "://" in path)
        for row, value in enumerate(self._columns[name]):
            if isinstance(value, Unusable):
                tokens.append(("unusable", self.index[row]))
            elif name in self._paths and self._paths[name][row] == [aliased(value) if type(value) is str else value]:
                tokens.append(token(self._paths[name][row][0]))
            else:
                tokens.append(value if type(value) in SCALARS else encode(map_paths(value, lambda p: token(str(p)))))
        return tokens


def names_files(field: Field, column: ColumnRef) -> bool:
    """A column of paths counts even where the input is annotated as text: the tool is likely to open them."""
    if field.holds_paths or field.is_shared:
        return True
    if all(kind in (int, float, bool) for kind in field.types):
        return False
    return (column.node.get_output_schema() or {}).get(column.column, {"type": "Path"})["type"] in PATH_TYPES


def _paths_of(value: Any, is_declared: bool) -> list[str]:
    """A link in any other column is only text, so its server is not asked."""
    is_named = is_declared and type(value) is str and value.startswith((*WEB, "s3://"))
    return [aliased(value)] if is_named else paths_in(value)


def _marked(path: PurePath | Url, layouts: list[str]) -> PurePath | Url:
    return with_layouts(path, layouts) if isinstance(path, PurePath) else path


def _is_declared(column: ColumnRef) -> bool:
    return (column.node.get_output_schema() or {}).get(column.column, {}).get("type") in PATH_TYPES


def _is_only_path(field: Field) -> bool:
    return field.types == (Path,)
