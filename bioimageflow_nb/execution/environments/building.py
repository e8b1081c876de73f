"""Have Wetlands build an environment, and learn how to start its Python."""

import json
import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.environment import EnvironmentSpec
from bioimageflow_nb.core.monitor import Cancelled
from bioimageflow_nb.core.text.suggest import suggest

_SETTINGS = ("wetlands_instance_path", "pixi_executable", "network")
_SECTIONS = ("python", "conda", "pip", "channels", "local")
_PROBE = "import json, os, sys; print(json.dumps([sys.executable, dict(os.environ)]))"
_STAGES = {"lock_resolution": "solving", "conda_install": "installing", "validation": "checking"}
# These describe the kernel's own Python, and its way of showing plots.
_KERNELS_OWN = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "MPLBACKEND")
_ATTEMPTS = 5
_DISTURBED = "changed while being captured"
_configured: dict[str, Any] = {}


class EnvironmentBuildError(RuntimeError):
    """An environment could not be solved or installed."""


@dataclass(frozen=True)
class Installation:
    """The Python of an environment, and the variables that activating it sets."""

    python: str
    activation: dict[str, str]

    def variables(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in _KERNELS_OWN}
        return inherited | self.activation | {"PYTHONNOUSERSITE": "1"}


def configure_wetlands(**config: Any) -> None:
    """Set how this process builds environments from now on. Each call replaces the last.

    Args:
        wetlands_instance_path: The folder for environments. The default is `$BIOIMAGEFLOW_HOME/wetlands`, or
            `~/.bioimageflow/wetlands`.
        pixi_executable: The default is the pixi on PATH. Without one, Wetlands downloads it.
        network: Wetlands' proxy settings.
    """
    check_config(config)
    _configured.clear()
    _configured.update(config)


def check_config(config: Mapping[str, Any]) -> None:
    for name in config:
        if name not in _SETTINGS:
            raise TypeError(f"Wetlands has no setting '{name}'. {suggest(name, _SETTINGS, 'settings')}")


def build(
    spec: EnvironmentSpec, config: Mapping[str, Any], report: Callable[[str], None], cancel: threading.Event
) -> Installation:
    """Build the environment unless it exists. Of several processes that ask at once, one builds and the rest wait."""
    import wetlands

    def report_stage(stage: str) -> None:
        report(f"Environment '{spec.name}': {stage}")

    settings = {**_configured, **config}
    home = Path(os.environ.get("BIOIMAGEFLOW_HOME") or Path.home() / ".bioimageflow")
    root = Path(settings.get("wetlands_instance_path") or home / "wetlands").expanduser().absolute()
    pixi = settings.get("pixi_executable") or shutil.which("pixi")
    try:
        recipe = wetlands_spec(spec)
        # Named by its recipe, so an edit builds a new one rather than replace one that another kernel is using.
        name = f"{re.sub(r'[^A-Za-z0-9]+', '-', spec.name).strip('-')[:40] or 'env'}-{recipe.recipe_hash[:12]}".lower()
        with wetlands.EnvironmentManager(root, pixi_executable=pixi, network=settings.get("network")) as manager:
            built = _provision(manager, name, recipe, report_stage, cancel)
            python, variables = json.loads(built.run(["python", "-c", _PROBE]).stdout.splitlines()[-1])
        report_stage("ready")
    except (wetlands.OperationError, ValueError, TypeError) as error:
        raise EnvironmentBuildError(
            f"The environment '{spec.name}' cannot be built from {spec.dependencies}:\n{_reason(error)}"
        ) from error
    return Installation(python, {name: value for name, value in variables.items() if os.environ.get(name) != value})


def wetlands_spec(spec: EnvironmentSpec) -> Any:
    """The dependencies as Wetlands takes them, with NumPy added unless they name it."""
    import wetlands

    given = spec.dependencies
    for section in given.keys() - _SECTIONS:
        raise ValueError(f"'{section}' is no kind of dependency. {suggest(section, _SECTIONS, 'kinds')}")
    qualified = [requirement.rpartition("::") for requirement in given.get("conda", ())]
    conda = sorted(requirement for _, _, requirement in qualified)
    channels = [*(given.get("channels") or ["conda-forge"]), *(channel for channel, _, _ in qualified if channel)]
    pip = sorted(each for each in given.get("pip", ()) if isinstance(each, str))
    folders = [*given.get("local", ()), *(each for each in given.get("pip", ()) if isinstance(each, dict))]
    if not any(re.match(r"numpy(?![\w.-])", each.strip(), re.IGNORECASE) for each in conda + pip):
        # From conda it would be pinned before pip's packages could say which version they need.
        pip.append("numpy")
    python = str(given.get("python") or "{}.{}".format(*sys.version_info))
    return wetlands.EnvironmentSpec(
        python=f"{python}.*" if re.fullmatch(r"\d+(\.\d+)?", python) else python,
        conda=tuple(conda),
        pypi=tuple(pip),
        channels=tuple(dict.fromkeys(channels)),
        local=tuple(wetlands.LocalPackage(Path(each["path"]), each.get("editable", False)) for each in folders),
    )


def _provision(manager: Any, name: str, recipe: Any, report: Callable[[str], None], cancel: threading.Event) -> Any:
    """Environments share files through hard links, and Wetlands' last check takes a new link for a changed file.

    So another build, or the removal of an environment, can fail this one. By then its packages are in the cache.
    """
    import wetlands

    for _ in range(_ATTEMPTS):
        try:
            return _follow(manager.provision(name, recipe), report, cancel)
        except wetlands.OperationError as error:
            if _DISTURBED not in _reason(error):
                raise
            disturbance = error
    raise ValueError(
        f"Its files changed while they were checked, {_ATTEMPTS} times in a row. "
        "Try again when no other environment is being built or removed."
    ) from disturbance


def _follow(operation: Any, report: Callable[[str], None], cancel: threading.Event) -> Any:
    stages: dict[str, None] = {}
    operation.listen(lambda event: event.stage in _STAGES and stages.setdefault(_STAGES[event.stage]))
    reported = 0
    while True:
        try:
            return operation.wait_for(0.1)
        except TimeoutError:
            for stage in list(stages)[reported:]:
                report(stage)
                reported += 1
        if cancel.is_set():
            operation.cancel()
            raise Cancelled


def _reason(error: Exception) -> str:
    """The solver's own words. Wetlands hands each line over quoted for a shell."""
    lines = getattr(getattr(error, "failure", None), "stderr_tail", ())
    unquoted = (shlex.split(line)[0] if line[:1] == line[-1:] == "'" else line for line in lines)
    return "\n".join(unquoted).strip() or str(error)
