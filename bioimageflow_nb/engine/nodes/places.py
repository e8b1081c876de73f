"""Keep where a project lies out of the row cache, except for the rows whose results may depend on it.

A row's key knows a file by its name and content. A row that has seen an input's folder holds only for that folder.
What it read from the working folder, or beside an input, is noted from there, and so is looked for in the new place.
"""

import functools
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.columns import values_in
from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.observing.reads import FOLDER, MENTION, ON_DISK, WORKING_FOLDER
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store import ReadSet, RowResult, digest_of

if TYPE_CHECKING:
    from bioimageflow_nb.engine.nodes.row_inputs import RowInputs
    from bioimageflow_nb.engine.nodes.row_job import RowJob

_FOLDERS, _CWD = f"{FOLDER} ", f"{WORKING_FOLDER} "
# "from <anchor> <kind> <relative path>", where the anchor is the working folder or the number of a file of the row.
_FROM = "from "
_DESCRIPTIONS = ("zarr.json", ".zarray", ".zgroup", ".zattrs", "attributes.json")


class Places:
    def __init__(self, job: "RowJob") -> None:
        self._job, self._dependencies = job, job.dependencies
        self._alike_for_all: dict[str, ReadSet] = {}

    def portable(self, rows: "RowInputs", row: int, result: RowResult, reads: Reads) -> RowResult:
        """The result, with what it depends on as the row cache keeps that."""
        files, sets = self._files(rows, row), result.reads
        seen = (path for kind, path in reads.stamps if kind == FOLDER)
        has_seen = bool(files) and (any(map(self._is_outside, seen)) or _names_a_folder(result, files))
        # A file that the row has left outside the store, such as "out/a.tif", is not the copy's.
        left = [each.path for each in result.assets if not each.digest and each.path not in files]
        if any(_is_under(path, os.getcwd()) for path in left):
            sets = (ReadSet.of({_CWD: os.getcwd()}), *sets)
        if sets and not has_seen:
            relative = set() if reads.knows_cwd else reads.relative | self._dependencies.relative_mentions
            moved = [self._anchored(each, files, relative) for each in sets]
            if not (has_seen := None in moved):
                return result._replace(reads=tuple(filter(None, moved)))
        return result._replace(reads=(ReadSet.of({_FOLDERS: _folders_of(files)}), *sets) if has_seen else sets)

    def holds(self, rows: "RowInputs", row: int) -> Callable[[ReadSet], bool]:
        return functools.partial(self._holds, rows, row)

    def absolute(self, rows: "RowInputs", row: int, reads: ReadSet) -> ReadSet:
        """The same dependencies, where they are now."""
        if reads.key in self._alike_for_all:
            return self._alike_for_all[reads.key]
        if not any(each.startswith(_FROM) for each in reads.states):
            return self._alike_for_all.setdefault(reads.key, reads)
        files, states = self._files(rows, row), dict[str, str]()
        for dependency, state in reads.states.items():
            if dependency.startswith(_FROM):
                _, anchor, kind, name = dependency.split(" ", 3)
                start = states.setdefault(_CWD, os.getcwd()) if anchor == WORKING_FOLDER else files[int(anchor)]
                dependency = f"{kind} {os.path.normpath(os.path.join(start, name))}"
            states[dependency] = state
        found = ReadSet.of(states)
        return self._alike_for_all.setdefault(reads.key, found) if _CWD in states else found

    def _holds(self, rows: "RowInputs", row: int, reads: ReadSet) -> bool:
        if _FOLDERS not in reads.states:
            return self._dependencies.holds(self.absolute(rows, row, reads))
        if not (holds := reads.states[_FOLDERS] == _folders_of(self._files(rows, row))):
            self._dependencies.outdated[_FOLDERS] = None
        return holds

    def _anchored(self, reads: ReadSet, files: list[str], relative: set[str]) -> ReadSet | None:
        """None if a path among them may have been made from that of an input, in a way that we cannot follow."""
        on_disk = {each: each.split(" ", 1) for each in reads.states if each.partition(" ")[0] in ON_DISK}
        names: dict[str, str] = {}
        is_here = reads.states.get(_CWD) == os.getcwd()
        if is_relative := is_here and on_disk and all(path in relative for _, path in on_disk.values()):
            names = {each: _from(WORKING_FOLDER, reads.states[_CWD], *parts) for each, parts in on_disk.items()}
        for dependency, (kind, path) in on_disk.items() if files and not is_relative else ():
            is_named = path in relative or f"{MENTION} {path}" in self._dependencies.mentions
            if is_named or self._is_elsewhere(path, files):
                continue
            number = next((number for number, file in enumerate(files) if _belongs_with(path, file)), None)
            if number is None or _CWD in reads.states:
                return None
            names[dependency] = _from(number, files[number], kind, path)
        if not names:
            return reads
        others = {each: state for each, state in reads.states.items() if each not in names and each != _CWD}
        return ReadSet.of({name: reads.states[each] for each, name in names.items()} | others)

    def _is_elsewhere(self, path: str, files: list[str]) -> bool:
        """Whether it lies in a place that the tool knows by itself, such as ~/.cellpose, and no input does."""
        starts = (start for start in self._known_starts if path.startswith(start))
        return any(not any(file.startswith(start) for file in files) for start in starts)

    @cached_property
    def _known_starts(self) -> list[str]:
        texts = (*self._job.recipe.identity.texts, *texts_in(self._job.recipe.values))
        return [os.path.expanduser(os.path.join("~", ".")), *filter(os.path.isabs, map(str, texts))]

    def _files(self, rows: "RowInputs", row: int) -> list[str]:
        """The row's inputs from outside the store, in the order of its fields and lists."""
        return list(filter(self._is_outside, (*self._job.constant_paths, *rows.paths(row))))

    def _is_outside(self, path: str) -> bool:
        return path not in self._job.scope.assets and os.path.isabs(path)


def _from(anchor: object, start: str, kind: str, path: str) -> str:
    return f"{_FROM}{anchor} {kind} {os.path.relpath(path, start)}"


def _folders_of(files: list[str]) -> str:
    return digest_of(list(map(os.path.dirname, files)))


def _is_under(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _belongs_with(path: str, file: str) -> bool:
    """Whether a reader looks there by itself: at the rest of a set, or at the zarr or the file around an image."""
    folder, name = os.path.split(path)
    if name in _DESCRIPTIONS:
        return _is_under(file, folder)
    return _is_under(file, path) or folder in (os.path.dirname(file), _folder_of_container(file))


def _folder_of_container(file: str) -> str | None:
    return os.path.dirname(around) if os.path.isfile(around := os.path.dirname(file)) else None


def _names_a_folder(result: RowResult, files: list[str]) -> bool:
    """A path may be handed on without a look at it, or come back from a reader, as in an error's message.

    An open file tells its path unnoticed too, so the name of a folder counts, unless the file's own name holds it.
    """
    folders = set(map(os.path.dirname, files))
    names = {name for file in files if (name := os.path.basename(os.path.dirname(file))) not in os.path.basename(file)}
    texts = set(_texts(values_in(result.outputs)))
    own = {each.path for each in result.assets if each.digest}  # The store may lie in that folder too.
    return any(
        any(folder in text for folder in folders) or any(name in text and _has_word(text, name) for name in names)
        for text in texts - own
    )


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text) is not None


def _texts(value: Any) -> Iterator[str]:
    for item in value.items() if type(value) is dict else value:
        if isinstance(item, str | PurePath):
            yield str(item)
        elif isinstance(item, list | tuple | set | frozenset | dict):
            yield from _texts(item)
