import importlib
import inspect
import sys

import numpy as np
import pytest

from bioimageflow_nb import (
    ProcessingTool,
    Workflow,
    get_tool_package_info,
    load_versioned_package,
    resolve_tool_class,
    unload_versioned_package,
)
from bioimageflow_nb.toolcode.identity.tools import identify
from bioimageflow_nb.toolcode.packages.tool_store import install_package
from bioimageflow_nb.tools import Generate

DOUBLING = """
from bioimageflow_nb import tool

@tool
def double(x: int) -> int:
    return 2 * x
"""


@pytest.fixture
def load(publish):
    def publish_and_load(version, store_path=None, **contents):
        publish(version, **contents)
        install_package("lab_tools", version, store_path)
        return load_versioned_package("lab_tools", version, store_path)

    return publish_and_load


def scaled(storage, *packages):
    with Workflow(storage_path=storage) as wf:
        numbers = Generate()(column_name="x", values=[1, 2, 3])
        nodes = [package.Scale()(x=numbers["x"], name=f"scale{n}") for n, package in enumerate(packages)]
    return [list(wf.compute(node)["y"]) for node in nodes]


def test_two_versions_work_in_one_workflow_and_share_no_results(load, tmp_path, store):
    old, new = load("1.0.0", factor=2), load("2.0.0", factor=10)

    assert scaled(tmp_path / "results", old, new) == [[2, 4, 6], [10, 20, 30]]
    assert scaled(tmp_path / "results", new, old) == [[10, 20, 30], [2, 4, 6]]
    assert issubclass(old.Scale, ProcessingTool)
    assert inspect.getfile(old.Scale) == str(store / "lab_tools/1.0.0/lab_tools/scaling.py")
    assert sys.modules["lab_tools__2_0_0"].__file__ == str(store / "lab_tools/2.0.0/lab_tools/__init__.py")


def test_the_key_is_the_version_wherever_the_store_is(load, tmp_path):
    first = identify(load("1.0.0").Scale()).digest
    unload_versioned_package("lab_tools", "1.0.0")

    assert identify(load("1.0.0", tmp_path / "elsewhere").Scale()).digest == first
    assert identify(load("1.0.1").Scale()).digest != first


def test_only_dev_mode_looks_at_the_code(load):
    package = load("1.0.0")
    before = [identify(package.Scale(), dev_mode=mode).digest for mode in (False, True)]

    package.scaling.FACTOR = 3

    assert identify(package.Scale()).digest == before[0]
    assert identify(package.Scale(), dev_mode=True).digest != before[1]


def test_another_version_of_a_dependency_is_another_key(load, wheel, tmp_path):
    digests = set()
    for version in ("1", "2"):
        wheel("lab_helper", version, {"lab_helper.py": ""})
        digests.add(identify(load("1.0.0", tmp_path / version, requires=["lab-helper"]).Scale()).digest)
        unload_versioned_package("lab_tools", "1.0.0")

    assert len(digests) == 2


def test_package_info_leads_back_to_the_class(load):
    package = load("1.0.0", later=DOUBLING)

    class Mine(package.Scale):
        pass

    assert get_tool_package_info(package.Scale()) == ("lab_tools", "1.0.0", "lab_tools.scaling")
    assert get_tool_package_info(Mine) == (None, None, __name__)
    assert get_tool_package_info(package.scaling.ProcessingTool)[:2] == (None, None)
    assert resolve_tool_class(*get_tool_package_info(package.Scale), "Scale") is package.Scale
    imported_late = resolve_tool_class("lab_tools", "1.0.0", "lab_tools.later", "double")
    assert get_tool_package_info(imported_late) == ("lab_tools", "1.0.0", "lab_tools.later")
    with pytest.raises(ImportError, match=r"no tool 'Scael'\. Did you mean: Scale"):
        resolve_tool_class("lab_tools", "1.0.0", "lab_tools.scaling", "Scael")
    with pytest.raises(ValueError, match="no module of the package"):
        resolve_tool_class("lab_tools", "1.0.0", "os", "Scale")


def test_lazy_exports_are_loaded(load):
    lazy = """
        from importlib import import_module
        __all__ = ["Scale", "later"]
        def __getattr__(name):
            if name != "Scale":
                raise AttributeError(name)
            return import_module(".scaling", __name__).Scale
    """
    load("1.0.0", __init__=lazy, later=DOUBLING)

    assert {"lab_tools__1_0_0.scaling", "lab_tools__1_0_0.later"} <= sys.modules.keys()


def test_unloading_undoes_loading(load):
    path = list(sys.path)
    other = load("1.0.0.1")
    first = load("1.0.0")

    unload_versioned_package("lab_tools", "1.0.0")
    unload_versioned_package("lab_tools", "1.0.0")

    assert len(sys.path) == len(path) + 1
    assert sys.modules["lab_tools__1_0_0_1"] is other
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("lab_tools__1_0_0.scaling")
    assert load_versioned_package("lab_tools", "1.0.0").Scale is not first.Scale


def test_a_package_that_fails_to_import_leaves_no_trace(load):
    path = list(sys.path)

    with pytest.raises(ZeroDivisionError, match=r"While loading the tool package lab_tools==1\.0\.0"):
        load("1.0.0", __init__="from .scaling import Scale\n1 / 0")

    assert sys.path == path
    assert not [name for name in sys.modules if name.startswith("lab_tools")]


def test_a_missing_version_names_those_that_are_there(load):
    load("1.0.0")

    with pytest.raises(FileNotFoundError, match=r"lab_tools==2.0 is not in .*versions there: 1.0.0.*install_package"):
        load_versioned_package("lab_tools", "2.0")


def test_one_version_cannot_come_from_two_stores(load, tmp_path):
    load("1.0.0")

    with pytest.raises(ImportError, match="already loaded from"):
        load("1.0.0", tmp_path / "elsewhere")


def test_dependencies_are_importable_but_hide_nothing_of_the_kernel(load, wheel, tmp_path, monkeypatch):
    wheel("lab_helper", "1.0", {"lab_helper.py": "OWNER = 'store'"})
    assert load("1", requires=["lab-helper"], __init__="from lab_helper import OWNER").OWNER == "store"
    del sys.modules["lab_helper"]
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/lab_helper.py").write_text("OWNER = 'kernel'")
    monkeypatch.syspath_prepend(tmp_path / "kernel")

    assert load("2", requires=["lab-helper"], __init__="from lab_helper import OWNER").OWNER == "kernel"


def test_a_requirement_that_the_kernel_does_not_meet_is_told(load):
    with pytest.warns(UserWarning, match=f"lab_tools==1.0.0 asks for numpy<2, but gets the {np.__version__}"):
        load("1.0.0", requires=["numpy<2", "pandas<1; extra == 'old'", "bioimageflow-core>=9"])


def test_an_absolute_import_of_itself_is_told(load):
    with pytest.warns(UserWarning, match="must use relative imports") as caught:
        load("1.0.0", __init__="\nfrom lab_tools.constants import FACTOR")

    assert caught[0].lineno == 2
