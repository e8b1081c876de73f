from bioimageflow_nb.authoring import BlockTool, Length, Lengths, Model, tool
from bioimageflow_nb.blocks import RunnerError
from bioimageflow_nb.core import (
    GENERAL_ENV,
    SCALAR_IMAGE_SEMANTICS,
    Arguments,
    BaseTool,
    Category,
    Connectable,
    EnvironmentSpec,
    ExecutionContext,
    ExternalCommandError,
    GUIMeta,
    Image,
    ImageShared,
    ImageSpec,
    IOModel,
    Labels,
    Layout,
    Mask,
    PathPicker,
    ProcessingTool,
    ReferenceRow,
    ResourceSpec,
    RowConsumption,
    Semantic,
    SharedArray,
    Template,
    check_compatibility,
    load_image,
    parent_index,
    parse_index_lineage,
    run_external_command,
    run_external_command_with_staged_output,
    save_image,
)
from bioimageflow_nb.core.gui import Range
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.core.observing.keeping import MemoError
from bioimageflow_nb.core.shm import create_shared_output, open_shared_array
from bioimageflow_nb.engine.engines import DefaultEngine, EnvironmentLifetime, SequentialEngine
from bioimageflow_nb.engine.errors import (
    DisabledNodeError,
    EnvironmentMismatchError,
    InputChangedError,
    WorkflowCancelledError,
)
from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.engine.history.provenance import provenance
from bioimageflow_nb.engine.logs import JsonFormatter, configure_logging
from bioimageflow_nb.engine.placement import WorkflowEnvironment
from bioimageflow_nb.engine.planning.plan import NodePlan, NodePlanStatus
from bioimageflow_nb.engine.steps import NodeStep
from bioimageflow_nb.execution import DaskConfig, RunnerConfig, SlurmConfig
from bioimageflow_nb.execution.environments import (
    EnvironmentBuildError,
    WetlandsEnvManager,
    WorkerError,
    WorkerTimeoutError,
    configure_wetlands,
)
from bioimageflow_nb.graph.checks import check_type_compat
from bioimageflow_nb.graph.errors import (
    BindingError,
    ColumnNotFoundError,
    CycleInWorkflowError,
    IndexAlignmentError,
    OutdatedCellError,
    SchemaSerializationError,
    SourceToolUpstreamError,
    ValidationError,
    ValidationErrorKind,
)
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.parameters import validate_parameters
from bioimageflow_nb.graph.schema import (
    Passthrough,
    get_inputs_schema,
    serialize_image_spec,
    serialize_input_schema,
    serialize_output_schema,
    serialize_resolved_outputs,
    serialize_tool_metadata,
)
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.sources import ImageInfo, as_source, create_source, open_source
from bioimageflow_nb.store import CacheCorruptionError, OutputView, OutputViewCapability, Storage
from bioimageflow_nb.toolcode.identity.loaded import RestartRequiredError
from bioimageflow_nb.toolcode.identity.tools import UncapturableValueError
from bioimageflow_nb.toolcode.packages.loading import (
    get_tool_package_info,
    load_versioned_package,
    resolve_tool_class,
    unload_versioned_package,
)
from bioimageflow_nb.toolcode.packages.scripts import require_tool_packages
from bioimageflow_nb.toolcode.packages.tool_store import PackageInstallError
from bioimageflow_nb.toolcode.transport.packing import ToolExportError
from bioimageflow_nb.widgets.image.image_view import view
from bioimageflow_nb.workflow.registry import ToolMetadata, ToolRegistry
from bioimageflow_nb.workflow.saving.constants import deserialize_constant, serialize_constant
from bioimageflow_nb.workflow.session import WorkflowSession
from bioimageflow_nb.workflow.workflow import Workflow

__all__ = [
    "GENERAL_ENV",
    "SCALAR_IMAGE_SEMANTICS",
    "Arguments",
    "BaseTool",
    "BindingError",
    "BlockTool",
    "CacheCorruptionError",
    "Category",
    "ColumnNotFoundError",
    "ColumnRef",
    "Connectable",
    "CycleInWorkflowError",
    "DaskConfig",
    "DataFrameTool",
    "DefaultEngine",
    "DisabledNodeError",
    "EnvironmentBuildError",
    "EnvironmentLifetime",
    "EnvironmentMismatchError",
    "EnvironmentSpec",
    "ExecutionContext",
    "ExternalCommandError",
    "GUIMeta",
    "IOModel",
    "IdsOf",
    "Image",
    "ImageInfo",
    "ImageShared",
    "ImageSpec",
    "IndexAlignmentError",
    "InputChangedError",
    "JsonFormatter",
    "Labels",
    "Layout",
    "Length",
    "Lengths",
    "Mask",
    "MemoError",
    "Model",
    "Node",
    "NodePlan",
    "NodePlanStatus",
    "NodeStep",
    "OutdatedCellError",
    "OutputView",
    "OutputViewCapability",
    "PackageInstallError",
    "Passthrough",
    "PathPicker",
    "ProcessingTool",
    "ProgressEvent",
    "Range",
    "ReferenceRow",
    "ResourceSpec",
    "RestartRequiredError",
    "RowConsumption",
    "RunnerConfig",
    "RunnerError",
    "SchemaSerializationError",
    "Semantic",
    "SequentialEngine",
    "SharedArray",
    "SlurmConfig",
    "SourceToolUpstreamError",
    "Storage",
    "Template",
    "ToolExportError",
    "ToolMetadata",
    "ToolRegistry",
    "UncapturableValueError",
    "ValidationError",
    "ValidationErrorKind",
    "WetlandsEnvManager",
    "WorkerError",
    "WorkerTimeoutError",
    "Workflow",
    "WorkflowCancelledError",
    "WorkflowEnvironment",
    "WorkflowNode",
    "WorkflowSession",
    "as_source",
    "check_compatibility",
    "check_type_compat",
    "configure_logging",
    "configure_wetlands",
    "create_shared_output",
    "create_source",
    "deserialize_constant",
    "get_inputs_schema",
    "get_tool_package_info",
    "load_image",
    "load_versioned_package",
    "open_shared_array",
    "open_source",
    "parent_index",
    "parse_index_lineage",
    "provenance",
    "require_tool_packages",
    "resolve_tool_class",
    "run_external_command",
    "run_external_command_with_staged_output",
    "save_image",
    "serialize_constant",
    "serialize_image_spec",
    "serialize_input_schema",
    "serialize_output_schema",
    "serialize_resolved_outputs",
    "serialize_tool_metadata",
    "tool",
    "unload_versioned_package",
    "validate_parameters",
    "view",
]
