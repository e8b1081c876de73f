"""The identity of a tool: a digest of its code and of everything that the code refers to."""

import contextlib
import functools
import textwrap
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.definitions import SourceNotFoundError, definition_of
from bioimageflow_nb.toolcode.memos import Memo, Tools, kept_fresh
from bioimageflow_nb.toolcode.named_files import data_files
from bioimageflow_nb.toolcode.walk import Walk


class UncapturableValueError(ValueError):
    """A tool's code uses a value whose changes the cache could not notice."""


class ToolIdentity:
    """Its `digest` changes whenever the tool may compute something else."""

    def __init__(self, tool: BaseTool, dev_mode: bool) -> None:
        self._name = type(tool).__name__
        # The first walk finds which variables the code writes, which decides how the second describes them.
        self._walk = Walk(tool, dev_mode, frozenset())
        if {name.lstrip(".") for name in self._walk.written} & self._walk.read:
            self._walk = Walk(tool, dev_mode, frozenset(self._walk.written))
        for problem in self._walk.problems:
            raise UncapturableValueError(
                f"{self._name} uses {problem}. The cache could not notice when that changes. Make it an "
                f"input of the tool (a path, for data), or create it inside the method that uses it."
            )
        if files := data_files(self._walk.texts):
            warnings.warn(
                f"{self._name} names {files[0]} in its code, where the cache does not notice changes to it. "
                f"If the tool reads it, make it an input that is annotated as a Path.",
                stacklevel=1,  # One place, so that `plan` and `compute` do not both show it.
            )
        self.digest = self._walk.digest
        self.loose_modules = self._walk.loose_modules
        # The helpers under `functools.cache`, each with the digest of what it alone leads to.
        self.memos: dict[Any, str] = {
            memo: Walk(SimpleNamespace(memo=memo), False, frozenset(self._walk.written)).digest
            for memo in self._walk.memos
        }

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
        return {variable.name for variable, _ in self._walk.variables.changing}

    def is_current(self) -> bool:
        """False once a helper or constant has been redefined, as by a cell that ran beside a background run."""
        return self._walk.variables.are_as_expected()

    @contextlib.contextmanager
    def running(self, *others: "ToolIdentity") -> Iterator[None]:
        """What the tools of one run change within this block does not count as an edit, meanwhile or afterwards."""
        users: dict[object, tuple[Memo, Tools]] = {}
        with contextlib.ExitStack() as stack:
            for identity in (self, *others):
                stack.enter_context(identity._walk.variables.running(identity._walk.describe))
                for memo in identity._walk.handwritten_memos:
                    users.setdefault(memo.variable.key, (memo, set()))[1].add((identity._name, identity.digest))
            for memo, tools in users.values():
                stack.enter_context(kept_fresh(memo, tools))
            yield


def identify(tool: BaseTool, *, dev_mode: bool = False) -> ToolIdentity:
    """Identify a tool by its package's version if it is installed, and by its code otherwise or under `dev_mode`.

    Raises:
        UncapturableValueError: If the code reads a global that is no constant, function, class or module.
    """
    return ToolIdentity(tool, dev_mode)
