"""What a tool declares holds for its own code, and not for the code that a subclass puts in its place."""

import os

import numpy as np
import pytest
import scipy.ndimage

from bioimageflow_nb import BlockTool, ProcessingTool, Workflow, open_source
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import write_tiff

PROMISES = ("thread_safe", "repeatable", "blockwise", "needs_library", "takes_urls", "run_in_plan")


def promises_of(tool):
    return {name for name in PROMISES if getattr(tool, name, False)}


@pytest.mark.parametrize("name", t.__all__)
def test_new_code_inherits_no_promise_of_a_built_in_tool(name):
    base = getattr(t, name)
    own = {"process_row" if issubclass(base, ProcessingTool) else "transform": lambda *_: None}

    assert promises_of(type("Own", (base,), own)) == set()
    assert promises_of(type("Mixed", (type("Mixin", (), own), base), {})) == set()
    assert promises_of(type("Declared", (base,), own | {"thread_safe": True})) == {"thread_safe"}
    assert promises_of(type("Renamed", (base,), {"display_name": "Mine"})) == promises_of(base)


@pytest.mark.parametrize("name", t.__all__)
def test_a_built_in_tool_gets_the_url_of_its_destination_and_no_copy(name):
    tool = getattr(t, name)

    assert tool.takes_urls or not getattr(tool, "_destinations", ())


def test_the_base_of_a_family_declares_for_its_members():
    class Family(BlockTool):
        thread_safe = True

    class Member(Family):
        def process_block(self, arguments): ...

    class Changed(Member):
        def process_block(self, arguments): ...

    assert promises_of(Member) == {"thread_safe", "blockwise"}
    assert promises_of(Changed) == {"blockwise"}


class NotesItsProcess(t.GaussianSmooth):
    def process_row(self, arguments, *, task=None):
        outputs = super().process_row(arguments, task=task)
        outputs.image.with_name("process").write_text(str(os.getpid()))
        return outputs


def test_a_subclass_runs_in_a_worker_like_any_tool_of_the_users(tmp_path):
    image = np.random.default_rng(0).random((9, 9), "float32")
    write_tiff(tmp_path / "a.tif", image)

    with Workflow(tmp_path / "results", max_workers=2):
        path = NotesItsProcess()(image=tmp_path / "a.tif", sigma=1).compute()["image"].item()

    np.testing.assert_allclose(open_source(path), scipy.ndimage.gaussian_filter(image, 1, mode="mirror"), atol=1e-2)
    assert int(next(tmp_path.rglob("process")).read_text()) != os.getpid()
