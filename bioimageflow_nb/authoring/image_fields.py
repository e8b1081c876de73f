"""Which fields of a tool are images, of what kind, and how their files are named."""

from collections.abc import Iterable
from typing import Any, Literal

from bioimageflow_nb.authoring.figures import is_drawn
from bioimageflow_nb.core import IOModel, Semantic, Template
from bioimageflow_nb.core.model import MISSING, Field, fields_of

type Kind = Literal["image", "mask", "labels"]
_KINDS: dict[frozenset[Semantic], Kind] = {frozenset({Semantic.BINARY}): "mask", frozenset({Semantic.LABEL}): "labels"}


def kind_of(field: Field) -> Kind | None:
    if not field.is_path or field.image_spec is None:
        return None
    return _KINDS.get(frozenset(field.image_spec.semantics), "image")


def image_kinds(model: type[IOModel]) -> dict[str, Kind]:
    return {name: kind for name, field in fields_of(model).items() if (kind := kind_of(field))}


def make_model(name: str, owner: Any, fields: Iterable[Field], base: type[IOModel] = IOModel) -> type[IOModel]:
    """An `Inputs` or `Outputs` class, as if it had been written inside `owner`."""
    fields = list(fields)
    namespace = {field.name: field.default for field in fields if field.default is not MISSING}
    namespace["__annotations__"] = {field.name: field.annotation for field in fields}
    return type(name, (base,), namespace | {"__module__": owner.__module__, "__qualname__": f"{owner.__name__}.{name}"})


def with_templates(outputs: Iterable[Field], inputs: type[IOModel], tool_name: str) -> list[Field]:
    """Name each image output that has no template after the first image input and the tool."""
    outputs = list(outputs)
    stem = next((f"{{{name}.base}}_" for name in image_kinds(inputs)), "")
    suffixes = {each.name: ".tif" if kind_of(each) else ".png" for each in outputs if kind_of(each) or is_drawn(each)}
    names = {name: f"{stem}{tool_name}{f'_{name}' * (len(suffixes) > 1)}{suffix}" for name, suffix in suffixes.items()}
    return [
        Field(field.name, field.annotation, Template(names[field.name]))
        if field.name in names and not isinstance(field.default, Template)
        else field
        for field in outputs
    ]


def output_path(arguments: Any, name: str) -> Any:
    values = vars(arguments)
    return values.get(f"{name}_output") or values[name]
