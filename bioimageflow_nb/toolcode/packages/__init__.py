"""Tool packages: several versions of each, installed apart from the kernel's own environment."""

from bioimageflow_nb.toolcode.packages.loading import (
    get_tool_package_info,
    load_versioned_package,
    resolve_tool_class,
    unload_versioned_package,
)
from bioimageflow_nb.toolcode.packages.scripts import require_tool_packages
from bioimageflow_nb.toolcode.packages.tool_store import PackageInstallError, install_package

__all__ = [
    "PackageInstallError",
    "get_tool_package_info",
    "install_package",
    "load_versioned_package",
    "require_tool_packages",
    "resolve_tool_class",
    "unload_versioned_package",
]
