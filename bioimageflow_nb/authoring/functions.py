"""`@tool`: an annotated function as a step of a workflow."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, overload

from bioimageflow_nb.authoring.block_tool import BlockTool, with_channel
from bioimageflow_nb.authoring.figures import figure_outputs, save_figure
from bioimageflow_nb.authoring.image_fields import image_kinds, make_model, output_path, with_templates
from bioimageflow_nb.authoring.signatures import TASK, Signature
from bioimageflow_nb.authoring.tables import table_function, takes_tables
from bioimageflow_nb.core import GENERAL_ENV, Arguments, EnvironmentSpec, ProcessingTool, ResourceSpec
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.execution import current_monitor
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.graph.graph import open_graph
from bioimageflow_nb.graph.node import ColumnRef, Node

type Halo = int | Sequence[int] | Callable[..., Any]


class FunctionTool(ProcessingTool):
    """What `@tool` returns. Called on columns it makes a node, and called on arrays it is the plain function."""

    function: Callable[..., Any]
    _authored_methods = ("function",)
    _parameters: ClassVar[tuple[str, ...]]
    _gives_rows: ClassVar[bool]
    _gives_record: ClassVar[bool]
    _picks_channel: ClassVar[bool]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not self._builds_a_node([*arguments, *keywords.values()]):
            return self.function(*arguments, **keywords)
        if len(arguments) > len(self._parameters) or keywords.keys() & set(self._parameters[: len(arguments)]):
            raise TypeError(f"{type(self).__name__} takes one value for each of: {', '.join(self._parameters)}.")
        return super().__call__(**dict(zip(self._parameters, arguments, strict=False)), **keywords)

    def _builds_a_node(self, values: list[Any]) -> bool:
        if any(isinstance(value, Node | ColumnRef) for value in values):
            return True
        # With constants alone it depends on the place: a running tool calls another as a plain function.
        if current_monitor() or any(getattr(value, "ndim", 0) > 1 for value in values):
            return False
        names_a_file = image_kinds(self.Inputs) and any(isinstance(value, str | os.PathLike) for value in values)
        return bool(open_graph() or names_a_file)

    def _call_function(self, values: dict[str, Any]) -> Any:
        with in_turn(unless=self.thread_safe):
            return self.function(**{name: values[name] for name in self._parameters})

    def _columns(self, item: Any) -> dict[str, Any]:
        names = list(self.Outputs._names)
        if not self._gives_record:
            return {names[0]: item}
        if isinstance(item, dict) and item.keys() == set(names):
            return dict(item)
        if not all(hasattr(item, name) for name in names):
            raise TypeError(f"{type(self).__name__} must return the record that it declares; got {item!r:.80}.")
        return {name: getattr(item, name) for name in names}


class _WholeImageFunction(FunctionTool):
    def process_row(self, arguments: Arguments, *, task: Any = None) -> Any:
        from bioimageflow_nb.authoring import arrays

        values, kinds = {**vars(arguments), TASK: task}, image_kinds(self.Inputs)
        sources = arrays.open_inputs(values, kinds, arguments.channel if self._picks_channel else None)
        for name, source in sources.items():
            arrays.refuse_if_too_large(source, values[name], type(self).__name__)
            values[name] = arrays.as_given(source[...], kinds[name])
        returned = self._call_function(values)
        if task is not None and task.gave_up:
            return []
        like = next(iter(sources.values()), None)
        if not self._gives_rows:
            return self._row(returned, arguments, like, "")
        if isinstance(returned, str) or not isinstance(returned, Iterable):
            raise TypeError(f"{type(self).__name__} must return a list, which may be empty; got {returned!r:.80}.")
        return [self._row(item, arguments, like, f"_{number}") for number, item in enumerate(returned)]

    def _row(self, item: Any, arguments: Arguments, like: Any, mark: str) -> Any:
        from bioimageflow_nb.authoring import arrays
        from bioimageflow_nb.tools.images import save

        columns = self._columns(item)
        for name, kind in image_kinds(self.Outputs).items():
            if columns[name] is not None or not fields_of(self.Outputs)[name].nullable:
                array = arrays.as_stored(columns[name], kind, f"Output '{name}' of {type(self).__name__}")
                path: Path = output_path(arguments, name)
                columns[name] = save(path.with_stem(path.stem + mark), arrays.described(array, like))
        for name in figure_outputs(self.Outputs):
            if columns[name] is not None or not fields_of(self.Outputs)[name].nullable:
                path = output_path(arguments, name)
                with in_turn(unless=self.thread_safe):
                    columns[name] = save_figure(columns[name], path.with_stem(path.stem + mark), type(self).__name__)
        return self.Outputs(**columns)


class _BlockFunction(FunctionTool, BlockTool):
    def process_block(self, arguments: Arguments) -> Any:
        return self.Outputs(**self._columns(self._call_function(vars(arguments))))


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *,
    environment: EnvironmentSpec = ...,
    resources: ResourceSpec | None = ...,
    halo: Halo | None = ...,
    block_shape: Sequence[int] | None = ...,
    stitch: bool = ...,
    thread_safe: bool = ...,
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    environment: EnvironmentSpec = GENERAL_ENV,
    resources: ResourceSpec | None = None,
    halo: Halo | None = None,
    block_shape: Sequence[int] | None = None,
    stitch: bool = False,
    thread_safe: bool = False,
) -> Any:
    """Make a tool of an annotated function.

    `Image`, `Mask` and `Labels` arrive as arrays, and are stored with the first image's axes and pixel size in the
    column `image`, `mask` or `labels`. Any other result goes to a column named after the function. A NamedTuple, a
    TypedDict or a dataclass gives several columns, and a list several rows.

    Args:
        function: Its parameters are the inputs. It gains `channel`, which picks one channel of each `Image`.
        environment: The software that it needs.
        resources: The hardware that one row needs.
        halo: Run it block by block, on an image of any size. It is how many pixels around itself a result pixel
            depends on: a number, one for each axis, or a function of some inputs, as `lambda sigma: 4 * sigma`.
        block_shape: With `halo`, the size of a block. By default it suits the file.
        stitch: With `halo`, for a function that returns `Labels`: join the objects that cross from block to block.
        thread_safe: Declares that several threads of one process may call the function at once.

    >>> from bioimageflow_nb import Image
    >>> @tool
    ... def brightest(image: Image) -> float:
    ...     return image.max()
    >>> import numpy as np
    >>> float(brightest(np.eye(2)))
    1.0
    """
    if halo is None and (block_shape is not None or stitch):
        raise TypeError("Blocks need a halo. Pass halo=0 for a function that treats each pixel by itself.")
    local_names = dict(sys._getframe(1).f_locals)
    settings: dict[str, Any] = {"environment": environment, "resources": resources, "thread_safe": thread_safe}

    def decorate(function: Callable[..., Any]) -> Any:
        if takes_tables(function, local_names):
            has_row_options = (environment, resources, halo) != (GENERAL_ENV, None, None)
            return table_function(function, local_names, thread_safe=thread_safe, has_row_options=has_row_options)
        signature = Signature.of(function, local_names)
        if halo is None:
            return _make_tool(_WholeImageFunction, function, signature, settings)
        if signature.gives_rows:
            raise TypeError(f"{function.__name__} works block by block, so it cannot return a list.")
        if TASK in inspect.signature(function).parameters:
            raise TypeError(f"{function.__name__} reports progress and stops block by block, so it takes no task.")
        reach = _halo_method(halo, signature) if callable(halo) else halo
        blocks = {"halo": reach, "block_shape": block_shape, "stitch": stitch}
        return _make_tool(_BlockFunction, function, signature, settings | blocks)

    return decorate if function is None else decorate(function)


def _make_tool(
    base: type[FunctionTool], function: Callable[..., Any], signature: Signature, settings: dict[str, Any]
) -> FunctionTool:
    inputs, picks_channel = with_channel(make_model("Inputs", function, signature.inputs), function)
    members = {
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__doc__": function.__doc__,
        "documentation": inspect.getdoc(function) or "",
        "function": staticmethod(function),
        "Inputs": inputs,
        "Outputs": make_model("Outputs", function, with_templates(signature.outputs, inputs, function.__name__)),
        "_parameters": tuple(inspect.signature(function).parameters),
        "_gives_rows": signature.gives_rows,
        "_gives_record": signature.gives_record,
        "_picks_channel": picks_channel,
    }
    instance = type(function.__name__, (base,), members | settings)()
    return functools.update_wrapper(instance, function, updated=())  # type: ignore[return-value]


def _halo_method(halo: Callable[..., Any], signature: Signature) -> Any:
    names = tuple(inspect.signature(halo).parameters)
    if unknown := set(names) - {field.name for field in signature.inputs}:
        raise TypeError(f"The halo's parameters must be inputs of the function; '{min(unknown)}' is none.")
    return staticmethod(functools.partial(_call_with_inputs, halo, names))


def _call_with_inputs(function: Callable[..., Any], names: tuple[str, ...], arguments: Arguments) -> Any:
    return function(**{name: getattr(arguments, name) for name in names})
