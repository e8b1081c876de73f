"""The file names of a tool's outputs."""

import enum
import os
import re
import string
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from bioimageflow_nb.core.model import Field, Template, fields_of
from bioimageflow_nb.core.text.addresses import name_of
from bioimageflow_nb.core.text.names import safe_file_name, safe_text, split_format
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.graph.errors import TemplateError

TIMESTAMP = "\0"  # Stands for the time in a name until the row runs, since a cache key must not hold it.
_WIDEST = 255  # No file system takes a longer name.
_PATH_PARTS: dict[str, Callable[[str], str]] = {
    "name": lambda name: name,
    "stem": lambda name: os.path.splitext(name)[0],
    "base": lambda name: split_format(name)[0],
    "ext": lambda name: os.path.splitext(name)[1],
    "exts": lambda name: "".join(PurePath(name).suffixes),
}
_CONTAINERS = (".zarr", ".n5", ".tif", ".tiff", ".btf", ".tf8", ".czi", ".nd2", ".lif", ".ims", ".h5", ".hdf5", ".hdf")

type Part = Callable[[Mapping[str, Any]], str]


class OutputTemplate:
    """A checked template.

    Attributes:
        variables: What it needs: inputs by name, `node_name`, `row_index` and `column:<name>`.
    """

    def __init__(self, pattern: str, inputs: Mapping[str, Field], where: str) -> None:
        self.variables: set[str] = set()
        self._inputs = inputs
        self._where = f"The template {pattern!r} of {where}"
        folders = pattern.replace("\\", "/").split("/")
        if {"", ".", ".."} & set(folders):
            raise TemplateError(f"{self._where} must name a file inside the node's own folder, with no '..' or root.")
        if TIMESTAMP in pattern:
            raise TemplateError(f"{self._where} holds a null character. Remove it.")
        self._folders = [self._parse(folder) for folder in folders]

    def render(self, values: Mapping[str, Any]) -> str:
        """The relative name, whose every part is harmless whatever the values are."""
        names = ("".join([part(values) for part in parts]) for parts in self._folders)
        return "/".join(
            [TIMESTAMP.join([piece and safe_file_name(piece) for piece in n.split(TIMESTAMP)]) or "_" for n in names]
        )

    def _parse(self, text: str) -> list[Part]:
        try:
            pieces = list(string.Formatter().parse(text))
        except ValueError as error:
            raise TemplateError(f"{self._where} cannot be read: {error}.") from None
        parts: list[Part] = []
        for literal, variable, spec, conversion in pieces:
            if conversion:
                raise TemplateError(f"{self._where} uses '!{conversion}', which templates lack. Leave it out.")
            parts.append(_constant(literal))
            if variable is not None:
                parts.append(self._variable(variable, spec or ""))
        return parts

    def _variable(self, variable: str, spec: str) -> Part:
        name, _, attribute = variable.partition(".")
        paths = [field.name for field in self._inputs.values() if field.is_path]
        if variable == "column" and spec:
            name, spec = f"column:{spec}", ""
        elif variable == "timestamp" and name not in self._inputs:
            return _constant(TIMESTAMP)
        elif variable == "ext" and name not in self._inputs:
            return self._variable(f"{paths[0]}.ext", "") if len(paths) == 1 else _constant("")
        elif name not in (known := [*self._inputs, "node_name", "row_index"]):
            hint = suggest(name, [*known, "ext", "timestamp", "column:<name>"], "variables")
            raise TemplateError(f"{self._where} uses the unknown variable '{name}'. {hint}")
        elif attribute and (name not in paths or attribute not in _PATH_PARTS):
            raise TemplateError(
                f"{self._where} uses '{variable}'. Only a path input has .name, .stem, .base, .ext and .exts."
            )
        self.variables.add(name)
        if attribute:
            part_of = _PATH_PARTS[attribute]
            return lambda values: "" if values[name] is None else part_of(_file_name(str(values[name])))
        if any(float(number) > _WIDEST for number in re.findall(r"\d+", spec)):
            raise TemplateError(f"{self._where} makes '{variable}' wider than the {_WIDEST} letters of a file's name.")
        return lambda values: self._formatted(variable, values[name], spec)

    def _formatted(self, variable: str, value: Any, spec: str) -> str:
        try:
            return safe_text(format(value.value if isinstance(value, enum.Enum) else value, spec))
        except (TypeError, ValueError, OverflowError):
            raise TemplateError(
                f"{self._where} cannot write {variable}={value!r:.80} as ':{spec}'. Change or drop that format."
            ) from None


def _file_name(path: str) -> str:
    """An image inside a file or a zarr is named after that too, since every plate has a field 0.

    >>> _file_name("/data/plate.czi/3"), _file_name("s3://bucket/plate.ome.zarr/A/1/0"), _file_name("/a.tif/b.png")
    ('plate_3', 'plate_A_1_0', 'b.png')
    """
    folder, inner = path, list[str]()
    while (name := name_of(folder)) and "." not in name:
        folder, inner = os.path.dirname(folder), [name, *inner]
    if inner and name.lower().endswith(_CONTAINERS):
        return "_".join([split_format(name)[0].replace(".", "_"), *inner])
    return name_of(path)


def _constant(text: str) -> Part:
    return lambda _: text


def templates_of(
    tool_class: type[ProcessingTool], chosen: Mapping[str, str] | None = None
) -> dict[str, OutputTemplate]:
    """The template of each path output. Those that a node has `chosen` replace the tool's.

    Raises:
        TemplateError: If a template is malformed, or stands where it cannot.
    """
    inputs = fields_of(tool_class.Inputs)
    templates = {}
    for field in fields_of(tool_class.Outputs).values():
        where = f"output '{field.name}' of {tool_class.__name__}"
        if isinstance(field.default, Template):
            if not field.is_path:
                raise TemplateError(f"Only a Path can have a Template, and the {where} is none.")
            templates[field.name] = OutputTemplate(field.default.pattern, inputs, where)
        elif field.is_path and isinstance(field.default, str | PurePath):
            raise TemplateError(f"The default of the {where} must be written Template({str(field.default)!r}).")
        elif field.is_path:
            templates[field.name] = OutputTemplate("{node_name}_{row_index}{ext}", inputs, where)
    for name, pattern in (chosen or {}).items():
        if name not in templates:
            hint = suggest(name, templates, "path outputs")
            raise TemplateError(f"{tool_class.__name__} has no path output '{name}' to take a template. {hint}")
        templates[name] = OutputTemplate(pattern, inputs, f"output '{name}' of {tool_class.__name__}")
    return templates
