"""An upgrade of this library reruns only the tools whose own code it changes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bioimageflow_nb

KEYS = """
import json
import bioimageflow_nb as flow
from bioimageflow_nb.toolcode.identity.tools import identify

@flow.tool
def function(image: flow.Image) -> flow.Image:
    return image

@flow.tool
def labelling(mask: flow.Mask) -> flow.Labels:
    return flow.blocks.segmentation.label(mask)

class Plain(flow.ProcessingTool):
    class Outputs(flow.IOModel):
        value: int
    def process_row(self, arguments):
        return self.Outputs(value=1)

names = "GaussianSmooth SubtractBackground SplitTouching ReadTable".split()
tools = [function, labelling, Plain(), *(getattr(flow.tools, name)() for name in names)]
print(json.dumps({type(tool).__name__: identify(tool).digest for tool in tools}))
"""
IMAGE_TOOLS = {"function", "labelling", "GaussianSmooth", "SubtractBackground", "SplitTouching"}


def keys_in(folder):
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", KEYS], cwd=folder))


@pytest.fixture(scope="module")
def before():
    return keys_in(Path(bioimageflow_nb.__file__).parents[1])


@pytest.fixture
def library(tmp_path):
    return shutil.copytree(Path(bioimageflow_nb.__file__).parent, tmp_path / "bioimageflow_nb")


def test_comments_and_docstrings_do_not_count(library, before):
    for file in library.rglob("*.py"):
        file.write_text("# A comment\n" + file.read_text("utf-8").replace('    """The ', '    """This '), "utf-8")

    assert keys_in(library.parent) == before


@pytest.mark.parametrize(
    ("function", "reruns"),
    [
        ("run_graph", set()),
        ("write_tiff", IMAGE_TOOLS),
        ("evident_axes", IMAGE_TOOLS),
        ("SubtractBackground", {"SubtractBackground"}),
        ("watershed", {"SplitTouching"}),
    ],
)
def test_an_edit_reruns_the_tools_that_lead_to_it(library, before, function, reruns):
    files = [file for file in library.rglob("*.py") if f"\ndef {function}(" in file.read_text("utf-8")]
    assert files
    for file in files:
        edited = file.read_text("utf-8").replace(f"\ndef {function}(", f"\n@(lambda each: each)\ndef {function}(")
        file.write_text(edited, "utf-8")

    assert {name for name, key in keys_in(library.parent).items() if key != before[name]} == reruns


def test_an_upgrade_under_the_kernel_asks_for_a_restart(library):
    edit = "import os, time; time.sleep(0.05); os.utime(flow.tools.fields.__file__); identify(tools[3])"

    done = subprocess.run([sys.executable, "-B", "-c", KEYS + edit], cwd=library.parent, capture_output=True, text=True)

    assert "has changed on disk since it was imported. Restart the kernel." in done.stderr
