"""The identity of a tool: a digest of its code and of everything that the code refers to."""

import contextlib
import functools
import operator
import textwrap
from collections.abc import Iterator

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.definitions import SourceNotFoundError, definition_of
from bioimageflow_nb.toolcode.walk import CHANGED_BY_RUNS, RUNNING, Walk, digest_of, entries_of


class UncapturableValueError(ValueError):
    """A tool's code uses a value whose changes the cache could not notice."""


class ToolIdentity:
    """Its `digest` changes whenever the tool may compute something else."""

    def __init__(self, tool: BaseTool, dev_mode: bool) -> None:
        # The first walk finds which variables the code writes, which decides how the second describes them.
        self._walk = Walk(tool, dev_mode, frozenset())
        if {name.lstrip(".") for name in self._walk.written} & self._walk.read:
            self._walk = Walk(tool, dev_mode, frozenset(self._walk.written))
        for problem in self._walk.problems:
            raise UncapturableValueError(
                f"{type(tool).__name__} uses {problem}. The cache could not notice when that changes. Make it an "
                f"input of the tool (a path, for data), or create it inside the method that uses it."
            )
        self.digest = digest_of([self._walk.description, sorted(self._walk.definitions)])
        self.loose_modules = self._walk.loose_modules

    @property
    def versions(self) -> dict[str, str]:
        """Of the installed packages that the code refers to."""
        return self._walk.versions

    @functools.cached_property
    def source(self) -> dict[str, str]:
        """The text of each function that counts by its code, where it can still be found."""
        texts = {}
        for function in self._walk.functions:
            with contextlib.suppress(SourceNotFoundError, SyntaxError):
                texts[function.__qualname__] = textwrap.dedent(definition_of(function).text.removeprefix("if 1:\n"))
        return texts

    @property
    def changed_by_runs(self) -> set[str]:
        """The names of the variables that the tool itself writes to, such as a log or a memo."""
        return {variable.name for variable, _ in self._walk.changing}

    def is_current(self) -> bool:
        """False once a helper or constant has been redefined, as by a cell that ran beside a background run."""
        return all(variable.read() is value for variable, value in self._walk.fixed) and all(
            len(now := entries_of(value)) == len(before) and all(map(operator.is_, now, before))
            for value, before in self._walk.settings
        )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What the tool itself changes within this block does not count as an edit, meanwhile or afterwards."""
        for variable, before in self._walk.changing:
            CHANGED_BY_RUNS[id(variable.owner), variable.name] = (RUNNING, before)
        try:
            yield
        finally:
            for variable, before in self._walk.changing:
                CHANGED_BY_RUNS[id(variable.owner), variable.name] = (self._walk.state_of(variable), before)


def identify(tool: BaseTool, *, dev_mode: bool = False) -> ToolIdentity:
    """Identify a tool by its package's version if it is installed, and by its code otherwise or under `dev_mode`.

    Raises:
        UncapturableValueError: If the code reads a global that is no constant, function, class or module.
    """
    return ToolIdentity(tool, dev_mode)
