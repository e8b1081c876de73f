"""`@tool`: an annotated function as a step of a workflow."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, overload

from bioimageflow_nb.authoring.annotations import InPixels, Per
from bioimageflow_nb.authoring.block_tool import BlockTool, check_per
from bioimageflow_nb.authoring.image_fields import (
    image_kinds,
    is_model,
    item_of,
    kind_of,
    make_model,
    role_of,
    with_channel,
    with_templates,
)
from bioimageflow_nb.authoring.signatures import OTHER_COLUMNS, TASK, Signature, members_from
from bioimageflow_nb.authoring.tables import table_function, takes_tables
from bioimageflow_nb.core import GENERAL_ENV, Arguments, EnvironmentSpec, ProcessingTool, ResourceSpec
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.execution import current_monitor
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.graph.graph import open_graph
from bioimageflow_nb.graph.node import ColumnRef, Node

type Stated[Value] = Value | Callable[..., Value | None] | None

_TIMES = {"time": int, "time_s": float}
_PLACE_COLUMNS: dict[Per | None, dict[str, type]] = {"frame": _TIMES, "plane": _TIMES | {"channel": int, "plane": int}}


class FunctionTool(ProcessingTool):
    """What `@tool` returns. Called on columns it makes a node, and called on arrays it is the plain function."""

    function: Callable[..., Any]
    per: ClassVar[Per | None]
    _authored_methods = ("function",)
    _parameters: ClassVar[tuple[str, ...]]
    _handed: ClassVar[dict[str, str]]
    _stated: ClassVar[dict[str, Any]]
    _columns: ClassVar[tuple[str, ...]]
    _gives_rows: ClassVar[bool]
    _gives_record: ClassVar[bool]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not hasattr(self, "__wrapped__"):  # It was made from its class, as in `GaussianSmooth()`.
            return super().__call__(*arguments, **keywords)
        if not self._builds_a_node([*arguments, *keywords.values()]):
            self._refuse_units(dict(zip(self._parameters, arguments, strict=False)) | keywords)
            return self.function(*arguments, **keywords)
        names = [name for name in self._parameters if name not in self._handed]
        if len(arguments) > len(names) or keywords.keys() & set(names[: len(arguments)]):
            raise TypeError(f"{type(self).__name__} takes one value for each of: {', '.join(names)}.")
        return super().__call__(**dict(zip(names, arguments, strict=False)), **keywords)

    def process_row(self, arguments: Arguments, *, task: Any = None) -> Any:
        from bioimageflow_nb.authoring.calls import run_function

        return run_function(self, arguments, task)

    def _builds_a_node(self, values: list[Any]) -> bool:
        if any(isinstance(value, Node | ColumnRef) for value in values):
            return True
        # With constants alone it depends on the place: a running tool calls another as a plain function.
        values = [value[0] if isinstance(value, list) and value else value for value in values]
        if current_monitor() or any(getattr(value, "ndim", 0) > 1 for value in values):
            return False
        names_a_file = image_kinds(self.Inputs) and any(isinstance(value, str | os.PathLike) for value in values)
        return bool(open_graph() or names_a_file)

    def _refuse_units(self, given: dict[str, Any]) -> None:
        for name, field in fields_of(self.Inputs).items():
            if field._metadata(InPixels) and isinstance(value := given.get(name, field.default), str):
                raise ValueError(f"An array has no pixel size, so give {name} in pixels, and not as {value!r}.")

    def _turn(self) -> AbstractContextManager[None]:
        return in_turn(unless=type(self).thread_safe)

    def _call(self, values: Mapping[str, Any]) -> Any:
        keywords = {name: values[name] for name in self._parameters}
        if "function" in vars(self):  # It stands for a call to a worker.
            return self.function(**keywords)
        with self._turn():
            return self.function(**keywords)

    def _values_of(self, item: Any) -> dict[str, Any]:
        if not self._gives_record:
            return {self._columns[0]: item}
        if isinstance(item, dict) and item.keys() == set(self._columns):
            return dict(item)
        if not all(hasattr(item, name) for name in self._columns):
            raise TypeError(f"{type(self).__name__} must return the record that it declares; got {item!r:.80}.")
        return {name: getattr(item, name) for name in self._columns}


class _BlockFunction(FunctionTool, BlockTool):
    _authored_methods = FunctionTool._authored_methods
    process_row = BlockTool.process_row

    def process_block(self, arguments: Arguments) -> Any:
        return self.Outputs(**self._values_of(self._call(vars(arguments))))


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *,
    per: Per | None = ...,
    axes: str | Mapping[str, str] | None = ...,
    pixel_size: Stated[float | Mapping[str, float]] = ...,
    channel_names: Stated[Sequence[str]] = ...,
    halo: Stated[float | Sequence[float]] = ...,
    block_shape: Stated[Sequence[int]] = ...,
    stitch: bool | Literal["whole"] = ...,
    from_whole: Mapping[str, Callable[..., Any]] | None = ...,
    environment: EnvironmentSpec = ...,
    resources: ResourceSpec | None = ...,
    thread_safe: bool = ...,
    repeatable: bool = ...,
    methods_text: str | Callable[..., str] | None = ...,
    citations: Mapping[str, str] | None = ...,
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    per: Per | None = None,
    axes: str | Mapping[str, str] | None = None,
    pixel_size: Stated[float | Mapping[str, float]] = None,
    channel_names: Stated[Sequence[str]] = None,
    halo: Stated[float | Sequence[float]] = None,
    block_shape: Stated[Sequence[int]] = None,
    stitch: bool | Literal["whole"] = False,
    from_whole: Mapping[str, Callable[..., Any]] | None = None,
    environment: EnvironmentSpec = GENERAL_ENV,
    resources: ResourceSpec | None = None,
    thread_safe: bool = False,
    repeatable: bool = False,
    methods_text: str | Callable[..., str] | None = None,
    citations: Mapping[str, str] | None = None,
) -> Any:
    """Make a tool of an annotated function.

    `Image`, `Mask` and `Labels` arrive as arrays, and are stored with the first image's axes and pixel size in the
    column `image`, `mask` or `labels`. Any other result goes to a column named after the function. A NamedTuple, a
    TypedDict or a dataclass gives several columns, a list several rows, and a DataFrame both.

    `halo`, `block_shape`, `pixel_size` and `channel_names` may each be a function of some of the inputs and of `info`.

    Args:
        function: Its parameters are the inputs. It gains `channel`, which picks one channel of each `Image`.
        per: What one call gets: a "frame" (one time point), a "plane" (Y and X alone) or the whole "series".
        axes: Those of the image that one call returns, such as "CYX". For several images, a dict by column.
        pixel_size: That of the result in µm: one number, or a dict by axis.
        channel_names: Those of the result.
        halo: Run it block by block, on an image of any size. It is how many pixels around itself a result pixel
            depends on: a number, or one for each axis, as in `lambda sigma: 4 * sigma`.
        block_shape: With `halo`, the size of a block. By default it suits the file.
        stitch: With `halo`, for a function that returns `Labels`: join the objects that cross from block to block.
            With "whole", each object is taken whole from one block, which suits a network, whose blocks may disagree.
        from_whole: With `halo`, the parameters that are no inputs, but are computed once from the whole image, or from
            each frame or plane. Each has a function of some of the inputs and of `info`, which gets images as sources.
        environment: The software that it needs.
        resources: The hardware that one row needs.
        thread_safe: Declares that several threads of one process may call the function at once.
        repeatable: Declares that it gives the same pixels each time, so that a large result may be resumed.
        methods_text: Its sentence in `Workflow.methods`. See `BaseTool`.
        citations: The full reference for each citation in that sentence.

    >>> from bioimageflow_nb import Image
    >>> @tool
    ... def brightest(image: Image) -> float:
    ...     return image.max()
    >>> import numpy as np
    >>> float(brightest(np.eye(2)))
    1.0
    """
    if halo is None and (block_shape is not None or stitch or from_whole):
        raise TypeError("Blocks need a halo. Pass halo=0 for a function that treats each pixel by itself.")
    check_per(per)
    local_names = dict(sys._getframe(1).f_locals)
    described = {"axes": axes, "pixel_size": pixel_size, "channel_names": channel_names, "halo": halo}
    described |= {"block_shape": block_shape} if callable(block_shape) else {}
    stated = {name: value for name, value in described.items() if value is not None}
    settings: dict[str, Any] = {"per": per, "environment": environment, "resources": resources, "_stated": stated}
    of_any_tool = {"thread_safe": thread_safe, "methods_text": methods_text, "citations": citations or {}}
    settings |= of_any_tool | {"repeatable": repeatable}

    def decorate(function: Callable[..., Any]) -> Any:
        if takes_tables(function, local_names):
            has_row_options = bool(stated or per or resources) or environment != GENERAL_ENV
            return table_function(function, local_names, of_any_tool, has_row_options=has_row_options)
        signature = Signature.of(function, local_names, from_whole or ())
        _check(function.__name__, signature, stated, from_whole or {})
        if halo is None:
            return _make_tool(FunctionTool, function, signature, settings)
        blocks = {"block_shape": None if callable(block_shape) else block_shape, "stitch": stitch}
        return _make_tool(_BlockFunction, function, signature, settings | blocks | {"_from_whole": from_whole or {}})

    return decorate if function is None else decorate(function)


def _check(name: str, signature: Signature, stated: dict[str, Any], from_whole: Mapping[str, Any]) -> None:
    known = {"info", *(field.name for field in signature.inputs)}
    for option, value in (*stated.items(), *(("from_whole", each) for each in from_whole.values())):
        if callable(value) and (unknown := inspect.signature(value).parameters.keys() - known):
            raise TypeError(f"The {option}'s parameters must be inputs of the function; '{min(unknown)}' is none.")
    handed, images = signature.handed.values(), [field.name for field in signature.outputs if kind_of(field)]
    if isinstance(axes := stated.get("axes"), Mapping) and (unknown := axes.keys() - set(images)):
        raise TypeError(f"axes names '{min(unknown)}', which is no image that {name} returns.")
    needs_image = "info" in handed or any(field._metadata(InPixels) for field in signature.inputs)
    if needs_image and not any(map(kind_of, signature.inputs)):
        raise TypeError(f"{name} takes no image, so it can have neither an ImageInfo nor a Length.")
    if "output" in handed and (signature.gives_rows or len(images) != 1):
        raise TypeError(f"{name} takes an Output, so it must return exactly one image.")
    if "halo" in stated and signature.gives_rows:
        raise TypeError(f"{name} works block by block, so it cannot return a list or a table.")
    if "halo" in stated and (TASK in handed or "output" in handed):
        raise TypeError(f"{name} reports progress and is stored block by block, so it takes no task and no Output.")


def _make_tool(
    base: type[FunctionTool], function: Callable[..., Any], signature: Signature, settings: dict[str, Any]
) -> FunctionTool:
    name, inputs = function.__name__, with_channel(make_model("Inputs", function, signature.inputs), function)
    columns = tuple(field.name for field in signature.outputs)
    places = _place_columns(name, signature, settings["per"])
    outputs = {field.name: field for field in (*places, *with_templates(signature.outputs, inputs, name))}
    members = {
        **members_from(function),
        "Inputs": inputs,
        "Outputs": make_model("Outputs", function, outputs.values()),
        "optional_outputs": tuple(each for each, field in outputs.items() if field.default is None),
        "_parameters": tuple(inspect.signature(function).parameters),
        "_handed": signature.handed,
        "_columns": columns,
        "_gives_rows": signature.gives_rows,
        "_gives_one_row": not signature.gives_rows and not places,
        "_gives_record": signature.gives_record,
        "open_output": OTHER_COLUMNS if OTHER_COLUMNS in columns else None,
    }
    if "output" in signature.handed.values() or any(role and role.is_source for role in map(role_of, signature.inputs)):
        members |= {"blockwise": True, "needs_library": True, "_authored_methods": ()}  # Sources stay in this process.
    if any(is_model(field) or (item_of(field) and kind_of(field)) for field in (*signature.inputs, *outputs.values())):
        members["needs_library"] = True
    if members.get("needs_library") and settings["environment"] != GENERAL_ENV:
        raise TypeError(
            f"{name} uses a source, a list of images or a Model, which an environment of its own cannot open. "
            "Take files there, as a Path or a list[Path]."
        )
    instance = type(name, (base,), members | settings)()
    return functools.update_wrapper(instance, function, updated=())  # type: ignore[return-value]


def _place_columns(name: str, signature: Signature, per: Per | None) -> list[Field]:
    """The columns that say which frame or plane a row is of. Images have none, since theirs are put together again."""
    columns, names = _PLACE_COLUMNS.get(per, {}), {field.name for field in signature.outputs}
    if columns and not signature.gives_rows and any(map(kind_of, signature.outputs)):
        if all(map(kind_of, signature.outputs)):
            return []
        raise TypeError(
            f"With per={per!r}, the images of {name} are put together again, while its other values would need a row "
            f"for each {per}. Return only images, and measure them in a step of its own."
        )
    if OTHER_COLUMNS not in names and (taken := names & columns.keys()):
        raise TypeError(f"With per={per!r}, the library adds the column '{min(taken)}'. Leave it out of {name}.")
    return [Field(column, kind | None, None) for column, kind in columns.items()]
