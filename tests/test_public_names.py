"""Each public name of the two specifications, under the module that they import it from."""

import importlib

import pytest

from bioimageflow_nb import compat

NAMES = {
    "bioimageflow_core": """Semantic Layout ImageSpec SharedArray ImageShared SCALAR_IMAGE_SEMANTICS check_compatibility
        EnvironmentSpec GENERAL_ENV ResourceSpec BaseTool ProcessingTool IOModel Category GUIMeta Arguments Template
        Connectable ExecutionContext PathPicker parent_index parse_index_lineage""",
    "bioimageflow_core.io": "load_image save_image",
    "bioimageflow_core.shm": "create_shared_output open_shared_array",
    "bioimageflow_common_tools": "Files Generate InnerJoin CrossJoin JoinOnColumn Concat Collect",
    "bioimageflow": """DataFrameTool Passthrough Workflow OutputView DefaultEngine SequentialEngine EnvironmentLifetime
        WetlandsEnvManager WorkflowNode load_versioned_package unload_versioned_package get_tool_package_info
        require_tool_packages WorkflowSession ToolRegistry ToolMetadata NodePlan NodePlanStatus NodeStep
        DisabledNodeError CycleInWorkflowError ValidationError ValidationErrorKind validate_parameters check_type_compat
        serialize_image_spec serialize_constant deserialize_constant serialize_input_schema serialize_output_schema
        SchemaSerializationError get_inputs_schema ProgressEvent configure_wetlands BindingError ColumnNotFoundError
        IndexAlignmentError SourceToolUpstreamError WorkerTimeoutError WorkflowEnvironment OutputViewCapability""",
    "bioimageflow.node": "Node ColumnRef",
    "bioimageflow.tool_loader": "resolve_tool_class",
    "bioimageflow_nb": "RunnerConfig SlurmConfig RunnerError",
    "bioimageflow_nb.blocks": "get_runner reattach to_roi",
    "bioimageflow_nb.blocks.evaluation": "ContingencyTable contingency_table",
    "bioimageflow_nb.blocks.stats": "max",
    "bioimageflow_nb.sources": "Source SourceLike ThresholdSource as_source from_spec",
}


@pytest.mark.parametrize("module", NAMES)
def test_every_name_can_be_imported(module):
    compat.install()
    imported = importlib.import_module(module)

    assert [name for name in NAMES[module].split() if not hasattr(imported, name)] == []
