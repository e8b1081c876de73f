"""Which fields of a tool are images, of what kind, and how their files are named."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, get_args, get_origin

from bioimageflow_nb.authoring.annotations import Channel, Kind, Pickled, Role
from bioimageflow_nb.authoring.figures import is_drawn
from bioimageflow_nb.core import IOModel, Semantic, Template
from bioimageflow_nb.core.model import MISSING, Field, fields_of

_KINDS: dict[frozenset[Semantic], Kind] = {frozenset({Semantic.BINARY}): "mask", frozenset({Semantic.LABEL}): "labels"}


def role_of(field: Field) -> Role | None:
    """That of an image, or of the items of a list of images."""
    if (item := item_of(field)) is not None:
        return None if item_of(item) else role_of(item)
    if (role := field._metadata(Role)) or not field.is_path or field.image_spec is None:
        return role
    return Role(_KINDS.get(frozenset(field.image_spec.semantics), "image"))


def item_of(field: Field) -> Field | None:
    if len(field.types) == 1 and get_origin(field.types[0]) in (list, Sequence) and get_args(field.types[0]):
        return Field(field.name, get_args(field.types[0])[0])
    return None


def kind_of(field: Field) -> Kind | None:
    return role.kind if (role := role_of(field)) else None


def image_kinds(model: type[IOModel]) -> dict[str, Kind]:
    return {name: kind for name, field in fields_of(model).items() if (kind := kind_of(field))}


def is_model(field: Field) -> bool:
    return field._metadata(Pickled) is not None


def make_model(name: str, owner: Any, fields: Iterable[Field], base: type[IOModel] = IOModel) -> type[IOModel]:
    """An `Inputs` or `Outputs` class, as if it had been written inside `owner`."""
    fields = list(fields)
    namespace = {field.name: field.default for field in fields if field.default is not MISSING}
    namespace["__annotations__"] = {field.name: field.annotation for field in fields}
    return type(name, (base,), namespace | {"__module__": owner.__module__, "__qualname__": f"{owner.__name__}.{name}"})


def with_channel(inputs: type[IOModel], owner: Any) -> type[IOModel]:
    """The inputs with `channel` added, where it has a use. The library applies only one that it has added."""
    count = list(image_kinds(inputs).values()).count("image")
    if "channel" in fields_of(inputs) or not count:
        return inputs
    for_each = Annotated[int | str | dict[str, int | str | None] | None, *get_args(Channel)[1:]]
    extended = make_model("Inputs", owner, [Field("channel", Channel if count == 1 else for_each, None)], inputs)
    extended._has_added_channel = True  # type: ignore[attr-defined]
    return extended


def with_templates(outputs: Iterable[Field], inputs: type[IOModel], tool_name: str) -> list[Field]:
    """Name each stored output that has no template after the first image input and the tool."""
    outputs = list(outputs)
    stem = next((f"{{{name}.base}}_" for name in image_kinds(inputs) if fields_of(inputs)[name].is_path), "")
    suffixes = {field.name: suffix for field in outputs if (suffix := _suffix(field))}

    def named(field: Field) -> Field:
        if field.name not in suffixes or isinstance(field.default, Template):
            return field
        own = f"_{field.name}" * (len(suffixes) > 1)
        template = field._metadata(Template) or Template(f"{stem}{tool_name}{own}{suffixes[field.name]}")
        return Field(field.name, field.annotation, template)

    return list(map(named, outputs))


def _suffix(field: Field) -> str | None:
    return ".tif" if kind_of(field) else ".png" if is_drawn(field) else ".pkl" if is_model(field) else None


def output_path(arguments: Any, name: str) -> Any:
    values = vars(arguments)
    return values.get(f"{name}_output") or values[name]
