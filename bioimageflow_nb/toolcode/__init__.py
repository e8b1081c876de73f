"""Where a tool's code comes from, and the identity under which its results are cached."""

from bioimageflow_nb.toolcode.environments import environment_identity, kernel_identity, normalized_dependencies
from bioimageflow_nb.toolcode.identity import ToolIdentity, UncapturableValueError, identify
from bioimageflow_nb.toolcode.loaded import RestartRequiredError

__all__ = [
    "RestartRequiredError",
    "ToolIdentity",
    "UncapturableValueError",
    "environment_identity",
    "identify",
    "kernel_identity",
    "normalized_dependencies",
]
