"""An IPython shell in this process, driven as a front end drives a kernel."""

import contextlib
import itertools
import re
import sys

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from bioimageflow_nb import IOModel, OutdatedCellError, ProcessingTool


class Add(ProcessingTool):
    class Inputs(IOModel):
        value: int
        by: int = 1

    class Outputs(IOModel):
        value: int

    def process_row(self, arguments):
        return self.Outputs(value=arguments.value + arguments.by)


class Times(Add):
    def process_row(self, arguments):
        return self.Outputs(value=arguments.value * arguments.by)


class Notebook:
    """`front_end` is "lab", "terminal", which sends no ids, or "nbconvert", which takes no input either."""

    def __init__(self, shell, front_end):
        self.shell, self.names, self.sources = shell, shell.user_ns, {}
        self._front_end, self._deleted, self._ids, self._probes = front_end, [], {}, itertools.count()

    def run(self, id, code=None):
        code = self.sources[id] = self.sources[id] if code is None else code
        cell_id = id if self._front_end == "lab" else None
        metadata = {"cellId": id, "deletedCells": self._deleted} if cell_id else {}
        self.shell.parent_header = {"metadata": metadata, "content": {"allow_stdin": self._front_end != "nbconvert"}}
        self._deleted = []
        result = self.shell.run_cell(code, store_history=True, cell_id=cell_id)
        self._ids[result.execution_count] = id
        result.raise_error()

    def run_all(self, **cells):
        for id, code in cells.items():
            self.run(id, code)

    def delete(self, id):
        del self.sources[id]
        self._deleted.append(id)

    def value(self, expression):
        """From a new cell at the end."""
        id = f"probe {next(self._probes)}"
        try:
            self.run(id, f"answer = {expression}")
            return self.names["answer"]
        finally:
            self.delete(id)

    def number(self, node):
        return self.value(f"{node}.compute()['value'].item()")

    def cells_named_by(self, error):
        """Those that the error says to run, in its order."""
        advice = re.search(r"Run cell \[\d+\] \(`.*?`\)(, and then cell \[\d+\])?", str(error))
        return [self._ids[int(count)] for count in re.findall(r"cell \[(\d+)\]", advice[0])] if advice else []

    def asks_for(self, expression):
        """The cells that the expression's error says to run."""
        try:
            value = self.value(expression)
        except OutdatedCellError as error:
            return self.cells_named_by(error)
        raise AssertionError(f"{expression} gave {value!r}")


@contextlib.contextmanager
def opened(front_end, folder):
    main = sys.modules["__main__"]  # A shell puts its own in that place.
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(folder))
    troubles = []
    # Drawing a traceback takes longer than all else. The shell draws one for a faulty hook too, and carries on.
    shell.InteractiveTB.set_mode("Minimal")
    shell.showtraceback = lambda *_, **options: options or troubles.append(sys.exception())
    try:
        with contextlib.chdir(folder):
            yield Notebook(shell, front_end)
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main
    if troubles:
        raise troubles[0]
