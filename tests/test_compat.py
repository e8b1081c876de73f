import importlib
import subprocess
import sys
import textwrap
from types import ModuleType

import pytest

import bioimageflow_nb
from bioimageflow_nb import compat

NAMES = {
    "bioimageflow_core": "Semantic Layout ImageSpec SharedArray ImageShared SCALAR_IMAGE_SEMANTICS check_compatibility "
    "EnvironmentSpec GENERAL_ENV ResourceSpec BaseTool ProcessingTool IOModel Category GUIMeta Arguments Template",
    "bioimageflow_core.arguments": "Arguments parent_index parse_index_lineage",
    "bioimageflow_core.environment": "EnvironmentSpec GENERAL_ENV ResourceSpec",
    "bioimageflow_core.io": "load_image save_image",
    "bioimageflow_core.tool": "BaseTool ProcessingTool IOModel GUIMeta Category Connectable Template",
    "bioimageflow_core.types": "Semantic Layout ImageSpec SharedArray ImageShared",
    "bioimageflow": "DataFrameTool Passthrough Workflow ToolRegistry ToolMetadata NodePlan NodeStep configure_logging",
    "bioimageflow.dataframe_tool": "DataFrameTool Passthrough",
    "bioimageflow.engine": "DisabledNodeError NodePlan",
    "bioimageflow.node": "Node ColumnRef",
    "bioimageflow.registry": "ToolRegistry ToolMetadata",
    "bioimageflow.tool_loader": "resolve_tool_class load_versioned_package require_tool_packages",
    "bioimageflow.validation": "serialize_image_spec serialize_input_schema serialize_tool_metadata",
    "bioimageflow.workflow": "Workflow",
    "bioimageflow_common_tools": "InnerJoin CrossJoin JoinOnColumn Concat Collect",
    "bioimageflow_common_tools.files": "Files",
    "bioimageflow_common_tools.generate": "Generate",
    "bioimageflow_common_tools.merge": "InnerJoin CrossJoin JoinOnColumn Concat Collect",
}

SCRIPT = """
from pathlib import Path
from typing import Annotated

from bioimageflow import DataFrameTool, Passthrough, Workflow
from bioimageflow_common_tools import Files
from bioimageflow_core import GENERAL_ENV, Arguments, ImageSpec, IOModel, ProcessingTool, Semantic, Template


class Invert(ProcessingTool):
    environment = GENERAL_ENV

    class Inputs(IOModel):
        picture: Annotated[Path, ImageSpec(semantics={Semantic.INTENSITY})]

    class Outputs(IOModel):
        inverted: Annotated[Path, ImageSpec(semantics={Semantic.INTENSITY})] = Template("{picture.stem}_inverted.npy")
        total: int

    def process_row(self, arguments: Arguments):
        import numpy as np
        from bioimageflow_core.io import load_image, save_image

        print("ran")
        with load_image(arguments.picture, file_reader=np.load) as pixels:
            save_image(arguments.inverted, 9 - pixels, file_writer=np.save)
            return self.Outputs(inverted=arguments.inverted, total=int((9 - pixels).sum()))


class KeepAbove(DataFrameTool):
    class Inputs(IOModel):
        limit: int

    class Outputs(Passthrough):
        pass

    def transform(self, df, arguments):
        return df[df["total"] > arguments.limit]


with Workflow(storage_path="results") as wf:
    kept = KeepAbove()(Invert()(picture=Files()(path="images")["path"]), limit=20)
    print(*wf.compute(kept)["total"])
"""


def run(code, folder=None):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.parametrize("module", NAMES)
def test_each_module_has_our_objects(module):
    compat.install()
    ours = bioimageflow_nb.tools if "common_tools" in module else bioimageflow_nb

    for name in NAMES[module].split():
        assert getattr(importlib.import_module(module), name) is getattr(ours, name)


def test_aliases_behave_as_modules():
    compat.install()
    names = {}

    exec("import bioimageflow, bioimageflow_core\nfrom bioimageflow_core import *", names)

    assert names["ProcessingTool"] is bioimageflow_nb.ProcessingTool
    assert names["bioimageflow"].validation.serialize_input_schema is bioimageflow_nb.serialize_input_schema
    assert "IOModel" in dir(names["bioimageflow_core"].tool)
    assert {"create_shared_output", "open_shared_array"} <= set(dir(names["bioimageflow_core"].shm))
    with pytest.raises(ImportError, match="cannot import name 'Absent' from 'bioimageflow'"):
        exec("from bioimageflow import Absent")
    with pytest.raises(ModuleNotFoundError, match=r"bioimageflow\.absent"):
        importlib.import_module("bioimageflow.absent")


def test_installing_twice_changes_nothing():
    compat.install()
    finders = list(sys.meta_path)

    compat.install()

    assert sys.meta_path == finders


def test_it_stops_if_a_real_package_is_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "bioimageflow_core", ModuleType("bioimageflow_core"))

    with pytest.raises(ImportError, match=r"real bioimageflow_core is already imported.*Restart the kernel"):
        compat.install()


def test_a_worker_imports_only_what_it_uses(tmp_path):
    (tmp_path / "bioimageflow_core.py").write_text("raise SystemExit('the real package was imported')")
    code = """
        import inspect, sys
        from bioimageflow_nb.core import aliases
        aliases.install()
        import bioimageflow.node, bioimageflow_common_tools.merge
        from bioimageflow_core.tool import ProcessingTool
        inspect.stack()
        print(*{name.split(".")[1] for name in sys.modules if name.startswith("bioimageflow_nb.")})
    """

    assert run(code, tmp_path) == ["core"]


def test_a_script_runs_unchanged_and_is_cached_whatever_was_imported_before(tmp_path):
    import numpy as np

    (tmp_path / "images").mkdir()
    for value in (1, 8):
        np.save(tmp_path / f"images/{value}.npy", np.full((2, 2), value))
    (tmp_path / "script.py").write_text(SCRIPT)
    install = "import runpy, bioimageflow_nb; bioimageflow_nb.compat.install(); "
    script = "runpy.run_path('script.py', run_name='__main__')"

    assert run(install + script, tmp_path) == ["ran", "ran", "32"]
    assert run(f"{install}import bioimageflow_core.io; {script}", tmp_path) == ["32"]


def test_a_tool_that_imports_aliases_in_a_method_has_one_identity():
    code = """
        import bioimageflow_nb
        from bioimageflow_nb.toolcode.identity.tools import identify

        class Tool(bioimageflow_nb.ProcessingTool):
            def process_row(self, arguments):
                import bioimageflow.node
                from bioimageflow_core.io import load_image
                return bioimageflow.node.Node, load_image

        print(identify(Tool()).digest)
        bioimageflow_nb.compat.install()
        print(identify(Tool()).digest)
        Tool().process_row(None)
        print(identify(Tool()).digest)
    """

    first, *others = run(code)

    assert others == [first, first]
