"""What one call has read, each with a stamp of how it was then."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.core.observing.machine import is_machine_file
from bioimageflow_nb.core.observing.settings import given_variable
from bioimageflow_nb.core.text.names import is_clutter

# The kinds of dependency. A mention is a file that a text names, which a library may have opened from C.
FILE, MENTION, LISTING, PRESENCE, STATUS = "file", "mention", "listing", "presence", "status"
MODULE, SOURCE, PROGRAM, VARIABLE, WORKING_FOLDER = "module", "source", "program", "variable", "cwd"
ASSIGNED = "assigned"  # A variable that the call has set. It is only ever among those that are kept.
# A call has seen which folder an input lies in; it has imported code that lies somewhere of the user's.
FOLDER, ORIGIN = "folder", "origin"
NOTICE = "notice"  # A warning that the call gave.
ON_DISK = (FILE, MENTION, LISTING, PRESENCE, STATUS)
ABSENT = "absent"
_CHUNK = re.compile(r"c|(c\.)?\d[\d.]*")
_ARRAY_DESCRIPTIONS = ("zarr.json", ".zarray", ".zgroup", "attributes.json")
_LONGEST_PATH = 4096
_LARGEST_FOLDER = 10_000

Dependency = tuple[str, str]  # Its kind and its name.


class Reads:
    """
    Attributes:
        known: The files and folders that count in another way, as the row's inputs do, and so are left out.
        stamps: Of each dependency, from when the call first met it.
        written: The files that the call wrote to, and the folders that it made.
        kept: The dependencies of something that stays in memory, such as a model.
        is_relative: Whether the call asked where the working folder is, or gave a path from there.
        relative: The paths that it gave from there.
        knows_cwd: Whether it has seen that folder's own path.
        on_news: Called when more may have been read or written.
    """

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.known = frozenset(known)
        self.stamps: dict[Dependency, str] = {}
        self.written: set[str] = set()
        self.kept: set[Dependency] = set()
        self.is_relative = False
        self.relative: set[str] = set()
        self.knows_cwd = False
        self._first_looks: dict[str, str] = {}
        self.has_started_a_program = False
        self._folders: dict[str, object] = {}
        self.on_news: Callable[[], object] = bool

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "on_news": bool}

    def note(self, kind: str, name: str) -> None:
        if (kind, name) not in self.stamps:
            self.stamps[kind, name] = stamp_of(kind, name)
            self.on_news()

    def note_path(self, kind: str, given: Any) -> None:
        """What the call has made itself is no dependency, unless it first looked whether that was there."""
        path = self.own_path(given)
        if path is None or (path in self.written and (PRESENCE, path) not in self.stamps):
            return
        if kind == FILE and (array := _array_around(path)):
            path = array
        if kind == PRESENCE:  # Of a file that was waited for, the last look counts.
            self.stamps.pop((kind, path), None)
        self.note(kind, path)

    def note_folder(self, path: str, site: str = "") -> None:
        """`site` is the call in the code through which it was seen."""
        if (FOLDER, path) not in self.stamps:
            self.stamps[FOLDER, path], self._first_looks[path] = "", site
        elif self._first_looks.get(path) != site:
            self._first_looks.pop(path, None)

    def note_opening(self, path: Any, site: str) -> None:
        """The built-in `open` asks for the whole path from C, as if its caller did."""
        if self._first_looks.get(path) == site:
            del self._first_looks[path], self.stamps[FOLDER, path]

    def has_had_a_look(self) -> bool:
        return bool(self._first_looks)

    def note_mention(self, text: Any) -> None:
        if names_a_file(text):
            self.note_path(MENTION, text)

    def note_mentions(self, texts: Iterable[Any]) -> None:
        for text in texts:
            with unobserved():
                self.note_mention(text)

    def note_word(self, path: str) -> None:
        """A word of a command line. A folder counts with all that is in it, unless the program writes there."""
        self.note_mention(path)
        is_folder = os.path.isdir(path) and not names_a_file(path)
        if is_folder and (folder := self.own_path(path)) and folder not in self._folders:
            holds_the_study = any(each.startswith(os.path.join(folder, "")) for each in self.known)
            self._folders[folder] = None if holds_the_study else _contents(folder)

    def note_write(self, given: Any) -> None:
        if (path := self.own_path(given)) is not None and path not in self.written:
            self.written.add(path)
            self.on_news()

    def note_scratch(self, given: Any) -> None:
        """A temporary file or folder. On a Mac it lies behind a link, and on Windows often under a shortened name."""
        self.known |= {os.path.abspath(path := os.fsdecode(given)), os.path.realpath(path)}

    def add(self, other: Reads) -> None:
        for (kind, name), stamp in list(other.stamps.items()):
            if not (kind in ON_DISK and _is_within(name, self.known)):
                self.stamps.setdefault((kind, name), stamp)
            if kind == FOLDER:
                self._first_looks.pop(name, None)
        self.written |= other.written
        self.kept |= other.kept
        self.is_relative |= other.is_relative
        self.relative |= other.relative
        self.knows_cwd |= other.knows_cwd
        self.on_news()

    def settle(self) -> None:
        """What the call has read and then written, such as a download, counts as the call left it."""
        if self.stamps or self._folders:
            with unobserved():
                self._settle()

    def _settle(self) -> None:
        while self._folders:
            folder, before = self._folders.popitem()
            if before is not None and folder not in self.written and _contents(folder) == before:
                self.note(FILE, folder)
        for (kind, name), stamp in list(self.stamps.items()) if self.has_started_a_program else ():
            if kind == MENTION and stamp != stamp_of(kind, name):  # The program's output.
                self.written.add(name)
                self.stamps.pop((FILE, name), None)
        for kind, name in list(self.stamps) if self.written else ():
            if kind in ON_DISK and name in self.written:
                self.stamps[kind, name] = stamp_of(kind, name)
        if self.is_relative and any(kind in ON_DISK for kind, _ in self.stamps):
            self.note(WORKING_FOLDER, "")

    def for_keeping(self, earlier: Reads | None = None) -> Reads:
        """These reads, for each later call that uses what this one has left in memory."""
        kept = Reads()
        kept.stamps = {**(earlier.stamps if earlier else {}), **self.stamps}
        kept.kept = set(kept.stamps)
        for each in (self, earlier or self):
            kept.relative, kept.knows_cwd = kept.relative | each.relative, kept.knows_cwd or each.knows_cwd
        return kept

    def own_path(self, given: Any) -> str | None:
        """The absolute path, unless it is known or the machine's."""
        if not isinstance(given, (str, bytes, os.PathLike)):
            return None  # An open file.
        text = os.fsdecode(given)
        path = os.path.abspath(text)
        if _is_within(path, self.known) or "\0" in path or is_machine_file(path):
            return None
        if not os.path.isabs(text):
            self.is_relative = True
            self.relative.add(path)
        return path


UNOBSERVED = Reads()  # Stands for the library's own work, such as that of noting a read.
current: ContextVar[Reads | None] = ContextVar("reads", default=None)


def current_reads() -> Reads | None:
    reads = current.get()
    return None if reads is UNOBSERVED else reads


@contextmanager
def unobserved() -> Iterator[None]:
    token = current.set(UNOBSERVED)
    try:
        yield
    finally:
        current.reset(token)


def names_a_file(text: Any) -> bool:
    """A folder counts only if it is an array, since a tool may as well write to the folder that it names."""
    if not isinstance(text, (str, os.PathLike)) or len(name := os.fsdecode(text)) > _LONGEST_PATH:
        return False
    return os.path.isfile(name) or (any(mark in name for mark in (".zarr", ".n5")) and _is_array(name))


def _is_within(path: str, places: frozenset[str]) -> bool:
    while path and path not in places:
        path = path.rpartition(os.sep)[0]
    return bool(path)


def _contents(folder: str) -> object:
    """None for one that is too large to look through for every row."""
    paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    found = list(itertools.islice(paths, _LARGEST_FOLDER))
    return {path: stamp_of(FILE, path) for path in found} if len(found) < _LARGEST_FOLDER else None


def _array_around(path: str) -> str | None:
    """An array stands for its chunks, which may be millions."""
    if not _CHUNK.fullmatch(os.path.basename(path)) or os.path.isdir(path):
        return None
    while _CHUNK.fullmatch(os.path.basename(path)):
        path = os.path.dirname(path)
        if _is_array(path):
            return path
    return None


def _is_array(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in _ARRAY_DESCRIPTIONS)


def stamp_of(kind: str, name: str) -> str:
    """How a dependency is now. That of a file is its size and times, which are the same on every machine."""
    try:
        if kind == VARIABLE:
            value = given_variable(name)
            return ABSENT if value is None else digest_of_text(f"{name}={value}")  # The value may be a secret.
        if kind == WORKING_FOLDER:
            return os.getcwd()
        if kind == LISTING:
            return digest_of_text("/".join(sorted(each for each in os.listdir(name) if not is_clutter(each))))
        if kind in (MODULE, PROGRAM, NOTICE, ASSIGNED, FOLDER, ORIGIN):
            return ""
        status = status_of(name)
    except OSError:
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    if kind == STATUS:
        return f"{status.st_size} {status.st_mtime_ns}"
    return "file" if kind == PRESENCE else f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest_of_text(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
