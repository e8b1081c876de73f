"""Have tools forget what they hold in memory, such as a model, once something that it came from has changed."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bioimageflow_nb.core.observing.keeping import begin_generation
from bioimageflow_nb.core.observing.reads import ASSIGNED
from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.store.stamps import last_change
from bioimageflow_nb.toolcode.identity.tools import ToolIdentity


class Memory:
    """A change begins a new generation, which nothing that any tool has kept outlives, here or in a worker."""

    def __init__(self) -> None:
        self._generation = unique_name()
        self._given: dict[str, object] = {}
        self._kept: dict[str, str] = {}
        self._code: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._digests: dict[str, str] = {}
        self._lock = threading.RLock()

    def refresh(
        self, identity: ToolIdentity, given: Mapping[str, str], constants: Iterable[str], state: Callable[[str], str]
    ) -> str:
        """Call this before a tool runs. It returns the generation.

        Args:
            given: The fingerprints of the files that the tool is told of, which it may read where no hook sees it.
            constants: Paths that count by their times too, since a tuner's trial takes no fingerprints.
            state: Gives the present state of a dependency.
        """
        present = {**given, **{f"times {path}": last_change(path) for path in constants}}
        with self._lock:
            has_changed = any(self._given.get(path, now) != now for path, now in present.items())
            # What a tool has put in a variable must not outlive the line that put it there.
            if self._digests.get(name := identity.keeper.tool_name, identity.digest) != identity.digest:
                has_changed |= any(each.startswith(ASSIGNED) for each in self._kept)
            self._digests[name] = identity.digest
            if has_changed or any(state(dependency) != then for dependency, then in self._kept.items()):
                self.distrust()
            self._given.update(present)
            begin_generation(self._generation)
            for loader, code in identity.loaders.items():
                if self._code.get(loader) != code:
                    loader.cache_clear()
                    self._code[loader] = code
            return self._generation

    def note(self, kept: Mapping[str, str]) -> None:
        """The states of the dependencies of something that a tool has kept."""
        with self._lock:
            self._kept = {**kept, **self._kept} if kept.keys() - self._kept.keys() else self._kept

    def distrust(self) -> None:
        with self._lock:
            self._generation, self._kept, self._given = unique_name(), {}, {}


MEMORY = Memory()
