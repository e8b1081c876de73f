"""The methods by which a `Workflow` is saved and loaded."""

import contextlib
import importlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, cast

from bioimageflow_nb.engine.events import Listener
from bioimageflow_nb.graph.checks import faults_of
from bioimageflow_nb.graph.destinations import DestinationError
from bioimageflow_nb.graph.errors import GraphError, ValidationError
from bioimageflow_nb.graph.graph import Graph, open_graph
from bioimageflow_nb.graph.nesting import WorkflowNode, tool_nodes
from bioimageflow_nb.graph.node import in_order
from bioimageflow_nb.graph.notebook.refreshing import Standing
from bioimageflow_nb.store import Storage
from bioimageflow_nb.store.outputs.user_files import local_path
from bioimageflow_nb.toolcode.transport.packing import ToolExportError, capture
from bioimageflow_nb.toolcode.transport.scopes import ImportScope
from bioimageflow_nb.workflow.saving import files
from bioimageflow_nb.workflow.saving.grammar import checked
from bioimageflow_nb.workflow.saving.reading import Reader
from bioimageflow_nb.workflow.saving.writing import Writer, is_custom

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

type PathLike = str | os.PathLike[str]


class Saveable(Graph):
    """
    Attributes:
        errors: What `from_dict(validate_only=True)` found.
    """

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[ValidationError] = []
        self._left_out: list[ValidationError] = []

    @property
    def failed_nodes(self) -> dict[str, ValidationError]:
        """Why `from_dict(partial=True)` left nodes out, by their scoped names."""
        return {"/".join((*error.path, error.node)): error for error in self._left_out if error.node}

    @property
    def is_partial(self) -> bool:
        """Whether `from_dict` left something out."""
        return bool(self._left_out)

    def to_dict(self, *, include_custom_tools: bool = False) -> dict[str, Any]:
        """The workflow as JSON. With `include_custom_tools`, it carries the code of each tool that is not installed."""
        Standing(self).refuse()
        return Writer(carries_tools=include_custom_tools).write(cast("Workflow", self))

    def export(self, path: PathLike) -> None:
        """Write one JSON or `.zip` file with the graph, its parameters and the tools from your cells and files.

        Raises:
            ToolExportError: If a tool would not come back the same, or its code holds a password or a token.
            ValueError: If a parameter holds one.
        """
        Standing(self).refuse()
        target = local_path(path).absolute()
        # A file that is put elsewhere will not move with the project.
        is_in_project = not Path(path).expanduser().is_absolute() or target.is_relative_to(Path.cwd())
        writer = Writer(carries_tools=True, folder=target.parent if is_in_project else None)
        data = writer.write(cast("Workflow", self))
        files.refuse_secrets(data)
        files.write(target, data)

    @classmethod
    def from_dict(
        cls,
        data: Mapping[str, Any],
        *,
        validate_only: bool = False,
        partial: bool = False,
        auto_install: bool = True,
        storage_path_override: PathLike | None = None,
        on_progress: Listener | None = None,
        engine: str | None = None,
        execution: str | None = None,
        wetlands_config: Mapping[str, Any] | None = None,
    ) -> Any:
        """Build the workflow that `to_dict` described. This runs the code that it carries.

        Args:
            data: A graph, with or without its tools.
            validate_only: Return the workflow and a list of faults, and raise none.
            partial: Report every fault, and not just the first.
            auto_install: Install the tool packages that it names.
            storage_path_override: In place of the saved folder.
            on_progress: As for `Workflow`.
            engine: In place of the saved one.
            execution: In place of the saved one.
            wetlands_config: As for `Workflow`.
        """
        given = {"storage_path": storage_path_override, "engine": engine, "execution": execution}
        settings: dict[str, Any] = given | {"on_progress": on_progress, "wetlands_config": wetlands_config}
        settings = {name: value for name, value in settings.items() if value is not None}
        make = cast("type[Workflow]", cls)
        if not (validate_only or partial):
            graph, sources = checked(data)
            workflow = Reader(make, sources, auto_install, None).read(graph, **settings)
            _raise_first_fault(workflow)
            return workflow
        left_out: list[ValidationError] = []
        try:
            graph, sources = checked(data)
            workflow = Reader(make, sources, auto_install, left_out).read(graph, **settings)
        except ValueError as error:
            workflow = make(**settings)
            left_out.append(
                (error if isinstance(error, GraphError) else GraphError(str(error))).to_validation_error(None)
            )
        workflow._left_out = left_out
        workflow.errors = [*left_out, *workflow.validate()][: None if partial else 1]
        if validate_only:
            return workflow, list(workflow.errors)
        if workflow.errors:
            raise ValueError("\n".join(["The workflow has faults:", *(error.message for error in workflow.errors)]))
        return workflow

    @classmethod
    def load(cls, path: PathLike, *, storage_path: PathLike | None = None) -> Self:
        """Load an exported file. It runs the file's code and installs its packages: `inspect` one that you doubt."""
        data = files.read(file := local_path(path), file.parent)
        with _naming(path):
            return cls.from_dict(data, storage_path_override=storage_path)

    @classmethod
    def import_archive(cls, path: PathLike, destination: PathLike) -> Self:
        """Load an exported file, and keep it as `workflow.json` in a folder."""
        data, target = files.read(local_path(path)), local_path(destination) / files.MEMBER
        if target.exists() and files.read(target) != data:
            raise FileExistsError(f"{target} holds another workflow. Choose another destination.")
        with _naming(path):
            workflow: Self = cls.from_dict(files.read(local_path(path), target.parent))
        files.write(target, data)
        return workflow

    @staticmethod
    def inspect(path: PathLike) -> files.WorkflowContents:
        """The nodes, code and packages of an exported file. Nothing is run or installed."""
        data = files.read(local_path(path))
        with _naming(path):
            return files.contents_of(data)

    @classmethod
    def from_python(cls, path_or_module: PathLike | ModuleType, *, storage_path: PathLike | None = None) -> Self:
        """Call the `build_workflow()` of a file or a module. A file, and those beside it, are read anew each time."""
        module = _module(path_or_module)
        if not callable(build := getattr(module, "build_workflow", None)):
            raise ValueError(f"{path_or_module} has no function build_workflow().")
        workflow = build()
        if not isinstance(workflow, cls) or workflow._parent or workflow is open_graph():
            raise TypeError(f"build_workflow() of {path_or_module} must return a new Workflow; got {workflow!r:.80}.")
        for tool in {type(node.tool): node.tool for node in tool_nodes(workflow)}.values():
            # A tool that cannot be exported still runs, and `export` says why.
            with contextlib.suppress(ToolExportError):
                if "__resolve__" in vars(module) and is_custom(tool):
                    capture(tool)
        if storage_path is not None:
            vars(workflow).update(_storage=Storage(storage_path), _typed_path=os.fspath(storage_path))
        return workflow


def _module(given: PathLike | ModuleType) -> ModuleType:
    if isinstance(given, ModuleType):
        return given
    if isinstance(given, str) and not given.endswith(".py") and not Path(given).expanduser().is_file():
        return importlib.import_module(given)
    file = Path(given).expanduser().resolve(strict=True)
    if file.suffix.lower() in (".json", ".zip"):
        raise ValueError(f"{given} is not Python. Open a saved workflow with Workflow.load.")
    return ImportScope(file.parent).load_file(file)


def _raise_first_fault(graph: Graph) -> None:
    for node in in_order(graph.nodes.values()):
        if isinstance(node, WorkflowNode):
            _raise_first_fault(node.workflow)
        for fault in faults_of(node):
            if not isinstance(fault, DestinationError):  # That one stops a run, and is mended once it has loaded.
                raise fault


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.add_note(f"In the file {path}.")
        raise
