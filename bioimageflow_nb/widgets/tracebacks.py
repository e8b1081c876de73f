"""Print a mistake in a cell with the user's own frames only. The exception stays as it is, and `%tb` prints all of it.

A mistake is an error that this library raises on purpose, or that the user's code raises when the library calls it.
Any other error may be a bug of ours, and is printed whole.
"""

import contextlib
import functools
import linecache
import opcode
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Literal, NamedTuple

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = re.compile(r"[/\\](site-packages|dist-packages|lib/python3\.\d+)[/\\]|\.px[di]$|\.pyx$|^<(frozen|string)")
_PRINTED_FRAME = re.compile(r'^  File "(.+)", line (\d+), in (.+)\n(?:    (.*)\n)?', re.MULTILINE)
_HINT = "The frames of libraries are left out. %tb shows them.\n"


class _Frame(NamedTuple):
    """`live` is None for a frame of a worker process, of which only the text has come back."""

    file: str
    line: int
    function: str
    is_raise: bool
    live: TracebackType | None = None
    source: str = ""

    @property
    def author(self) -> Literal["us", "user", "other"]:
        if self.file.startswith(_LIBRARY):
            return "us"
        return "other" if self.file.startswith(_PYTHON) or _INSTALLED.search(self.file) else "user"


def shorten_tracebacks(shell: Any) -> None:
    """`set_custom_exc` has room for one handler, and misses the errors of widgets, so this wraps the method."""
    show = shell.showtraceback

    @functools.wraps(show)
    def showtraceback(*arguments: Any, **options: Any) -> Any:
        error = sys.exception()  # None under %tb.
        if error is None or hasattr(error, "_render_traceback_") or not _is_mistake(error):
            return show(*arguments, **options)
        vars(error)["_render_traceback_"] = lambda: _short(shell, error)
        try:
            return show(*arguments, **options)
        finally:
            del vars(error)["_render_traceback_"]

    shell.showtraceback = showtraceback


def _is_mistake(error: BaseException) -> bool:
    frames = _frames(error)
    if all(frame.author != "us" for frame in frames):
        return False
    last = next(frame for frame in reversed(frames) if frame.author != "other")
    if last.author == "user" or isinstance(error, KeyboardInterrupt) or (isinstance(error, OSError) and error.filename):
        return True
    return last is frames[-1] and last.is_raise and not isinstance(error, AssertionError | NotImplementedError)


def _frames(error: BaseException) -> list[_Frame]:
    """From the outermost to where it was raised, which may be in a worker."""
    frames, step = [], error.__traceback__
    while step:
        code = step.tb_frame.f_code
        is_raise = opcode.opname[code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
        frames.append(_Frame(code.co_filename, step.tb_lineno, code.co_name, is_raise, step))
        step = step.tb_next
    if _is_from_worker(error):
        text = str(error.__cause__).rpartition("Traceback (most recent call last):")[2]
        for file, line, function, source in _PRINTED_FRAME.findall(text):
            frames.append(_Frame(file, int(line), function, source.startswith("raise "), source=source))
    return frames


def _is_from_worker(error: BaseException) -> bool:
    from bioimageflow_nb.execution.tracebacks import WorkerTraceback

    return isinstance(error.__cause__, WorkerTraceback)


def _short(shell: Any, error: BaseException) -> list[str]:
    """The causes come first, as in Python, so that the error itself is the last thing to read."""
    chain = [error]
    while not _is_from_worker(chain[-1]) and (cause := _cause_of(chain[-1])) and cause not in chain:
        chain.append(cause)
    lines = [_HINT]
    for each in reversed(chain):
        own = [frame for frame in _frames(each) if frame.author == "user"]
        if own or each is error:
            lines += _printed(shell, each, own)
        else:
            lines.append(f"Caused by {type(each).__name__}: {each}")
    return lines


def _cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _printed(shell: Any, error: BaseException, frames: list[_Frame]) -> list[str]:
    trace = None
    for step in reversed([frame.live for frame in frames if frame.live]):
        trace = TracebackType(trace, step.tb_frame, step.tb_lasti, step.tb_lineno)
    with _unchained(error):
        lines: list[str] = shell.InteractiveTB.structured_traceback(type(error), error, trace, tb_offset=0)
    remote = [_printed_remote(shell, frame) for frame in frames if not frame.live]
    # The error's own text comes last, and may be several items.
    at = max((at for at, line in enumerate(lines) if type(error).__name__ in line.partition(":")[0]), default=0)
    return [*lines[:at], *remote, *lines[at:]]


def _printed_remote(shell: Any, frame: _Frame) -> str:
    place = " ".join(shell.compile.format_code_name(frame.file) or ("File", frame.file))
    source = frame.source or linecache.getline(frame.file, frame.line).strip()
    return f"{place}, line {frame.line}, in {frame.function}, in a worker process\n----> {frame.line} {source}\n"


@contextlib.contextmanager
def _unchained(error: BaseException) -> Iterator[None]:
    """IPython would print each cause with all of its frames."""
    chain = error.__cause__, error.__context__, error.__suppress_context__
    error.__cause__ = error.__context__ = None
    try:
        yield
    finally:
        error.__cause__, error.__context__, error.__suppress_context__ = chain
