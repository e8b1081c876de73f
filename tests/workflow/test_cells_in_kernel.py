"""What a real kernel passes on of JupyterLab's requests, and the runs that outlive their workflow's cell."""

import ast
import os
from pathlib import Path

import pytest

from tests.kernels import start_kernel

IMPORTS = """
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import *
from tests.workflow.notebooks import Add, Times
"""
THREE = "with Workflow('store') as wf:\n    three = Generate()(column_name='value', values=[3], name='three')"
# Each row leaves a mark, and waits until the test lets it go on.
SLOW = """
import os, time
from tests.toys import is_set
@tool
def slow(value: int) -> int:
    os.mkdir(f"calls/{value} {time.time_ns()}")
    while value == 2 and not is_set("go"):
        time.sleep(0.01)
    return value * 2
with Workflow("store") as wf:
    doubled = slow(value=Generate()(column_name="value", values=list(range(6))))
"""


class Kernel:
    def __init__(self, client):
        self._client, self.deleted = client, []

    def run(self, id, code, **content):
        """The reply."""
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False} | content
        metadata, self.deleted = {"cellId": id, "deletedCells": self.deleted} if id else {}, []
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        self._client.shell_channel.send(request)
        while (reply := self._client.get_shell_msg(timeout=120))["parent_header"]["msg_id"] != request["msg_id"]:
            pass
        return reply["content"]

    def run_all(self, **cells):
        for id, code in cells.items():
            reply = self.run(id, code)
            assert reply["status"] == "ok", "\n".join(reply["traceback"])

    def value(self, expression):
        """Or the text of the error. It comes from a new cell."""
        reply = self.run(os.urandom(4).hex(), f"answer = {expression}", user_expressions={"answer": "answer"})
        return reply.get("evalue") or ast.literal_eval(reply["user_expressions"]["answer"]["data"]["text/plain"])


@pytest.fixture
def kernel(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "IPYTHONDIR": str(tmp_path / "ipython")}
    manager, client = start_kernel(startup_timeout=120, cwd=tmp_path, env=environment)
    yield Kernel(client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_n1_the_measurements_follow_another_tool_in_an_earlier_cell(kernel, shared_data):
    images = f"Files()(path={str(shared_data / 'cellprofiler_human')!r}, pattern='*d0*')"
    mask = f"with Workflow('store') as wf:\n    mask = Threshold()(image={images}['path'])"
    label, split = "nuclei = LabelObjects()(mask=mask)", "nuclei = SplitTouching()(mask=mask)"
    kernel.run_all(imports=IMPORTS, mask=mask, nuclei=label, cells="cells = MeasureObjects()(labels=nuclei['labels'])")
    whole = kernel.value("len(cells.compute())")

    kernel.run_all(nuclei=split)

    counted = "sum(len(set(tifffile.imread(path).flat) - {0}) for path in nuclei.compute()['labels'])"
    kernel.run_all(judge="import tifffile")
    assert kernel.value("len(cells.compute())") == kernel.value(counted) > whole


def test_n2_n3_n4_sweeps_deleted_cells_and_moved_names(kernel, tmp_path):
    sweep = "per = {{s: Times()(value=three, by=s) for s in {}}}"
    kernel.run_all(k="k = 1", imports=IMPORTS, setup=THREE, per=sweep.format([1, 8]), b="b = Add()(value=per[8], by=k)")
    kernel.run_all(per=sweep.format([1, 4, 8]))
    assert kernel.value("b.compute()['value'].item()") == 25

    kernel.run_all(save="SaveTable()(b, path='old.csv')", fails="ReadTable()(path='absent.csv')")
    kernel.run_all(save="SaveTable()(b, path='new.csv')")
    kernel.deleted = ["fails"]
    assert kernel.value("wf.compute().empty") is True
    assert [path.name for path in tmp_path.glob("*.csv")] == ["new.csv"]

    named = "c = Add()(value=b, name='c')"
    kernel.run_all(old=named, d="d = Add()(value=c)", new=named)
    assert kernel.value("d.compute()['value'].item()") == 27

    kernel.run_all(k="k = 2")  # Its first run came before the library was imported.
    assert kernel.value("d.compute()").endswith("has changed `k`. Run cell [5] (`b = Add()(value=per[8], by=k)`).")


def test_a_client_that_runs_each_cell_once_may_use_a_variable_twice(kernel):
    for code in (IMPORTS, THREE, "a = Add()(value=three)", "b = Add()(value=a)", "a = Times()(value=three, by=9)"):
        assert kernel.run(None, code, allow_stdin=False)["status"] == "ok"

    assert kernel.value("b.compute()['value'].item()") == 5


@pytest.mark.parametrize(("cancel", "status"), [("pass", "completed"), ("wf.cancel()", "cancelled")])
def test_n5_a_run_outlives_its_cell_and_no_row_runs_twice(kernel, tmp_path, cancel, status):
    (tmp_path / "calls").mkdir()
    at_work = "while len(os.listdir('calls')) < 3: time.sleep(0.01)"
    kernel.run_all(imports=IMPORTS, workflow=SLOW, first=f"first = wf.start(doubled)\n{at_work}")

    kernel.run_all(workflow=SLOW, cancel=cancel, second="second = wf.start(doubled)\ntime.sleep(0.5)")
    (tmp_path / "go").touch()

    kernel.run_all(ended="while first.status == 'running': time.sleep(0.01)")
    assert kernel.value("second.result()['slow'].tolist(), first.status") == ([0, 2, 4, 6, 8, 10], status)
    assert sorted(path.name[0] for path in (tmp_path / "calls").iterdir()) == list("012345")
