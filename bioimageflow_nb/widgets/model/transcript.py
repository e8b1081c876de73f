"""What tools print and warn in a run that a button began, which has no cell to show it."""

import contextlib
import functools
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from bioimageflow_nb.core.text.secrets import concealed

LETTERS_KEPT, WARNINGS_KEPT = 20_000, 20
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_current: ContextVar["Transcript | None"] = ContextVar("transcript", default=None)


class Transcript:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.warnings: list[str] = []
        self._text = ""
        self._is_cut = False
        self._on_change = on_change
        self._lock = threading.RLock()

    @staticmethod
    def current() -> "Transcript | None":
        return _current.get()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """To a run that is started here, whose threads inherit the context. What other cells print is left out."""
        for stream in (sys.stdout, sys.stderr):
            _tap(stream, "write", Transcript._write)
        _tap(warnings, "showwarning", Transcript._warn)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @property
    def printed(self) -> str:
        """The last lines. Of a progress bar, which writes its line over and over, only the last version is kept."""
        with self._lock:
            lines = _COLOUR_CODE.sub("", self._text).split("\n")
            # A line that was cut might begin in the middle of a secret.
            lines[: self._is_cut] = ["…"] * self._is_cut
        return concealed("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip())

    def _write(self, text: str) -> None:
        with self._lock:
            self._text += text
            if len(self._text) > LETTERS_KEPT:
                self._text, self._is_cut = self._text[-LETTERS_KEPT // 2 :], True
        self._on_change()

    def _warn(self, message: object, *_: object, **__: object) -> None:
        text = concealed(str(message))
        if text not in self.warnings and len(self.warnings) < WARNINGS_KEPT:
            self.warnings.append(text)
            self._on_change()


def _tap(owner: object, name: str, listener: Callable[..., None]) -> None:
    """The tap stays: a cell that runs meanwhile wraps these functions too, and puts back what it found."""
    original = getattr(owner, name)
    if getattr(original, "is_tapped", False):
        return

    @functools.wraps(original)
    def tapped(*arguments: Any, **options: Any) -> Any:
        if (transcript := _current.get()) is None:
            return original(*arguments, **options)
        token = _current.set(None)  # Or a warning would be heard again as it is printed.
        try:
            listener(transcript, *arguments, **options)
            return original(*arguments, **options)
        finally:
            _current.reset(token)

    tapped.is_tapped = True  # type: ignore[attr-defined]
    setattr(owner, name, tapped)
