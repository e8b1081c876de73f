import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated, ClassVar

import pytest

import bioimageflow_nb
from bioimageflow_nb import GENERAL_ENV, GUIMeta, ImageSpec, IOModel, ProcessingTool, serialize_input_schema
from bioimageflow_nb.core.model import fields_of

POSTPONED_TOOL = """
from __future__ import annotations
import sys
from pathlib import Path
from typing import Annotated, Optional
from bioimageflow_nb import Arguments, ImageSpec, IOModel, ProcessingTool
from bioimageflow_nb.core.outputs import OutputChecker

class Count(ProcessingTool):
    class Inputs(IOModel):
        image: Annotated[Path, ImageSpec()]
    class Outputs(IOModel):
        count: Optional[int]
    def process_row(self, arguments):
        return self.Outputs(count=len(arguments.image))

print(OutputChecker(Count)(Count().process_row(Arguments(image="abc")), {}))
"""
EVERY_MODULE = """
import importlib, pkgutil, bioimageflow_nb.core as core
for module in pkgutil.iter_modules(core.__path__):
    importlib.import_module(f"{core.__name__}.{module.name}")
"""


class Base(IOModel):
    image: Path
    sigma: float = 2.0
    limit: ClassVar[int] = 3


class Derived(Base):
    note: Annotated[str, GUIMeta(description="Not a ClassVar[str].")] = ""


def run(python, code):
    root = Path(bioimageflow_nb.__file__).parents[1]
    done = subprocess.run([python, "-B", "-c", code], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_model_has_inherited_fields_and_defaults():
    assert vars(Derived(image="a")) == {"image": "a", "sigma": 2.0, "note": ""}


@pytest.mark.parametrize(
    ("values", "message"),
    [({}, "Missing required field: 'image'"), ({"image": "a", "sigam": 1}, "Unknown field 'sigam'.*mean: sigma")],
)
def test_a_model_refuses_missing_and_unknown_fields(values, message):
    with pytest.raises(TypeError, match=message):
        Derived(**values)


def test_a_type_alias_is_seen_through():
    type Picture = Annotated[Path, ImageSpec()]

    class Tool(ProcessingTool):
        class Inputs(IOModel):
            image: Picture | None

    entry = serialize_input_schema(Tool)["image"]
    assert (entry["type"], entry["nullable"]) == ("ImageFile", True)


def test_postponed_annotations_see_the_names_of_the_function_around_them():
    names = {"IOModel": IOModel}
    exec(
        "from __future__ import annotations\ndef make(kind):\n class Model(IOModel):\n  size: kind\n return Model",
        names,
    )

    assert names["make"](int)._get_all_annotations() == {"size": int}


def test_a_default_that_autoreload_edits_in_place_is_the_new_one():
    class Inputs(IOModel):
        sigma: float = 1.0

    assert fields_of(Inputs)["sigma"].default == 1
    Inputs.sigma = 2.0

    assert fields_of(Inputs)["sigma"].default == 2


def test_a_concrete_tool_needs_a_processing_method():
    with pytest.raises(TypeError, match="Idle must implement process_row or process_batch"):

        class Idle(ProcessingTool):
            class Outputs(IOModel):
                count: int


def test_the_base_of_a_family_needs_none_and_cannot_be_a_node():
    class Family(ProcessingTool):
        tags = ("family",)

    assert Family.environment is GENERAL_ENV
    with pytest.raises(TypeError, match="Family must declare its columns"):
        Family()()


def test_a_tool_loads_nothing_but_the_core():
    loaded = "print({name.split('.')[1] for name in sys.modules if name.startswith('bioimageflow_nb.')})"
    heavy = "print({'pandas', 'pydantic', 'numpy'} & set(sys.modules))"

    assert run(sys.executable, f"{POSTPONED_TOOL}\n{loaded}\n{heavy}").splitlines() == ["[[3]]", "{'core'}", "set()"]


def test_the_core_runs_on_python_39(require):
    require(os.environ.get("PYTHON39"), "PYTHON39 does not name a Python 3.9 interpreter")

    printed = run(os.environ["PYTHON39"], f"{POSTPONED_TOOL}{EVERY_MODULE}print(sys.version_info[:2])")

    assert printed.splitlines() == ["[[3]]", "(3, 9)"]


def test_forgetting_the_first_brackets_shows_how_to_call_a_tool():
    class Plain(ProcessingTool):
        pass

    with pytest.raises(TypeError, match=r"Plain\(\)\(image=\.\.\., sigma=\.\.\.\)"):
        Plain(image="a.tif", sigma=2)
