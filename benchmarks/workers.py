"""What a row costs in an isolated environment, with warm workers, beside what it costs in the kernel.

    python benchmarks/workers.py

It builds one small environment, so it needs pixi or the internet.
"""

import tempfile
import time

from bioimageflow_nb import EnvironmentSpec, Workflow, tool
from bioimageflow_nb.tools import Generate

ROWS = 1000


@tool(environment=EnvironmentSpec("benchmark", {"python": "3.12"}))
def increment(value: int) -> int:
    return value + 1


def milliseconds_per_row(folder, engine, workers):
    settings = {"engine": engine, "max_workers": workers, "keep_workers": True}
    with Workflow(f"{folder}/{engine}{workers}", wetlands_config={"wetlands_instance_path": folder}, **settings) as wf:
        values = Generate()(column_name="value", values=list(range(-20, 0)))
        node = increment(value=values)
    wf.compute(node)
    values.update(values=list(range(ROWS)))
    start = time.perf_counter()
    table = wf.compute(node)
    seconds = time.perf_counter() - start
    wf.close()
    assert table["increment"].tolist() == list(range(1, ROWS + 1))
    return seconds / ROWS * 1000


if __name__ == "__main__":
    print("| Where | Workers | Wall ms per row |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        for where, engine, workers in (("kernel", "direct", 1), ("isolated", "auto", 1), ("isolated", "auto", 2)):
            print(f"| {where} | {workers} | {milliseconds_per_row(scratch, engine, workers):.2f} |", flush=True)
