"""One row of a function without a halo: a call for each frame or plane, and its results as images or as rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from bioimageflow_nb.authoring.annotations import Kind
from bioimageflow_nb.authoring.axes import Place, part_of, places, reporting, times_of
from bioimageflow_nb.authoring.figures import is_drawn, save_figure
from bioimageflow_nb.authoring.functions import FunctionTool
from bioimageflow_nb.authoring.image_fields import image_kinds, is_model, kind_of, output_path
from bioimageflow_nb.authoring.inputs import Row
from bioimageflow_nb.authoring.results import as_image
from bioimageflow_nb.authoring.signatures import OTHER_COLUMNS
from bioimageflow_nb.authoring.writing import Writer, save
from bioimageflow_nb.blocks import copy
from bioimageflow_nb.core import Arguments
from bioimageflow_nb.core.columns import Columns, columns_of, constant, examples_of, plain
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.outputs import checked_frame
from bioimageflow_nb.sources import Source

_PLANE_BLOCK = {"Y": 1024, "X": 1024}


def run_function(tool: FunctionTool, arguments: Arguments, task: Any) -> Any:
    row, rows, tables = Row(tool, arguments, tool.per), list[dict[str, Any]](), list[Columns]()
    with Writer() as writer:
        kinds = {} if tool._gives_rows else image_kinds(tool.Outputs)
        images = {name: Assembly(row, writer, name, output_path(arguments, name)) for name in kinds}
        for place in reporting(places(row.split)):
            handed = {"task": task, "output": next((partial(each.room, place) for each in images.values()), None)}
            given = {name: handed[what] for name, what in tool._handed.items() if what in handed}
            returned = tool._call(row.for_call(place) | given)
            if task is not None and task.gave_up:
                writer.abandon()
                return []
            where = _place_columns(tool, row, place)
            if tool.open_output:
                tables.append(_columns_of_table(tool, returned, where))
                continue
            for values in _items(tool, returned):
                for name, image in images.items():
                    if values[name] is not None or row.split or not fields_of(tool.Outputs)[name].nullable:
                        image.put(place, values[name], kinds[name])
                    values[name] = None
                mark = f"_{len(rows)}" if tool._gives_rows or row.split else ""
                rows.append(where | _with_files(tool, arguments, row, place, values, mark))
    if tables:
        return Columns.joined(tables)
    if images:
        return tool.Outputs(**rows[0] | {name: writer.paths.get(image.path) for name, image in images.items()})
    outputs = [tool.Outputs(**values) for values in rows]
    return outputs if tool._gives_rows or row.split else outputs[0]


class Assembly:
    """One image output, which is put together from a part for each place."""

    def __init__(self, row: Row, writer: Writer, name: str, path: Path) -> None:
        self.path, self._row, self._writer, self._name = path, row, writer, name
        self._what = f"Output '{name}' of {row.name}"
        self._whole: Source | None = None
        self._handed_out: Source | None = None

    def room(self, place: Place, dtype: DTypeLike, like: Source | None = None, *, may_shard: bool = True) -> Source:
        """See `Output`."""
        like = like or self._row.part(place)
        if like is None or not like.axes or self._handed_out:
            raise ValueError(f"{self._row.name} must call its Output once, with an image whose axes have names.")
        self._handed_out = self._part(place, like, dtype, may_shard)
        return self._handed_out

    def put(self, place: Place, value: Any, kind: Kind) -> None:
        handed_out, self._handed_out = self._handed_out, None
        if handed_out and value is not handed_out:
            raise ValueError(f"{self._row.name} must return the array that its Output gave it.")
        if not handed_out:
            image = _described(self._row, place, self._name, value, kind)
            if self._row.split:
                copy(image, self._part(place, image, image.dtype, may_shard=True))
            else:
                self._writer.store(self.path, image)

    def _part(self, place: Place, like: Source, dtype: DTypeLike, may_shard: bool) -> Source:
        if self._whole is None:
            block = _PLANE_BLOCK if "Z" in place else None  # Or each plane would rewrite the chunks of many.
            self._whole = self._writer.create(
                self.path, self._row.stacked(like), dtype, block=block, may_shard=may_shard
            )
        part = part_of(self._whole, place)
        if part.shape != like.shape:
            raise ValueError(f"{self._what} had the shape {part.shape} at first, and has {like.shape} at {place}.")
        return part


def _described(row: Row, place: Place, name: str, value: Any, kind: Kind) -> Source:
    image = as_image(value, kind, row.part(place), row.stated_axes(name), f"Output '{name}' of {row.name}")
    return row.restated(image, place)


def _place_columns(tool: FunctionTool, row: Row, place: Place) -> dict[str, Any]:
    if not place or "time_s" not in tool.optional_outputs:
        return {}
    planes = {"channel": place.get("C", place.get("S")), "plane": place.get("Z")}
    columns = times_of(*row.sources.values())(place.get("T")) | planes
    return {name: value for name, value in columns.items() if value is not None}


def _items(tool: FunctionTool, returned: Any) -> Iterator[dict[str, Any]]:
    name = type(tool).__name__
    if not tool._gives_rows:
        return iter([tool._values_of(returned)])
    if isinstance(returned, str) or not isinstance(returned, Iterable):
        raise TypeError(f"{name} must return a list, which may be empty; got {returned!r:.80}.")
    return map(tool._values_of, returned)


def _columns_of_table(tool: FunctionTool, table: Any, where: dict[str, Any]) -> Columns:
    """Whole numbers in `label` and `time` name an object."""
    import pandas as pd

    name = type(tool).__name__
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{name} must return a DataFrame; got {type(table).__name__}.")
    table = checked_frame(table, name)
    if taken := [column for column in where if column in table]:
        raise ValueError(f"The library adds the column '{min(taken)}' to each call's rows. Leave it out of {name}.")
    others = columns_of(table) if len(table) else examples_of(table)
    ids = {each: others.pop(each) for each in ("time", "label") if each in table and table[each].dtype.kind in "iu"}
    fields = [field for field in fields_of(tool.Outputs) if field != OTHER_COLUMNS]
    declared = {field: plain(where.get(field)) for field in fields}
    if not len(table):
        return Columns.without_rows(declared | ids, others)
    return Columns.of(len(table), {field: constant(each, len(table)) for field, each in declared.items()} | ids, others)


def _with_files(
    tool: FunctionTool, arguments: Arguments, row: Row, place: Place, values: dict[str, Any], mark: str
) -> dict[str, Any]:
    """The values of one row, with the path of its file in place of each image of a list, figure and model."""
    for name, field in fields_of(tool.Outputs).items():
        kind = kind_of(field) if field.is_path else None
        if not field.is_path or not (tool._gives_rows if kind else is_drawn(field) or is_model(field)):
            continue
        if values[name] is None and field.nullable:
            continue
        path = output_path(arguments, name)
        path = path.with_stem(path.stem + mark)
        if kind:
            path = save(path, _described(row, place, name, values[name], kind))
        elif is_drawn(field):
            with tool._turn():
                save_figure(values[name], path, row.name)
        else:
            import cloudpickle

            path.write_bytes(cloudpickle.dumps(values[name]))
        values[name] = path
    return values
