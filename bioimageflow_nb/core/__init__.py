"""What a tool author and a worker need. Standard library and NumPy only; runs on Python 3.9."""

from bioimageflow_nb.core.arguments import Arguments, ExecutionContext, ReferenceRow, parent_index, parse_index_lineage
from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec, ResourceSpec
from bioimageflow_nb.core.external import (
    ExternalCommandError,
    run_external_command,
    run_external_command_with_staged_output,
)
from bioimageflow_nb.core.gui import Connectable, GUIMeta, PathPicker, Range
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.core.io import load_image, save_image
from bioimageflow_nb.core.model import IOModel, Template
from bioimageflow_nb.core.tool import BaseTool, Category, ProcessingTool, RowConsumption
from bioimageflow_nb.core.types import (
    SCALAR_IMAGE_SEMANTICS,
    Image,
    ImageShared,
    ImageSpec,
    Labels,
    Layout,
    Mask,
    Semantic,
    SharedArray,
    check_compatibility,
)

__all__ = [
    "GENERAL_ENV",
    "SCALAR_IMAGE_SEMANTICS",
    "Arguments",
    "BaseTool",
    "Category",
    "Connectable",
    "EnvironmentSpec",
    "ExecutionContext",
    "ExternalCommandError",
    "GUIMeta",
    "IOModel",
    "IdsOf",
    "Image",
    "ImageShared",
    "ImageSpec",
    "Labels",
    "Layout",
    "Mask",
    "PathPicker",
    "ProcessingTool",
    "Range",
    "ReferenceRow",
    "ResourceSpec",
    "RowConsumption",
    "Semantic",
    "SharedArray",
    "Template",
    "check_compatibility",
    "load_image",
    "parent_index",
    "parse_index_lineage",
    "run_external_command",
    "run_external_command_with_staged_output",
    "save_image",
]
