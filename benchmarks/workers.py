"""What a row costs in a warm worker beside the kernel, and what a second worker gains for a tool in pure Python.

    python benchmarks/workers.py

It builds one small environment, so it needs pixi or the internet.
"""

import tempfile
import time

from meters import print_table

from bioimageflow_nb import EnvironmentSpec, Workflow, tool
from bioimageflow_nb.tools import Generate


@tool(environment=EnvironmentSpec("benchmark", {"python": "3.12"}))
def isolated(value: int) -> int:
    return value + 1


@tool
def trivial(value: int) -> int:
    return value + 1


@tool
def busy(value: int) -> int:
    return max(value + 1 - step % 7 for step in range(1_000_000))


CASES = [
    ("Trivial, in the kernel", trivial, 1, 1000),
    ("Trivial, in workers of the kernel's environment", trivial, 2, 1000),
    ("Trivial, in an environment of its own", isolated, 1, 1000),
    ("Trivial, in an environment of its own", isolated, 2, 1000),
    ("Pure Python", busy, 1, 60),
    ("Pure Python", busy, 2, 60),
]


def milliseconds_per_row(folder, step, workers, rows):
    settings = {"max_workers": workers, "keep_workers": True, "wetlands_config": {"wetlands_instance_path": folder}}
    with Workflow(tempfile.mkdtemp(dir=folder), **settings) as wf:
        values = Generate()(column_name="value", values=list(range(-20, 0)))
        node = step(value=values)
    wf.compute(node)
    values.update(values=list(range(rows)))
    start = time.perf_counter()
    table = wf.compute(node)
    seconds = time.perf_counter() - start
    wf.close()
    assert table[step.__name__].tolist() == list(range(1, rows + 1))
    return seconds / rows * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        lines = ((name, case[1], f"{milliseconds_per_row(scratch, *case):.2f}") for name, *case in CASES)
        print_table(["Tool", "Workers", "Wall ms per row"], lines)
