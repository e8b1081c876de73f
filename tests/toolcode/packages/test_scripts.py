import importlib
import runpy
import sys

import pytest

from bioimageflow_nb import load_versioned_package, require_tool_packages, unload_versioned_package


def header(*dependencies):
    return "# /// script\n# dependencies = [\n" + "".join(f'#   "{each}",\n' for each in dependencies) + "# ]\n# ///\n"


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "script.py").write_text(text)
        return tmp_path / "script.py"

    return write


@pytest.mark.parametrize("argument", ["__file__", ""])
def test_a_script_installs_what_it_pins_and_imports_it_plainly(publish, script, argument):
    publish("1.0.0", factor=7, later="from .constants import FACTOR")
    code = f"""
from bioimageflow_nb import require_tool_packages
require_tool_packages({argument})
from lab_tools.scaling import Scale
import lab_tools.later
"""
    pins = header("Lab-Tools == 1.0", "bioimageflow-nb", "bioimageflow-core==0.1.7", "other==1; python_version < '3'")

    names = runpy.run_path(str(script(pins + code)))

    package = load_versioned_package("lab_tools", "1.0.0")
    assert names["lab_tools"] is package
    assert names["Scale"] is package.Scale
    assert sys.modules["lab_tools.later"] is sys.modules["lab_tools__1_0_0.later"] is package.later
    assert package.later.FACTOR == 7
    with pytest.raises(ModuleNotFoundError, match=r"lab_tools\.absent"):
        importlib.import_module("lab_tools.absent")
    unload_versioned_package("lab_tools", "1.0.0")
    assert not [name for name in sys.modules if name.startswith("lab_tools")]


def test_editing_the_pin_in_a_cell_switches_the_version(publish, start_python, tmp_path, monkeypatch):
    publish("1.0.0", factor=2)
    publish("2.0.0", factor=10)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    body = "import bioimageflow_nb\nbioimageflow_nb.require_tool_packages()\nfrom lab_tools.constants import FACTOR"
    cells = [f"{header(f'lab-tools=={version}')}{body}\nprint(FACTOR)" for version in ("1.0.0", "2.0.0", "1.0.0")]

    process = start_python(f"""
        from IPython import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell)
    """)

    assert process.communicate()[0].split() == ["2", "10", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (header("lab-tools==1.0.0", each), "must be an exact pin")
            for each in ["b", "b>=1", "b~=1.0", "b==1.*", "b===1", "b==1,<2", "b[gpu]==1", "b @ file:///b.whl"]
        ),
        (header("lab-tools==1.0.0", "lab_tools==2"), "lists both"),
        (header("--help"), "cannot be read"),
        ("# /// script\n# dependencies = [\n# ///\n", "cannot be read"),
        ("# /// script\n# dependencies = 'b==1'\n# ///\n", "list of strings"),
        ("print(1)", "Found 0 script headers"),
        (header() + "\n" + header(), "Found 2 script headers"),
    ],
)
def test_a_bad_header_installs_nothing(publish, script, store, text, message):
    publish("1.0.0")

    with pytest.raises(ValueError, match=message):
        require_tool_packages(script(text))

    assert not store.exists()


def test_without_auto_install_a_missing_package_is_an_error(publish, script):
    publish("1.0.0")

    with pytest.raises(FileNotFoundError, match="not in the tool store"):
        require_tool_packages(script(header("lab-tools==1.0.0")), auto_install=False)


def test_the_kernels_own_packages_are_left_alone(script, store):
    with pytest.warns(UserWarning, match=r"asks for numpy==1\.26"):
        require_tool_packages(script(header(f"pytest=={pytest.__version__}", "numpy==1.26")))

    assert not store.exists()


def test_a_name_that_is_already_imported_is_not_taken_over(wheel, script):
    wheel("pytest", "0.1", {"pytest/__init__.py": ""})

    with pytest.raises(ImportError, match="pytest is already imported from"):
        require_tool_packages(script(header("pytest==0.1")))

    assert sys.modules["pytest"] is pytest
