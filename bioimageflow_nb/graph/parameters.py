"""Check values against the annotation of an input, with pydantic, and bring them to its type."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import pydantic

from bioimageflow_nb.core.gui import Range
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.secrets import concealed, note_input
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.errors import BindingError, ValidationError, ValidationErrorKind


def validate_parameters(tool_class: type[BaseTool], parameters: Mapping[str, Any]) -> list[ValidationError]:
    """The faults of constants meant for a tool. Inputs that are left out may still be bound to columns."""
    errors = []
    for name, value in parameters.items():
        try:
            checked_constant(tool_class, name, value, tool_class.__name__)
        except BindingError as error:
            errors.append(error.to_validation_error(None))
    return errors


def input_field(tool_class: type[BaseTool], name: str, where: str) -> Field:
    fields = fields_of(tool_class.Inputs)
    if name not in fields:
        message = f"{where} has no input '{name}'. {suggest(name, fields, 'inputs')}"
        raise BindingError(message, kind=ValidationErrorKind.UNKNOWN_INPUT, field=name)
    return fields[name]


def checked_constant(tool_class: type[BaseTool], name: str, value: Any, where: str) -> Any:
    field = input_field(tool_class, name, where)
    note_input(name, value)
    try:
        return converter(field)(_from_numpy(value))
    except ValueError as error:
        message = f"Input '{name}' of {where} cannot be {concealed(repr(value)):.100}. {explain(error)}"
        raise BindingError(message, kind=ValidationErrorKind.PARAMETER_INVALID, field=name) from None


def default_value(field: Field) -> Any:
    """The default in the input's type, so that leaving out `sigma=2` and writing it are the same to the cache."""
    note_input(field.name, field.default)
    try:
        return converter(field)(field.default)
    except ValueError:
        return field.default


def converter(field: Field) -> Callable[[Any], Any]:
    """A function that returns a value as the tool should get it, or raises `ValueError`.

    A path becomes absolute, and a URL in its place becomes a `Url`.
    """
    cached = vars(field)  # A field's annotation may be unhashable, so its converter is kept on it.
    if "converter" not in cached:
        validate = _validator(Path if field.is_shared else field.annotation)
        if field.range:
            validate = functools.partial(_in_range, validate, field.range, field.name)
        cached["converter"] = functools.partial(_with_paths, validate) if field.holds_paths else validate
    return cached["converter"]


def explain(error: ValueError) -> str:
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    reasons = (
        "Input should be a path" if each["type"] == "path_type" else each["msg"]
        for each in error.errors(include_url=False)
    )
    return "; ".join(dict.fromkeys(reasons)) + "."


def map_paths(value: Any, function: Callable[[PurePath | Url], Any]) -> Any:
    """Apply `function` to a path or a `Url`, or to each in a container."""
    if isinstance(value, PurePath | Url):
        return function(value)
    if isinstance(value, dict):
        return {key: map_paths(item, function) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_paths(item, function) for item in value)
    return value


def relative_paths_in(given: Any, converted: Any) -> Iterator[str]:
    """The paths in an input's `converted` value that were `given` as relative ones."""
    paths: list[PurePath | Url] = []
    map_paths(converted, paths.append)
    texts = texts_in(map_paths(given, os.fspath)) if paths else ()
    return (os.path.abspath(text) for text in texts if not (os.path.isabs(os.path.expanduser(text)) or is_url(text)))


def _validator(annotation: Any) -> Callable[[Any], Any]:
    try:
        return _shared_validator(annotation, repr(annotation))
    except TypeError:
        return _shared_validator.__wrapped__(annotation, "")


@functools.lru_cache(maxsize=1024)
def _shared_validator(annotation: Any, _spelling: str) -> Callable[[Any], Any]:
    """`int | float` equals `float | int`, yet they convert differently: the spelling keeps them apart."""
    # Wrapped in a tuple, since pydantic takes no configuration for a bare dataclass or TypedDict.
    adapter = pydantic.TypeAdapter(tuple[annotation], config={"arbitrary_types_allowed": True})
    return lambda value: adapter.validator.validate_python((value,))[0]


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | set | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _in_range(validate: Callable[[Any], Any], allowed: Range, name: str, value: Any) -> Any:
    allowed.check(name, value := validate(value))
    return value


def _with_paths(validate: Callable[[Any], Any], value: Any) -> Any:
    urls = {Path(text): text for text in texts_in(value) if is_url(text)}  # A `Path` drops some of their slashes.

    def absolute(path: Any) -> Path | Url:
        return Url.of(urls.get(path, path)) if is_url(path) else Path(os.path.abspath(os.path.expanduser(path)))

    return map_paths(validate(value), absolute)


def _from_numpy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_from_numpy, value))
    return value.tolist() if hasattr(value, "tolist") else value
