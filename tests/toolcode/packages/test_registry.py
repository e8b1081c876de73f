import pytest

from bioimageflow_nb import ToolRegistry, load_versioned_package

MIXED = """
from bioimageflow import DataFrameTool, tool
from bioimageflow_common_tools import Concat

from .scaling import Scale

class TableFamily(DataFrameTool):
    pass

class Head(TableFamily):
    def transform(self, df, arguments):
        return df.head()

class _Private(Head):
    pass

@tool
def double(x: int) -> int:
    return 2 * x
"""


def test_registering_never_installs(publish, store):
    publish("1.0.0")

    with pytest.raises(FileNotFoundError):
        ToolRegistry().register_package("lab_tools", "1.0.0")

    assert not store.exists()


def test_the_packages_own_usable_tools_are_described(publish, tmp_path):
    publish("1.0.0", __init__=MIXED)
    registry = ToolRegistry(tmp_path / "own")
    registry.install_package("lab_tools", "1.0.0")
    assert registry.list_tools() == []

    found = registry.register_package("lab_tools", "1.0.0")

    assert (tmp_path / "own/lab_tools/1.0.0").is_dir()
    assert [each.display_name for each in found] == ["Scale a number", "Head", "double"]
    scale = registry.get_metadata("Scale")
    assert (scale.package, scale.version, scale.module) == ("lab_tools", "1.0.0", "lab_tools.scaling")
    assert scale.tags == ("arithmetic",)
    assert (scale.inputs_schema["x"]["type"], list(scale.outputs_schema)) == ("int", ["y"])


def test_every_version_is_listed_and_a_name_finds_the_latest_registered(publish):
    registry = ToolRegistry()
    for version in ("1.0", "2.0", "1.0"):
        publish(version)
        registry.install_package("lab_tools", version)
        registry.register_package("lab_tools", version)
        assert registry.get_class("Scale") is load_versioned_package("lab_tools", version).Scale

    assert [each.version for each in registry.list_tools()] == ["2.0", "1.0"]
    registry.forget("Scale")
    registry.forget("Scale")
    assert (registry.get_class("Scale"), registry.get_metadata("Scale"), registry.list_tools()) == (None, None, [])
