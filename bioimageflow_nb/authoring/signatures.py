"""Read a function's annotations as the `Inputs` and `Outputs` of a tool."""

import collections.abc
import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args, get_origin

from bioimageflow_nb.authoring.annotations import ImageSource, Output
from bioimageflow_nb.authoring.figures import FIGURE, as_file, is_figure
from bioimageflow_nb.authoring.image_fields import is_model, item_of, kind_of
from bioimageflow_nb.core import ImageSpec, Semantic
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.core.model import MISSING, Field

TASK = "task"
OTHER_COLUMNS = "other_columns"
_MANY = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Iterator, collections.abc.Generator)
_PLAIN_DEFAULTS = (bool, int, float, str)


@dataclass(frozen=True)
class Signature:
    """What a function takes and gives.

    Attributes:
        handed: The parameters that are no inputs, each with what the library hands it: "task", "info", "output",
            or "whole" for a value that is computed from the whole image.
        gives_rows: The function returns a list, of which each item is a row, or a DataFrame.
        gives_record: An item is a NamedTuple, a TypedDict or a dataclass, of which each field is a column.
    """

    inputs: list[Field]
    handed: dict[str, str]
    outputs: list[Field]
    gives_rows: bool
    gives_record: bool

    @classmethod
    def of(cls, function: Callable[..., Any], local_names: dict[str, Any], from_whole: Collection[str] = ()) -> Self:
        name = getattr(function, "__name__", None)
        if name is None:
            raise TypeError(f"@tool takes a function; got {function!r:.80}. Call that from an annotated `def`.")
        hints = typing.get_type_hints(function, localns=local_names, include_extras=True)
        if hints.get(TASK) in _PLAIN_DEFAULTS:
            raise TypeError(f"{name} cannot have an input called 'task', which gets the progress handle. Rename it.")
        parameters = inspect.signature(function).parameters
        handed = {each: what for each in parameters if (what := _handed(each, hints.get(each)))}
        for each in from_whole:
            if each not in parameters:
                raise TypeError(f"from_whole names '{each}', which is no parameter of {name}.")
            handed[each] = "whole"
        inputs = [input_field(each, hints, name) for each in parameters.values() if each.name not in handed]
        returned = hints.get("return", type(None))
        if returned is type(None):
            raise TypeError(f"{name} must say what it returns, as in `-> Image` or `-> float`.")
        if is_table(table := Field("", returned)):
            ids = table._metadata(IdsOf)
            label = Field("label", Annotated[int | None, ids] if ids else int | None, None)
            columns = [Field("time", int | None, None), label, Field(OTHER_COLUMNS, dict)]
            return cls(inputs, handed, columns, gives_rows=True, gives_record=True)
        gives_rows = get_origin(returned) in _MANY and bool(get_args(returned))
        item = get_args(returned)[0] if gives_rows else returned
        outputs = [_output(*column, name) for column in _columns(item, name, local_names).items()]
        return cls(inputs, handed, outputs, gives_rows, _is_record(item))


def _handed(name: str, annotation: Any) -> str | None:
    if _is(Field(name, annotation), "ImageInfo"):
        return "info"
    return TASK if name == TASK else "output" if annotation is Output else None


def is_table(field: Field) -> bool:
    return _is(field, "DataFrame", "pandas")


def _is(field: Field, name: str, package: str = "bioimageflow_nb") -> bool:
    """Told by name, so that the class need not be imported."""
    kind = field.types[0] if len(field.types) == 1 else None
    return isinstance(kind, type) and (kind.__name__, kind.__module__.partition(".")[0]) == (name, package)


def _columns(item: Any, function: str, local_names: dict[str, Any]) -> dict[str, Any]:
    if _is_record(item):
        columns = typing.get_type_hints(item, localns=local_names, include_extras=True)
        return columns or dict.fromkeys(getattr(item, "_fields", None) or (), Any)  # `collections.namedtuple`
    field = _with_sources(Field("", item))
    if records := [each for each in field.types if _is_record(each)]:
        raise TypeError(
            f"{function} must return the same columns each time, and declares {item}. "
            f"Declare list[{records[0].__name__}], and return [] where there is no row."
        )
    return {FIGURE if is_figure(field) else "model" if is_model(field) else kind_of(field) or function: item}


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        dataclasses.is_dataclass(kind) or typing.is_typeddict(kind) or hasattr(kind, "_fields")
    )


def input_field(parameter: inspect.Parameter, hints: dict[str, Any], function: str) -> Field:
    name, default = parameter.name, parameter.default
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"Each input of {function} must have a name of its own, which '{parameter}' has not.")
    if name == "name":
        raise TypeError(f"{function} cannot have an input called 'name', which names the node. Rename it.")
    if name not in hints and type(default) not in _PLAIN_DEFAULTS:
        raise TypeError(f"Input '{name}' of {function} needs an annotation, as in `{name}: Image` or `{name}: float`.")
    # `radius=5` is as likely to be given 2.5 as 3.
    field = Field(name, hints.get(name, int | float if type(default) is int else type(default)), default)
    _refuse_bare_array(item_of(field) or field, f"Input '{name}' of {function}")
    return _with_sources(field)


def _with_sources(field: Field) -> Field:
    """A bare `Source` stands for `ImageSource`."""
    item = item_of(field)
    if not _is(item or field, "Source"):
        return field
    annotation: Any = list[ImageSource] if item else ImageSource
    if get_origin(field.annotation) is Annotated:
        annotation = Annotated[annotation, *get_args(field.annotation)[1:]]
    return Field(field.name, annotation | None if field.nullable else annotation, field.default)


def _output(name: str, annotation: Any, function: str) -> Field:
    field = _with_sources(Field(name, annotation))
    if is_figure(field):
        return as_file(field)
    _refuse_bare_array(field, f"Output '{name}' of {function}")
    if is_table(field):
        raise TypeError(f"{function} cannot return a DataFrame beside or inside something else. Return it alone.")
    if any(kind_of(Field("", part)) for each in field.types for part in get_args(each)):
        raise TypeError(f"{function} returns images inside a {annotation}. Return a NamedTuple, to name each column.")
    if kind_of(field) == "image" and field.image_spec == ImageSpec():
        return Field(name, Annotated[field.annotation, ImageSpec({Semantic.INTENSITY})], MISSING)
    return field


def _refuse_bare_array(field: Field, what: str) -> None:
    if any(getattr(get_origin(each) or each, "__name__", "") in ("ndarray", "NDArray") for each in field.types):
        raise TypeError(f"{what} is annotated as an array. Say which kind it is: Image, Mask or Labels.")


def members_from(function: Callable[..., Any]) -> dict[str, Any]:
    """What a tool's class takes over from the function that it stands for."""
    return {
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__doc__": function.__doc__,
        "documentation": inspect.getdoc(function) or "",
        "function": staticmethod(function),
    }
