"""The identity of a tool: a digest of its code and of everything that the code refers to."""

import contextlib
import functools
import textwrap
from types import SimpleNamespace
from typing import Any

from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.core.observing.keeping import MemoError
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.code import POOLS, CodeDescriber
from bioimageflow_nb.toolcode.transport.definitions import SourceNotFoundError, definition_of


class UncapturableValueError(ValueError):
    """A tool's code uses a value whose changes the cache could not notice."""


class ToolIdentity:
    """Its `digest` changes whenever the tool may compute something else.

    Attributes:
        versions: Of the installed packages that the code refers to.
        changed_by_runs: The names of the variables that the tool only writes to, such as a log.
    """

    def __init__(self, tool: BaseTool, dev_mode: bool) -> None:
        name, first = type(tool).__name__, CodeDescriber(tool, dev_mode)
        has_changes = first.changes.written or first.changes.assigned
        self._code = code = CodeDescriber(tool, dev_mode, first) if has_changes else first
        for variable in code.memos:
            raise MemoError.about(name, variable)
        for variable, full_name in code.unheard.items():
            raise UncapturableValueError(
                f"{name} calls {full_name} under the name '{variable}', so the cache could not see what it asks about. "
                f"Write `import os`, and call {full_name}(...)."
            )
        for problem in code.problems:
            raise UncapturableValueError(
                f"{name} uses {problem}. The cache could not notice when that changes. Make it an input of the tool "
                "(a path, for data), or create it in a function that the tool calls (under functools.cache, if slow)."
            )
        self.digest, self.versions, self.keeper, self.texts = code.digest, code.versions, code.keeper, code.texts
        self.loose_modules, self.imported, self.changed_by_runs = code.loose_modules, code.imported, code.logs
        self.starts_processes = not POOLS.isdisjoint(code.attributes)
        # The helpers under `functools.cache`, each with the digest of what it alone leads to.
        self.loaders: dict[Any, str] = {
            loader: CodeDescriber(SimpleNamespace(loader=loader), False, first).digest for loader in code.loaders
        }

    @functools.cached_property
    def source(self) -> dict[str, str]:
        """The text of each function that counts by its code, where it can still be found."""
        texts = {}
        for function in self._code.functions:
            with contextlib.suppress(SourceNotFoundError, SyntaxError):
                texts[function.__qualname__] = textwrap.dedent(definition_of(function).text.removeprefix("if 1:\n"))
        return texts

    def is_current(self) -> bool:
        """False once a helper or constant has been redefined, as by a cell that ran beside a background run."""
        return self._code.variables.are_as_expected()


def identify(tool: BaseTool, *, dev_mode: bool = False) -> ToolIdentity:
    """Identify a tool by its package's build if it is installed, and by its code otherwise or under `dev_mode`.

    Raises:
        UncapturableValueError: If the code reads a global that is no constant, function, class or module.
        MemoError: If it keeps values in a global.
    """
    with unobserved():
        return ToolIdentity(tool, dev_mode)
