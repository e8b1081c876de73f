"""The workflows that `workflow.py` times. One source serves both libraries, in a process of each one's environment.

python workflow_cases.py LIBRARY CASE SIZE FOLDER
"""

import importlib
import json
import sys
from pathlib import Path

import pandas as pd
from meters import timed

LIBRARY, CASE, SIZE, FOLDER = sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])
flow = importlib.import_module(LIBRARY)
core = importlib.import_module("bioimageflow_core") if LIBRARY == "bioimageflow" else flow


class Numbers(flow.DataFrameTool):
    accepts_upstream = False

    class Inputs(core.IOModel):
        count: int

    class Outputs(core.IOModel):
        value: int

    def transform(self, df, arguments):
        return pd.DataFrame({"value": range(arguments.count)}, index=[str(row) for row in range(arguments.count)])


class Increment(core.ProcessingTool):
    environment = core.GENERAL_ENV
    row_consumption = core.RowConsumption.MAPPED

    class Inputs(core.IOModel):
        value: int

    class Outputs(core.IOModel):
        value: int

    def process_row(self, arguments):
        return self.Outputs(value=arguments.value + 1)


class Listing(flow.DataFrameTool):
    """The peer's own `Files` is in another package. It must be told that the folder has grown."""

    accepts_upstream = False

    class Inputs(core.IOModel):
        folder: str
        count: int

    class Outputs(core.IOModel):
        path: Path

    def transform(self, df, arguments):
        paths = sorted(Path(arguments.folder).iterdir())
        return pd.DataFrame({"path": list(map(str, paths))}, index=[path.name for path in paths])


class Append(core.ProcessingTool):
    environment = core.GENERAL_ENV
    row_consumption = core.RowConsumption.MAPPED

    class Inputs(core.IOModel):
        source: Path

    class Outputs(core.IOModel):
        copy: Path = core.Template("{source.stem}_copy.txt")

    def process_row(self, arguments):
        Path(arguments.copy).write_text(Path(arguments.source).read_text() + "+")
        return self.Outputs(copy=arguments.copy)


def numbers(rows, nodes):
    with flow.Workflow(FOLDER / "store", engine="direct") as workflow:
        node = Numbers()(count=rows)
        for number in range(nodes):
            node = Increment()(value=node["value"], name=f"step_{number}")
    return workflow, node


def files(count):
    folder = FOLDER / "files"
    with flow.Workflow(FOLDER / "store", engine="direct") as workflow:
        if LIBRARY == "bioimageflow":
            column = Listing()(folder=str(folder), count=count)["path"]
        else:
            column = flow.tools.Files()(path=folder)["path"]
        for number in range(3):
            column = Append()(source=column, name=f"step_{number}")["copy"]
    return workflow, column.node


def write_files(count):
    (FOLDER / "files").mkdir(exist_ok=True)
    for number in range(count):
        if not (path := FOLDER / "files" / f"{number:06}.txt").exists():
            path.write_text(str(number))


def plain_loop(folder):
    """What the tools do in a cold run, in a folder as deep as a store's."""
    tool, paths = Append(), sorted((FOLDER / "files").iterdir())[:SIZE]
    for number in range(3):
        copies = [f"{folder}/plain_{number}_{row}.txt" for row in range(SIZE)]
        for source, copy in zip(paths, copies, strict=True):
            tool.process_row(core.Arguments(source=source, copy=copy))
        paths = copies


def counted(work, *arguments):
    before = sum(1 for _ in (FOLDER / "store").rglob("*"))
    answer, figures = timed(lambda: work(*arguments))
    return answer, figures | {"inodes": sum(1 for _ in (FOLDER / "store").rglob("*")) - before}


def stages():
    """Each stage builds its workflow anew, as running a notebook again does. Its answer is checked, untimed."""
    if CASE == "files":
        for stage, count in (("cold", SIZE), ("cached", SIZE), ("one more file", SIZE + 1)):
            write_files(count)
            workflow, last = files(count)
            table, figures = counted(workflow.compute, last)
            assert [Path(path).read_text() for path in table["copy"]] == [f"{row}+++" for row in range(count)]
            yield stage, figures
        if LIBRARY != "bioimageflow":
            yield "tools alone", counted(plain_loop, Path(table["copy"].iloc[0]).parent)[1]
        return
    rows, nodes = (SIZE, 3) if CASE == "rows" else (1, SIZE)
    for stage in ("cold", "cached"):
        workflow, last = numbers(rows, nodes)
        table, figures = counted(workflow.compute, last)
        assert sorted(table["value"]) == list(range(nodes, rows + nodes))
        yield stage, figures
    if CASE == "chain":
        plan, figures = counted(numbers(rows, nodes)[0].plan)
        assert all(entry.cached for entry in plan.values())
        yield "plan()", figures


if __name__ == "__main__":
    # Imports that the first run would trigger are not the engine's work.
    with flow.Workflow(FOLDER / "warm-up", engine="direct") as warm_up:
        warm_up.compute(Increment()(value=Numbers()(count=2)["value"]))
    print(json.dumps(dict(stages())))
