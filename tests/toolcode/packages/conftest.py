import subprocess
import sys
import textwrap
import zipfile

import pytest

from bioimageflow_nb.toolcode.packages import loading
from bioimageflow_nb.toolcode.packages.loading import unload_versioned_package

SCALING = """
from bioimageflow_core import IOModel, ProcessingTool

from .constants import FACTOR


class Family(ProcessingTool):
    tags = ["arithmetic"]


class Scale(Family):
    display_name = "Scale a number"

    class Inputs(IOModel):
        x: int

    class Outputs(IOModel):
        y: int

    def process_row(self, arguments):
        return self.Outputs(y=arguments.x * FACTOR)
"""


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """An empty tool store, and an installer that sees only the wheels that the test builds."""
    (tmp_path / "wheels").mkdir()
    (tmp_path / "uv.toml").write_text(f"no-index = true\noffline = true\nfind-links = ['{tmp_path / 'wheels'}']")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("BIOIMAGEFLOW_TOOL_STORE", str(tmp_path / "tool store"))
    yield tmp_path / "tool store"
    for pin in list(loading._loaded):
        unload_versioned_package(pin.package, str(pin.version))
    sys.modules.pop("lab_helper", None)


@pytest.fixture
def wheel(tmp_path):
    def build(name, version, files, requires=()):
        info = f"{name}-{version}.dist-info"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        files = {
            **files,
            f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {each}" for each in requires)]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(tmp_path / "wheels" / f"{name}-{version}-py3-none-any.whl", "w") as archive:
            for path, text in files.items():
                archive.writestr(path, textwrap.dedent(text))

    return build


@pytest.fixture
def publish(wheel):
    """Build a version of `lab_tools`, whose `Scale` multiplies by `factor`. Other keywords are more modules."""

    def build(version, factor=2, requires=(), **modules):
        modules = {"__init__": "from .scaling import Scale", "scaling": SCALING, **modules}
        modules["constants"] = f"FACTOR = {factor}"
        wheel("lab_tools", version, {f"lab_tools/{name}.py": text for name, text in modules.items()}, requires)

    return build


@pytest.fixture
def start_python(tmp_path):
    def start(code):
        command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code)]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    return start
