"""Read a function's annotations as the `Inputs` and `Outputs` of a tool."""

import collections.abc
import dataclasses
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args, get_origin

from bioimageflow_nb.authoring.figures import FIGURE, as_file, is_figure
from bioimageflow_nb.authoring.image_fields import kind_of
from bioimageflow_nb.core import ImageSpec, Semantic
from bioimageflow_nb.core.model import MISSING, Field

TASK = "task"
_MANY = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Iterator, collections.abc.Generator)
_PLAIN_DEFAULTS = (bool, int, float, str)


@dataclass(frozen=True)
class Signature:
    """
    Attributes:
        gives_rows: The function returns a list, of which each item is a row.
        gives_record: An item is a NamedTuple, a TypedDict or a dataclass, of which each field is a column.
    """

    inputs: list[Field]
    outputs: list[Field]
    gives_rows: bool
    gives_record: bool

    @classmethod
    def of(cls, function: Callable[..., Any], local_names: dict[str, Any]) -> Self:
        name = getattr(function, "__name__", None)
        if name is None:
            raise TypeError(f"@tool takes a function; got {function!r:.80}. Call that from an annotated `def`.")
        hints = typing.get_type_hints(function, localns=local_names, include_extras=True)
        if hints.get(TASK) in _PLAIN_DEFAULTS:
            raise TypeError(f"{name} cannot have an input called 'task', which gets the progress handle. Rename it.")
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != TASK]
        inputs = [input_field(parameter, hints, name) for parameter in parameters]
        returned = hints.get("return", type(None))
        if returned is type(None):
            raise TypeError(f"{name} must say what it returns, as in `-> Image` or `-> float`.")
        gives_rows = get_origin(returned) in _MANY and bool(get_args(returned))
        item = get_args(returned)[0] if gives_rows else returned
        gives_record = _is_record(item)
        if gives_record:
            columns = typing.get_type_hints(item, localns=local_names, include_extras=True)
            columns = columns or dict.fromkeys(getattr(item, "_fields", None) or (), Any)  # `collections.namedtuple`
        elif records := [each for each in Field("", item).types if _is_record(each)]:
            raise TypeError(
                f"{name} must return the same columns each time, and declares {item}. "
                f"Declare list[{records[0].__name__}], and return [] where there is no row."
            )
        else:
            columns = {FIGURE if is_figure(Field("", item)) else kind_of(Field("", item)) or name: item}
        return cls(inputs, [_output(*column, name) for column in columns.items()], gives_rows, gives_record)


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
    _refuse_bare_array(field, f"Input '{name}' of {function}")
    return field


def _output(name: str, annotation: Any, function: str) -> Field:
    field = Field(name, annotation)
    if is_figure(field):
        return as_file(field)
    _refuse_bare_array(field, f"Output '{name}' of {function}")
    if any(getattr(each, "__name__", "") == "DataFrame" for each in field.types):
        raise TypeError(f"{function} cannot return a DataFrame. Return a list of NamedTuples, one for each row.")
    if any(kind_of(Field("", part)) for each in field.types for part in get_args(each)):
        raise TypeError(f"{function} returns images inside a {annotation}. Return a NamedTuple, to name each column.")
    if kind_of(field) == "image" and field.image_spec == ImageSpec():
        annotation = Annotated[annotation, ImageSpec({Semantic.INTENSITY})]
    return Field(name, annotation, MISSING)


def _refuse_bare_array(field: Field, what: str) -> None:
    if any(getattr(get_origin(each) or each, "__name__", "") in ("ndarray", "NDArray") for each in field.types):
        raise TypeError(f"{what} is annotated as an array. Say which kind it is: Image, Mask or Labels.")
