"""The identity of the software around a tool."""

import json
import re
import sys
from typing import Any

from packaging.utils import canonicalize_name, canonicalize_version

from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.builds import distribution_version
from bioimageflow_nb.toolcode.identity.installed import LIBRARY

PYTHON = "{}.{}".format(*sys.version_info)


def normalized_dependencies(spec: EnvironmentSpec) -> dict[str, Any]:
    """The dependencies, free of differences in order and spelling that install the same thing."""
    return {
        section: sorted(_normalized(section, each) for each in value) if isinstance(value, list | tuple) else value
        for section, value in spec.dependencies.items()
        if value
    }


def _normalized(section: str, requirement: Any) -> str:
    if not isinstance(requirement, str):
        return json.dumps(requirement, sort_keys=True, default=str)
    compact = "".join(requirement.split())
    # For conda, `=3.0` is a prefix match that differs from `=3.0.0`.
    pin = re.fullmatch(r"([\w.-]+)(\[.*\])?==([\w.!+-]+)", compact) if section == "pip" else None
    return f"{canonicalize_name(pin[1])}{pin[2] or ''}=={canonicalize_version(pin[3])}" if pin else compact


def kernel_identity() -> dict[str, str]:
    """The versions that the general environment's packages really have in this process."""
    names = (requirement.partition("==")[0] for requirement in GENERAL_ENV.dependencies["pip"])
    return {"python": PYTHON, **{name: distribution_version(name) for name in names}}


def environment_identity(tool: BaseTool, *, is_isolated: bool = False) -> dict[str, Any]:
    """What keys the results of a tool that runs in the environment that it declares, or else in this process."""
    spec = getattr(tool, "environment", GENERAL_ENV)
    # A user's code may reach any package through an array or a table. That of this library names what it uses.
    if (type(tool).__module__ or "").partition(".")[0] == LIBRARY and spec == GENERAL_ENV:
        return {"python": PYTHON}
    declared = normalized_dependencies(spec) if is_isolated or spec != GENERAL_ENV else None
    if is_isolated:
        return {"python": str(spec.dependencies.get("python") or PYTHON), "isolated": declared}
    return kernel_identity() if declared is None else {**kernel_identity(), "declared": declared}
