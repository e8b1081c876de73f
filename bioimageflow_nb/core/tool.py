"""The classes that tools inherit from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec, ResourceSpec
from bioimageflow_nb.core.model import IOModel
from bioimageflow_nb.core.views import html_of

if TYPE_CHECKING:
    from bioimageflow_nb.graph.node import Node


_PROCESSING = {"process_row", "process_batch", "process_block", "function"}
_PROCESSING |= {"transform", "merge_dataframes", "_narrowed"}
_PROMISES = ("thread_safe", "repeatable", "blockwise", "needs_library", "takes_urls", "independent_rows", "run_in_plan")


class Category(str, Enum):
    """The one area that a tool belongs to, for grouping in a menu."""

    CONVERSION = "conversion"
    IMAGE_PROCESSING = "image_processing"
    SEGMENTATION = "segmentation"
    REGISTRATION = "registration"
    SPECTRAL_ANALYSIS = "spectral_analysis"
    TRACKING = "tracking"
    MEASUREMENT = "measurement"
    SPOT_DETECTION = "spot_detection"
    DECONVOLUTION = "deconvolution"
    RESTORATION = "restoration"
    COLOCALIZATION = "colocalization"
    STITCHING = "stitching"
    CLASSIFICATION = "classification"
    UTILITIES = "utilities"


class RowConsumption(str, Enum):
    """How the rows of a `ProcessingTool`'s table come from those of its inputs.

    Attributes:
        MAPPED: Each input row gives its own rows, which line up with it.
        COLLECTIVE: `process_batch` gets all rows, even if there are none, and returns one flat list of `Outputs`.
            These line up with no other table, and a change to any input row makes all of them again.
    """

    MAPPED = "mapped"
    COLLECTIVE = "collective"


class BaseTool:
    """What `ProcessingTool` and `DataFrameTool` share: a description, and the `Inputs` and `Outputs` classes.

    What a tool declares is about its own code. A subclass that replaces a processing method must declare it anew.

    Attributes:
        thread_safe: Declares that several threads of one process may call the tool at once.
        repeatable: Declares that two tries of a row give the same pixels, so that a large output may be resumed.
        blockwise: Declares that the tool opens its images as sources. The blocks of a large row may then be spread
            over tasks, and an array in shared memory may come as its file.
        needs_library: Declares that the tool calls this library, and so cannot run in an environment of its own.
        takes_urls: Declares that the tool can open a URL in a `Path` input, and so needs no downloaded copy.
        methods_text: Its sentence in `Workflow.methods`, as in "Spots above {threshold} were counted in {image}.",
            or a function of some of its inputs that returns one. `{radius:pixel}` adds a unit to a number, `{table}`
            is the table that it takes, and `{rows}` the number of rows that it gave. An empty text leaves the tool out.
        citations: The full reference for each citation in that text, as in `{"Otsu, 1979": "Otsu N (1979). ..."}`.
    """

    display_name: ClassVar[str] = ""
    documentation: ClassVar[str] = ""
    category: ClassVar[Category | None] = None
    tags: ClassVar[Sequence[str]] = []
    methods_text: ClassVar[str | Callable[..., str] | None] = None
    citations: ClassVar[Mapping[str, str]] = {}

    Inputs: ClassVar[Any] = IOModel
    Outputs: ClassVar[Any] = None
    thread_safe: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False
    blockwise: ClassVar[bool] = False
    needs_library: ClassVar[bool] = False
    takes_urls: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _PROMISES:
            if getattr(cls, name, False) and _is_about_replaced_code(cls, name):
                setattr(cls, name, False)
        if cls.methods_text is not None and _is_about_replaced_code(cls, "methods_text"):
            cls.methods_text = None

    def __init__(self, *tables: Any, **inputs: Any) -> None:
        if tables or inputs:
            given = ", ".join(["..."] * len(tables) + [f"{each}=..." for each in inputs])
            raise TypeError(f"A tool is made first and then called, as in {type(self).__name__}()({given}).")
        super().__init__()

    def _repr_html_(self) -> str:
        return html_of(self)


class ProcessingTool(BaseTool):
    """A step that works row by row. Declare `Inputs` and `Outputs`, and write `process_row` or `process_batch`.

    Either method may take the keywords `context` (scratch folders) and `task` (progress and cancellation).

    Attributes:
        environment: The software that the tool needs.
        resources: The hardware that one row needs.
        row_consumption: Whether each input row has outputs of its own, or all have theirs together.
        collective_reference_inputs: Inputs of a collective tool whose every row it gets, as `context.reference_rows`,
            even a row that the other inputs lack, such as an image in which no spot was found.
        independent_rows: Declares that `process_batch` never mixes rows, so that it can be cached row by row.
        run_empty_batch: Call `process_batch` even when there are no input rows.
        empty_batch_anchor_inputs: With no input rows, make one row for each row of the columns bound to these inputs.
        zero_row_scalar_outputs: Values to note in the record's manifest for each input row that gave no output.
        optional_outputs: Columns to leave out of a table in which they have no value.
        open_output: The last field of `Outputs`, a dict, if it stands for further columns that only a run can name.
        opened_by: The input without which there are no such columns, if there is one.
    """

    environment: ClassVar[EnvironmentSpec] = GENERAL_ENV
    resources: ClassVar[ResourceSpec | None] = None
    row_consumption: ClassVar[RowConsumption] = RowConsumption.MAPPED
    collective_reference_inputs: ClassVar[tuple[str, ...]] = ()
    independent_rows: ClassVar[bool] = False
    run_empty_batch: ClassVar[bool] = False
    empty_batch_anchor_inputs: ClassVar[tuple[str, ...]] = ()
    zero_row_scalar_outputs: ClassVar[dict[str, Any]] = {}
    optional_outputs: ClassVar[tuple[str, ...]] = ()
    open_output: ClassVar[str | None] = None
    opened_by: ClassVar[str | None] = None
    # Whether each input row is known to give exactly one row, whatever `process_row` is annotated with.
    _gives_one_row: ClassVar[bool] = False
    # What runs in the tool's own environment.
    _authored_methods: ClassVar[tuple[str, ...]] = ("process_row", "process_batch")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        usual = ProcessingTool._authored_methods
        if cls._authored_methods != usual and "_authored_methods" not in vars(cls) and vars(cls).keys() & set(usual):
            cls._authored_methods = usual
        # A class without Outputs of its own is the base of a family of tools.
        if "Outputs" in vars(cls) and cls.process_row is ProcessingTool.process_row and not is_batch_tool(cls):
            raise TypeError(f"{cls.__name__} must implement process_row or process_batch.")
        if cls.row_consumption is not RowConsumption.MAPPED:
            _check_collective(cls)
        if cls.open_output and list(cls.Outputs._names)[-1:] != [cls.open_output]:
            raise TypeError(f"'{cls.open_output}' is the open_output of {cls.__name__}, so it must end its Outputs.")

    def __call__(self, /, *columns: Any, name: str | None = None, **inputs: Any) -> Node:
        """Add this step to the workflow; nothing runs yet. Each input is a column, a node or a constant."""
        if columns:
            first = next(iter(self.Inputs._names), "input")
            raise TypeError(f'{type(self).__name__} takes its inputs by keyword, as in {first}=node["column"].')
        try:
            from bioimageflow_nb.graph.building import add_node
        except ImportError as error:
            raise RuntimeError(
                f"Calling {type(self).__name__} builds a graph, which a worker cannot do. Call process_row instead."
            ) from error
        return add_node(self, (), inputs, name)

    def process_row(self, arguments: Arguments) -> Any:
        """Process one row. Return `Outputs`, or a list or a DataFrame of them to turn the row into none or several."""
        raise NotImplementedError(f"{type(self).__name__} must implement process_row or process_batch.")

    def process_batch(self, arguments_list: list[Arguments]) -> Any:
        """Process all rows at once. Return a list with what `process_row` would return for each."""
        raise NotImplementedError(f"{type(self).__name__} does not implement process_batch.")


def _check_collective(tool_class: type[ProcessingTool]) -> None:
    name = tool_class.__name__
    if tool_class.row_consumption is not RowConsumption.COLLECTIVE:
        raise TypeError(f"row_consumption of {name} must be a RowConsumption; got {tool_class.row_consumption!r}.")
    if tool_class.Outputs is None:
        return
    if not is_batch_tool(tool_class) or tool_class.independent_rows:
        raise TypeError(f"{name} is collective, so it must implement process_batch, and cannot have independent_rows.")
    for unknown in set(tool_class.collective_reference_inputs).difference(tool_class.Inputs._names):
        raise TypeError(f"'{unknown}' is among the collective_reference_inputs of {name}, but not among its Inputs.")


def _is_about_replaced_code(tool_class: type, name: str) -> bool:
    """The base of a family, which has neither code nor `Outputs`, declares for the tools that are written on it."""
    is_replaced = False
    for members in map(vars, tool_class.__mro__):
        has_code = not _PROCESSING.isdisjoint(members)
        if is_replaced and (has_code or "Outputs" in members):
            return True
        if name in members:
            break
        is_replaced |= has_code
    return False


def is_batch_tool(tool_class: type[ProcessingTool]) -> bool:
    return tool_class.process_batch is not ProcessingTool.process_batch
