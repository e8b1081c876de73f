"""Hear what Python reads: through its audit events, and through wrappers around the few calls that raise none."""

from __future__ import annotations

import builtins
import contextlib
import functools
import genericpath
import importlib
import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bioimageflow_nb.core.observing.askers import curious_caller, site_of
from bioimageflow_nb.core.observing.machine import is_machine_file, is_machine_variable
from bioimageflow_nb.core.observing.reads import (
    ASSIGNED,
    FILE,
    LISTING,
    MODULE,
    ORIGIN,
    PRESENCE,
    PROGRAM,
    SOURCE,
    STATUS,
    UNOBSERVED,
    VARIABLE,
    WORKING_FOLDER,
    Reads,
    current,
    unobserved,
)
from bioimageflow_nb.core.observing.settings import before_assignment

_LIBRARY = __name__.partition(".")[0]
# Classes whose constructor opens its first argument from C.
_COMPILED_READERS = {"h5py": ("File",), "pyarrow.parquet": ("ParquetFile", "ParquetDataset")}

_LOOKING_FOR_CODE = {"importlib._bootstrap", "importlib.metadata", "importlib_metadata", "pkgutil", "linecache"}
# The functions through which `os.stat` gives a size or a time. Others ask only whether a file is there.
_ASKING_FOR_STATUS = {"stat", "lstat", "getsize", "getmtime", "getctime"}

# On Windows these do not call `os.stat`, as their portable twins do.
_WITH_PORTABLE_TWINS = ("exists", "isfile", "isdir") if os.name == "nt" else ()

_VARIABLE = re.compile(r"%([^\W\d]\w*)%" if os.name == "nt" else r"\$\{?([^\W\d]\w*)")

_active: list[Reads] = []
_wrapped: list[tuple[Any, str, Any, Any]] = []
_wrapped_readers: set[str] = set()
_users = 0
_lock = threading.RLock()


class observing:
    """A `with` block that gives what was read within it. An enclosing block gets those reads too."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._reads = Reads(known)

    def __enter__(self) -> Reads:
        _listen()
        _active.append(self._reads)
        self._token = current.set(self._reads)
        return self._reads

    def __exit__(self, *_: object) -> None:
        _active.remove(self._reads)
        current.reset(self._token)
        _stop_listening()
        self._reads.settle()
        note_reads(self._reads)


def note_reads(reads: Reads) -> None:
    """Have what was read earlier, or in another process, count for the call that is being observed."""
    for observer in observers():
        observer.add(reads)


@contextlib.contextmanager
def listening() -> Iterator[None]:
    """Keep the wrappers in place from one observed call to the next. Outside such a block, Python is left as it was."""
    _listen()
    try:
        yield
    finally:
        _stop_listening()


def _listen() -> None:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _add_audit_hook()
            for (owner, name), handle in _SILENT_CALLS.items():
                _wrap(owner, name, handle)
            for name in ("abspath", "realpath"):
                _wrap(os.path, name, _on_resolving)
            _wrap(type(os.environ), "__getitem__", _on_variable)
            for name in _WITH_PORTABLE_TWINS:
                _replace(os.path, name, functools.partial(getattr(genericpath, name)))
            _wrap_import(builtins, "__import__")
            _wrap_import(importlib._bootstrap, "_gcd_import")
        _wrap_compiled_readers()


def unheard_as(function: Any) -> str | None:
    """The full name of a function that `_listen` wraps in its module, and that is not heard through any other name."""
    for owner, name in (*_SILENT_CALLS, *((os.path, each) for each in _WITH_PORTABLE_TWINS)):
        if function is getattr(in_place := getattr(owner, name), "__wrapped__", in_place):
            return f"os.{name}" if owner is os else f"os.path.{name}"
    return None


def _stop_listening() -> None:
    global _users
    with _lock:
        _users -= 1
        while _wrapped and not _users:
            owner, name, original, wrapper = _wrapped.pop()
            if getattr(owner, name) is wrapper:
                setattr(owner, name, original)
            _wrapped_readers.clear()


def observers() -> list[Reads]:
    """A thread has no context of its own, so one that a tool has started stands for that call, or for a later one."""
    reads = current.get()
    if reads is None:
        reads = getattr(threading.current_thread(), "_started_under", None)
    if reads is None or reads is UNOBSERVED:
        return []
    return [reads] if reads in _active else list(_active)


def _tell(handle: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    if (listeners := observers()) and not _is_importing():
        token = current.set(UNOBSERVED)
        try:
            for reads in listeners:
                handle(reads, *arguments, **keywords)
        finally:
            current.reset(token)


def _is_importing() -> bool:
    """What a module reads as it is imported belongs to that module, and is read for one row only."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        if frame.f_globals.get("__name__") in _LOOKING_FOR_CODE:
            return True
        frame = frame.f_back
    return False


@functools.cache
def _add_audit_hook() -> None:
    """It cannot be removed, and does nothing while no call is observed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            name, by_a_tool = os.fsdecode(arguments[0]), bool(observers()) and not _is_importing()
            with unobserved():
                before_assignment(name, by_a_tool=by_a_tool)
            for reads in observers() if by_a_tool and not is_machine_variable(name) else ():
                reads.kept.add((ASSIGNED, name))
        elif _active and event in _EVENTS:
            _tell(_EVENTS[event], *arguments)

    sys.addaudithook(hook)


def _replace(owner: Any, name: str, wrapper: Any) -> None:
    original = getattr(owner, name)
    _wrapped.append((owner, name, original, functools.update_wrapper(wrapper, original)))
    setattr(owner, name, wrapper)


def _wrap(owner: Any, name: str, handle: Callable[..., None]) -> None:
    wrapper = _wrapper(getattr(owner, name), handle)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if getattr(owner, name) in abilities:
            abilities.add(wrapper)
    _replace(owner, name, wrapper)


@functools.cache
def _wrapper(original: Callable[..., Any], handle: Callable[..., None]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _active and current.get() is not UNOBSERVED:
            _tell(handle, *arguments, **keywords)
        return original(*arguments, **keywords)

    return wrapper


def _wrap_import(owner: Any, name: str) -> None:
    """The audit event comes only for a module's first import."""
    original = getattr(owner, name)

    def wrapper(name: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return original(name, *arguments, **keywords)
        finally:
            is_relative = keywords.get("level", arguments[-1] if arguments else 0) in range(1, 100)
            if _active and not is_relative and not _is_ours_or_standard(name):
                _tell(_on_import, name)
            if _active:
                _wrap_compiled_readers()

    _replace(owner, name, wrapper)


def _wrap_compiled_readers() -> None:
    for module, names in _COMPILED_READERS.items():
        if module not in _wrapped_readers and all(hasattr(sys.modules.get(module), name) for name in names):
            with _lock:
                for name in names if _users and module not in _wrapped_readers else ():
                    _wrap(getattr(sys.modules[module], name), "__init__", _on_compiled_reader)
                    _wrapped_readers.add(module)


def _is_ours_or_standard(module: str) -> bool:
    package = module.partition(".")[0]
    return package == _LIBRARY or package in getattr(sys, "stdlib_module_names", ())


def _on_import(reads: Reads, name: str) -> None:
    """An installed package counts by its name, and the user's own module by its file."""
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    if file and file.endswith(".py") and reads.own_path(file):
        reads.note(ORIGIN, package)
        reads.note(SOURCE, os.path.abspath(file))
        reads.kept.add((SOURCE, os.path.abspath(file)))
    elif package.isidentifier():
        reads.note(MODULE, package)


def _on_open(reads: Reads, path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int) or (mode is None and not os.path.isabs(path)):
        return  # `os.open` may start from an open folder, which the event does not tell.
    if reads.has_had_a_look() and (caller := curious_caller(sys._getframe(2))):
        reads.note_opening(os.fspath(path), site_of(caller))
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) and (mode or not os.path.isdir(path)):
        reads.note_path(FILE, path)
    if flags & (os.O_WRONLY | os.O_RDWR):
        reads.note_write(path)


def _on_compiled_reader(reads: Reads, _: Any, *arguments: Any, **keywords: Any) -> None:
    path, mode = (*arguments, keywords.get("mode", "r"))[:2] if arguments else (keywords.get("name"), "r")
    if mode not in ("w", "w-", "x"):
        reads.note_path(FILE, path)
    if mode in ("w", "w-", "x", "a", "r+"):
        reads.note_write(path)


def _on_presence(reads: Reads, path: Any, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
    if dir_fd is None:
        reads.note_path(PRESENCE, path)


def _on_stat(reads: Reads, path: Any, *, dir_fd: int | None = None, **_: Any) -> None:
    """A library looks at the size of a file that it goes on to read. The user's own code may go by the size alone."""
    if dir_fd is None:
        reads.note_path(STATUS if _is_asked_by_user(sys._getframe(3)) else PRESENCE, path)


def _on_lstat(reads: Reads, path: Any, *, dir_fd: int | None = None) -> None:
    """A library that resolves a path asks about each folder above it, and none of those is an input."""
    if dir_fd is None and _is_asked_by_user(sys._getframe(3)):
        reads.note_path(STATUS, path)


def _is_asked_by_user(frame: Any) -> bool:
    while frame.f_code.co_name in _ASKING_FOR_STATUS and frame.f_back:
        frame = frame.f_back
    return not (file := frame.f_code.co_filename).startswith("<frozen") and not is_machine_file(file)


def _on_getcwd(reads: Reads) -> None:
    if sys._getframe(3).f_globals.get("__name__") != "ntpath":  # Its `realpath` asks even about an absolute path.
        _on_working_folder(reads, sys._getframe(2))


def _on_working_folder(reads: Reads, frame: Any) -> None:
    reads.is_relative = True
    if caller := curious_caller(frame):
        reads.knows_cwd = True
        if not (file := caller.f_code.co_filename).startswith("<frozen") and not is_machine_file(file):
            reads.note(WORKING_FOLDER, "")


def _on_resolving(reads: Reads, path: Any = None, **_: Any) -> None:
    """Many a reader makes a path absolute before it opens it."""
    if isinstance(path, (str, os.PathLike)) and not os.path.isabs(path):
        reads.own_path(path)
        if os.name == "nt":  # There the system puts the working folder in front, unheard.
            _on_working_folder(reads, sys._getframe(2))


def _on_variable(reads: Reads, environment: Any, name: Any) -> None:
    if environment is os.environ and isinstance(name, str) and not is_machine_variable(name):
        reads.note(VARIABLE, name.upper() if os.name == "nt" else name)


def _on_listing(reads: Reads, path: Any) -> None:
    reads.note_path(LISTING, "." if path is None else path)


def _on_program(reads: Reads, program: Any, words: Any, folder: Any = None, *_: Any) -> None:
    """What a program reads cannot be seen, so the files that its command line names stand for that."""
    words = [os.fsdecode(word) for word in ([words] if isinstance(words, (str, bytes, os.PathLike)) else words)]
    if len(words) == 3 and words[1] == "-c" and words[0].endswith("sh"):
        return _on_command(reads, words[2], folder)
    if os.name == "nt" and len(words) == 1:  # There the command is one text, which a shell gets in quotation marks.
        for_shell = re.fullmatch(r'.*\bcmd\.exe /c "(.*)"', words[0], re.IGNORECASE | re.DOTALL)
        return _on_command(reads, for_shell[1] if for_shell else words[0], folder)
    program, reads.has_started_a_program = os.fsdecode(program), True
    if os.path.dirname(program):
        reads.note_path(FILE, os.path.join(folder or "", program))
    else:
        reads.note(PROGRAM, program)
    for word in words[1:]:
        _on_word(reads, word, folder)
    return None


def _on_command(reads: Reads, command: Any, folder: Any = None) -> None:
    for name in _VARIABLE.findall(command := os.fsdecode(command)):
        _on_variable(reads, os.environ, name)
    lexer = shlex.shlex(os.path.expandvars(command), posix=True, punctuation_chars="|&<>" if os.name == "nt" else True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape, lexer.quotes = "", '"'
    reads.has_started_a_program = True
    with contextlib.suppress(ValueError):  # The shell will complain of the open quotation mark.
        previous = ""
        for word in lexer:
            if previous in (">", ">>"):
                reads.note_write(os.path.join(folder or "", word))
            elif not os.path.dirname(word) and shutil.which(word):
                reads.note(PROGRAM, word)
            _on_word(reads, os.path.expanduser(word), folder)
            previous = word


def _on_word(reads: Reads, word: str, folder: Any) -> None:
    if value := word.rpartition("=")[2]:
        reads.note_word(os.path.join(folder or "", value))


def _on_thread(reads: Reads, function: Any, *_: Any) -> None:
    if isinstance(thread := getattr(function, "__self__", None), threading.Thread):
        thread._started_under = reads  # type: ignore[attr-defined]


_SILENT_CALLS: dict[tuple[Any, str], Callable[..., None]] = {
    (os, "stat"): _on_stat,
    (os, "lstat"): _on_lstat,
    (os, "access"): _on_presence,
    (os, "getcwd"): _on_getcwd,
    (os.path, "lexists"): _on_presence,
}
_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "sqlite3.connect": lambda reads, path: reads.note_mention(path),
    "ctypes.dlopen": lambda reads, path: reads.note_mention(path),
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "os.mkdir": lambda reads, path, *_: reads.note_write(path),
    "tempfile.mkdtemp": Reads.note_scratch,
    "tempfile.mkstemp": Reads.note_scratch,
    "os.rename": lambda reads, old, new, *_: (reads.note_write(old), reads.note_write(new))[0],
    "os.remove": lambda reads, path, *_: reads.note_write(path),
    # On Windows, `shutil.copy2` and `copytree` open neither file.
    "_winapi.CopyFile2": lambda reads, old, new, *_: (reads.note_path(FILE, old), reads.note_write(new))[0],
    "subprocess.Popen": _on_program,
    "os.posix_spawn": lambda reads, program, words, _: _on_program(reads, program, words),
    "os.system": _on_command,
    "_thread.start_new_thread": _on_thread,
    "_thread.start_joinable_thread": _on_thread,
}
