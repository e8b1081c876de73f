"""How long an edit takes to validate, and a long chain to save, plan and run. Usage: python benchmarks/session.py"""

import argparse
import statistics
import tempfile
import time

from bioimageflow_nb import IOModel, ProcessingTool, Workflow, WorkflowSession
from bioimageflow_nb.tools import Generate


class Add(ProcessingTool):
    class Inputs(IOModel):
        number: int
        more: int = 1

    class Outputs(IOModel):
        number: int

    def process_row(self, arguments):
        return self.Outputs(number=arguments.number + arguments.more)


def chain(length, folder):
    with Workflow(folder) as wf:
        node = Generate()(column_name="number", values=[0])
        for _ in range(length - 1):
            node = Add()(number=node["number"])
        wf.output("total", node["number"])
    return wf


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def time_edits(length, folder):
    session = WorkflowSession(chain(length, folder).to_dict())
    session.validate()

    def edit(value):
        session.set_constant(f"Add_{length - 1}", "more", value)
        assert not session.validate()

    median = statistics.median(seconds(edit, value) for value in range(50))
    print(f"set_constant and validate, {length} nodes: {1000 * median:.2f} ms (target: 10 ms)")


def time_chain(length, folder):
    wf = chain(length, folder)
    steps = {"save and load": lambda: Workflow.from_dict(wf.to_dict()), "plan": wf.plan, "run": wf.compute}
    for name, step in (steps | {"cached run": wf.compute}).items():
        print(f"{name}, {length} nodes: {seconds(step):.2f} s")
    assert wf.compute()["total"].item() == length - 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chain", type=int, default=5000, help="nodes in the long chain")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_edits(200, scratch)
        time_chain(options.chain, scratch)
