"""Quick tools over text files that hold one number, and which note each call."""

import logging
import os
from pathlib import Path

from bioimageflow_nb import DataFrameTool, IOModel, ProcessingTool, Template, Workflow
from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.tools import Files, Generate

CALLS = []
# A logger is no part of a tool's identity, so what earlier tests have noted changes no key.
_LOGGER = logging.Logger("toys")
_LOGGER.addFilter(lambda record: CALLS.append(record.msg))


def is_set(path):
    """Whether a file is there, asked in a way that the cache does not watch. Tests set their traps with it."""
    with unobserved():
        return os.path.exists(path)


def size_of(path):
    with unobserved():
        return os.path.getsize(path)


def note(call):
    _LOGGER.info(call)


class Read(ProcessingTool):
    class Inputs(IOModel):
        path: Path

    class Outputs(IOModel):
        number: int

    def process_row(self, arguments) -> Outputs:
        note(f"Read {arguments.path.stem}")
        return self.Outputs(number=int(arguments.path.read_text()))


class Unlucky(Read):
    """Somebody copies its input, which holds 12, over itself while it reads."""

    def process_row(self, arguments):
        arguments.path.write_text("1")
        half_read = super().process_row(arguments)
        arguments.path.write_text("12")
        return half_read


class Scale(ProcessingTool):
    class Inputs(IOModel):
        path: Path
        factor: int = 2

    class Outputs(IOModel):
        scaled: Path = Template("{path.name}")

    def process_row(self, arguments) -> Outputs:
        note(f"Scale {arguments.path.stem}")
        arguments.scaled.write_text(str(int(arguments.path.read_text()) * arguments.factor))
        return self.Outputs(scaled=arguments.scaled)


class Split(ProcessingTool):
    class Inputs(IOModel):
        number: int
        extra: int = 0

    class Outputs(IOModel):
        piece: int

    def process_row(self, arguments) -> list[Outputs]:
        note(f"Split {arguments.number}")
        return [self.Outputs(piece=piece) for piece in range(arguments.number + arguments.extra)]


class Pair(ProcessingTool):
    class Inputs(IOModel):
        left: int
        right: int

    class Outputs(IOModel):
        pair: str

    def process_row(self, arguments) -> Outputs:
        note(f"Pair {arguments.left}-{arguments.right}")
        return self.Outputs(pair=f"{arguments.left}-{arguments.right}")


class Share(ProcessingTool):
    class Inputs(IOModel):
        number: int

    class Outputs(IOModel):
        share: float

    def process_batch(self, arguments_list):
        note(f"Share {len(arguments_list)}")
        total = sum(each.number for each in arguments_list) or 1
        return [self.Outputs(share=each.number / total) for each in arguments_list]


def row_tool(function, **outputs):
    """A tool of one input, `value`, whose method returns `function(self, arguments, task)`."""

    class Custom(ProcessingTool):
        class Inputs(IOModel):
            value: object

        Outputs = type("Outputs", (IOModel,), {"__annotations__": outputs or {"result": int}})

        def process_row(self, arguments, *, task):
            return function(self, arguments, task)

    return Custom()


def table_tool(function, **attributes):
    class Reshape(DataFrameTool):
        def transform(self, df, arguments):
            return function(df)

    return type("Reshape", (Reshape,), attributes)()


def write(tmp_path, **numbers):
    (tmp_path / "data").mkdir(exist_ok=True)
    for name, number in numbers.items():
        (tmp_path / "data" / f"{name}.txt").write_text(str(number))


def listed(tmp_path, options=None, **numbers):
    """A workflow, and its node that lists a file for each number."""
    write(tmp_path, **numbers)
    with Workflow(**{"storage_path": tmp_path / "store", **(options or {})}) as wf:
        return wf, Files()(path=tmp_path / "data", name="files")


def generated(tmp_path, values, **options):
    """A workflow, and its column of values."""
    with Workflow(tmp_path / "store", **options) as wf:
        return wf, Generate()(column_name="value", values=list(values), name="values")["value"]


def calls_of(action):
    """The calls that an action makes. A node stands for computing it."""
    CALLS.clear()
    getattr(action, "compute", action)()
    return sorted(CALLS)
