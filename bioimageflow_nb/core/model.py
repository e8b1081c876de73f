"""Declare the inputs and outputs of a tool."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar, Union, get_args, get_origin

from bioimageflow_nb.core.gui import GUIMeta, Range
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.types import ImageSpec, SharedArray

Metadata = TypeVar("Metadata")
MISSING: Any = inspect.Parameter.empty
UNIONS = (Union, getattr(types, "UnionType", Union))


# Type checkers take a subclass of Any for whatever is expected, and so accept `mask: Path = Template(...)`.
if TYPE_CHECKING:
    _AnyType = Any
else:
    _AnyType = object


@dataclass(frozen=True)
class Template(_AnyType):
    """The default of a path output: how to name its file, such as `Template("{image.stem}_mask.tif")`."""

    pattern: str

    def __str__(self) -> str:
        return self.pattern


class IOModel:
    """The base of a tool's `Inputs` and `Outputs`: annotated fields with optional defaults. It validates no values."""

    _declared: ClassVar[dict[str, Any]] = {}
    _scope: ClassVar[_Scope]
    _names: ClassVar[dict[str, None]] = {}
    _fields: ClassVar[dict[str, Field] | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = inspect.get_annotations(cls) if sys.version_info >= (3, 10) else vars(cls).get("__annotations__", {})
        cls._declared = {name: annotation for name, annotation in own.items() if not _is_class_var(annotation)}
        cls._names = {name: None for base in reversed(cls.__mro__) for name in vars(base).get("_declared", ())}
        cls._fields = None
        if any(isinstance(annotation, str) for annotation in own.values()):
            cls._scope = _scope_of(sys._getframe(1))

    def __init__(self, /, **values: Any) -> None:
        if values.keys() != self._names.keys():
            values = self._with_defaults(values)
        self.__dict__.update(values)

    @classmethod
    def _with_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        for name in values.keys() - cls._names.keys():
            raise TypeError(f"Unknown field '{name}' for {cls.__qualname__}. {suggest(name, cls._names, 'fields')}")
        complete = {name: values.get(name, getattr(cls, name, MISSING)) for name in cls._names}
        for name, value in complete.items():
            if value is MISSING:
                raise TypeError(f"Missing required field: '{name}' of {cls.__qualname__}.")
        return complete

    @classmethod
    def _get_all_annotations(cls) -> dict[str, Any]:
        """The annotation of each field, inherited ones included, with postponed annotations evaluated."""
        return {
            name: eval(annotation, *base._scope) if isinstance(annotation, str) else annotation
            for base in reversed(cls.__mro__)
            if issubclass(base, IOModel)
            for name, annotation in base._declared.items()
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._names)})"


def is_bookkeeping(owner: object, name: str, value: object) -> bool:
    """Whether a member of a class was put there by `IOModel`, `ABC`, `__slots__` or `namedtuple`, and not written."""
    if isinstance(owner, type) and issubclass(owner, IOModel) and name in ("_declared", "_scope", "_names", "_fields"):
        return True
    return name == "_abc_impl" or type(value).__name__ in ("member_descriptor", "_tuplegetter")


def _is_class_var(annotation: Any) -> bool:
    return str(annotation).partition("[")[0].rpartition(".")[2] == "ClassVar"


class _Scope(NamedTuple):
    module_names: dict[str, Any]
    local_names: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """A tool that is sent to another process has its fields by then, and must not take the notebook along."""
        return _Scope, ({}, {})


def _scope_of(frame: types.FrameType) -> _Scope:
    """The names that a class statement sees: those of its module, and of the classes and the function around it."""
    local_names: dict[str, Any] = {}
    while frame.f_code.co_name != "<module>":
        local_names = {**frame.f_locals, **local_names}
        if frame.f_code.co_flags & inspect.CO_NEWLOCALS or frame.f_back is None:
            break
        frame = frame.f_back
    return _Scope(frame.f_globals, local_names)


@dataclass(frozen=True)
class Field:
    """One field of an `IOModel`, with its annotation taken apart."""

    name: str
    annotation: Any
    default: Any = MISSING

    @cached_property
    def types(self) -> tuple[Any, ...]:
        """The alternatives of the annotation, without metadata and without None."""
        return tuple(each for each, _ in _alternatives(self.annotation) if each is not type(None))

    @cached_property
    def nullable(self) -> bool:
        return any(each is type(None) for each, _ in _alternatives(self.annotation))

    @cached_property
    def is_path(self) -> bool:
        return any(map(_is_path_type, self.types))

    @cached_property
    def holds_paths(self) -> bool:
        """Whether the value is a path or a container of paths."""
        return self.is_path or any(Field("", part).holds_paths for each in self.types for part in get_args(each))

    @cached_property
    def is_shared(self) -> bool:
        return self.types == (SharedArray,)

    @cached_property
    def image_spec(self) -> ImageSpec | None:
        return self._metadata(ImageSpec)

    @cached_property
    def gui(self) -> GUIMeta | None:
        gui = self._metadata(GUIMeta)
        if self.range is None:
            return gui
        ends = {end: value for end, value in vars(self.range).items() if getattr(gui, end, None) is None}
        return replace(gui or GUIMeta(), **ends)

    @cached_property
    def range(self) -> Range | None:
        return self._metadata(Range)

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what has been worked out from the annotation, such as a validator."""
        return Field, (self.name, self.annotation, self.default)

    def _metadata(self, kind: type[Metadata]) -> Metadata | None:
        found = (each for _, metadata in _alternatives(self.annotation) for each in metadata if isinstance(each, kind))
        return next(found, None)


def _alternatives(annotation: Any, metadata: tuple[Any, ...] = ()) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _alternatives(parts[0], (*reversed(parts[1:]), *metadata))
    elif origin in UNIONS:
        for part in parts:
            yield from _alternatives(part, metadata)
    elif type(annotation).__name__ == "TypeAliasType":
        yield from _alternatives(annotation.__value__, metadata)
    else:
        yield annotation, metadata


def _is_path_type(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, PurePath)


def fields_of(model: type[IOModel] | None) -> dict[str, Field]:
    """The fields of an `Inputs` or `Outputs` class, in order."""
    if model is None:
        return {}
    if not (isinstance(model, type) and issubclass(model, IOModel)):
        raise TypeError(f"{getattr(model, '__qualname__', model)} must be a class that inherits from IOModel.")
    if model._fields is None:
        model._fields = {
            name: Field(name, annotation, getattr(model, name, MISSING))
            for name, annotation in model._get_all_annotations().items()
        }
    for name, field in model._fields.items():
        # IPython's autoreload edits a default in place.
        if (default := getattr(model, name, MISSING)) is not field.default:
            model._fields[name] = Field(name, field.annotation, default)
    return model._fields
