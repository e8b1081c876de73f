"""What a node's tool was seen to read, as states that a later lookup can check."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.observing.reads import (
    ABSENT,
    FILE,
    FOLDER,
    LISTING,
    MENTION,
    MODULE,
    NOTICE,
    ON_DISK,
    ORIGIN,
    PRESENCE,
    PROGRAM,
    SOURCE,
    STATUS,
    VARIABLE,
    WORKING_FOLDER,
    Dependency,
    digest_of_text,
    stamp_of,
)
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.run_state import RunState
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store import ReadSet
from bioimageflow_nb.toolcode.identity.installed import location_of, version_of
from bioimageflow_nb.toolcode.identity.loaded import RestartRequiredError, is_outdated
from bioimageflow_nb.toolcode.transport.definitions import meaning_of_file

UNSTABLE = "changed while it was read"
_NOUNS = {
    ORIGIN: "the place of ",
    LISTING: "the folder ",
    MODULE: "the package ",
    PROGRAM: "the program ",
    VARIABLE: "the variable ",
}


class Dependencies:
    """One node's view of the world. A dependency is named by its kind, a space and its name.

    Attributes:
        outdated: Those that a lookup has found changed.
    """

    def __init__(self, recipe: Recipe, scope: RunState) -> None:
        self._recipe, self._scope = recipe, scope
        self.outdated: dict[str, None] = {}
        self.relative_mentions: set[str] = set()
        self._states: dict[str, str] = {}
        self._stamps: dict[Dependency, str] = {}
        self._holds: dict[str, bool] = {}
        self._written: set[str] = set()
        self._sets: dict[object, ReadSet] = {}

    def state(self, dependency: str) -> str:
        if dependency not in self._states:
            self._states[dependency] = self._take(*dependency.split(" ", 1))
        return self._states[dependency]

    def hold(self, states: Mapping[str, str]) -> bool:
        """Places come first, so that a project's copy does not look at the files of the original."""
        for some in ([each for each in states if each.startswith((WORKING_FOLDER, ORIGIN))], states):
            if changed := [each for each in some if self._counts(each) and self.state(each) != states[each]]:
                self.outdated.update(dict.fromkeys(changed))
                return False
        return True

    def holds(self, reads: ReadSet) -> bool:
        if reads.key not in self._holds:
            self._holds[reads.key] = self.hold(reads.states)
        return self._holds[reads.key]

    @cached_property
    def mentions(self) -> dict[str, str]:
        """The files that the tool's code or a constant names, and that a library may therefore open from C."""
        reads = Reads([self._scope.storage.cache])
        reads.note_mentions({*self._recipe.identity.texts, *texts_in(self._recipe.values)})
        reads.settle()
        self.relative_mentions = reads.relative
        return self._resolved(reads)

    def of_call(self, reads: Reads) -> tuple[ReadSet, ...]:
        """The state of one that changed under the call is `UNSTABLE`, which never holds."""
        if not self._written.issuperset(reads.written):
            self._written |= reads.written
            self._sets.pop("mentions", None)
        if not reads.stamps and not self.mentions:
            return ()
        if (shared := self._sets.get("mentions")) is None:
            shared = self._sets["mentions"] = ReadSet.of(self._without_outputs(self.mentions))
        own = self._without_outputs(self._resolved(reads))
        alike = self._sets.get(items := frozenset(own.items())) or self._sets.setdefault(items, ReadSet.of(own))
        return tuple(each for each in (shared, alike) if each.states)

    def of_result(self, sets: Iterable[ReadSet]) -> tuple[dict[str, str], str | None]:
        """Those of all the rows, and one that is no longer as each of them saw it."""
        states: dict[str, str] = {}
        for reads in {each.key: each for each in sets}.values():
            for dependency, state in reads.states.items():
                if self._counts(dependency) and self.state(dependency) != state:
                    if dependency.partition(" ")[2] not in self._written:
                        return states, dependency
                elif not dependency.startswith(NOTICE):
                    states[dependency] = state
        return states, None

    def changed_unseen(self) -> str | None:
        """One that is too costly to check after each row, and that has changed since the first."""
        folders = (
            f"{kind} {name}" for (kind, name), stamp in self._stamps.items() if (kind, stamp) == (FILE, "folder")
        )
        for dependency in (*self._without_outputs(self.mentions), *folders):
            if self._take(*dependency.split(" ", 1)) != self.state(dependency):
                return dependency
        return None

    def _resolved(self, reads: Reads) -> dict[str, str]:
        states = {}
        for (kind, name), stamp in reads.stamps.items():
            if not self._counts(dependency := f"{kind} {name}") or self._is_in_key(kind, name):
                continue
            if kind == VARIABLE and stamp_of(kind, name) == ABSENT:
                stamp = ABSENT  # A cluster's job has variables of its own.
            if self._stamps.get((kind, name)) != stamp:
                self._states.pop(dependency, None)
                if kind == SOURCE and not self._recipe.shipment:
                    _refuse_if_edited(name)
            self._stamps[kind, name], state = stamp, self.state(dependency)
            now = state if kind in (LISTING, PRESENCE, STATUS, VARIABLE) else stamp_of(kind, name)
            states[dependency] = state if now == stamp else UNSTABLE
        return states

    def _without_outputs(self, states: dict[str, str]) -> dict[str, str]:
        """A text may as well name a file that the tool writes, such as a log."""
        return {each: state for each, state in states.items() if each.removeprefix(f"{MENTION} ") not in self._written}

    def _counts(self, dependency: str) -> bool:
        if dependency.startswith(FOLDER):  # It differs from row to row, and is left to `Places`.
            return False
        return self._scope.by_content or not dependency.startswith((*ON_DISK, WORKING_FOLDER))

    def _is_in_key(self, kind: str, name: str) -> bool:
        if kind == ORIGIN:
            return any(each.partition(".")[0] == name for each in self._recipe.identity.loose_modules)
        return (kind == MODULE and self._recipe.shipment is not None) or (kind == SOURCE and name in self._own_files)

    @cached_property
    def _own_files(self) -> set[str]:
        modules = map(sys.modules.get, self._recipe.identity.loose_modules)
        return {os.path.abspath(file) for module in modules if (file := getattr(module, "__file__", None))}

    def _take(self, kind: str, name: str) -> str:
        if kind in (FILE, MENTION):
            return self._scope.fingerprints.afresh(name)
        if kind == PROGRAM:
            return self._scope.fingerprints.afresh(path) if (path := shutil.which(name)) else ABSENT
        if kind == MODULE:
            return " ".join(version_of(name) or [ABSENT])
        if kind == ORIGIN:
            return str(location_of(name))
        if kind == SOURCE:
            with contextlib.suppress(OSError, SyntaxError):
                return digest_of_text(meaning_of_file(Path(name)))
        return stamp_of(kind, name)


def notices_in(reads: ReadSet) -> list[str]:
    return [each.partition(" ")[2] for each in reads.states if each.startswith(NOTICE)]


def is_stable(sets: tuple[ReadSet, ...]) -> bool:
    """Whether nothing changed under a call. The set of what it alone has read comes last."""
    return not (sets and UNSTABLE in sets[-1].states.values())


def shown(dependency: str, *, in_full: bool = False) -> str:
    """
    >>> shown("file /plate/flat.tif"), shown("variable SCALE")
    ('flat.tif', 'the variable SCALE')
    """
    kind, _, name = dependency.partition(" ")
    if kind == WORKING_FOLDER:
        return "the working folder"
    if kind == FOLDER:
        return "the folder of its input"
    return _NOUNS.get(kind, "") + (name if in_full else os.path.basename(name))


def _refuse_if_edited(file: str) -> None:
    names = (name for name, module in list(sys.modules.items()) if vars(module or sys).get("__file__") == file)
    if os.path.exists(file) and any(is_outdated(name, os.stat(file).st_mtime_ns) for name in names):
        raise RestartRequiredError(f"{file} has been edited since it was imported. Reload it, or restart the kernel.")
