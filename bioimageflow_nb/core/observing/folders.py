"""Tell whether a call has learnt where an input lies. If not, its result also holds for that file in another folder.

A call gets each input file as a path that notices who looks into it. Its name, and opening it, give nothing away. In
doubt, the folder counts as seen.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path, PurePath
from typing import Any

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.observing.askers import curious_caller, site_of
from bioimageflow_nb.core.observing.hooks import observers
from bioimageflow_nb.core.observing.reads import Reads

_PlainPath: Any = type(Path())


class _WatchedPath(_PlainPath):
    def __getattribute__(self, name: str) -> Any:
        # Whatever pathlib is asked, it answers from its private attributes.
        if name[0] == "_" and name[1] != "_" and (given := vars(self).get("given")) and (listeners := observers()):
            caller = curious_caller(sys._getframe(1))
            for reads in listeners if caller else ():
                reads.note_folder(given, site_of(caller))
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Wherever a copy goes, it is no longer watched."""
        for reads in observers() if "given" in vars(self) else ():
            reads.note_folder(self.given)
        return Path, (os.fspath(self),)


_WatchedPath.__name__ = _PlainPath.__name__  # For its repr.


def with_watched_paths(value: Any, reads: Reads) -> Any:
    """A call's arguments, in which each of its input files is watched. One that it gets as text is seen already."""
    if isinstance(value, PurePath) and (text := os.fspath(value)) in reads.known:
        path = _WatchedPath(text)
        path.given = text
        return path
    if type(value) is str and value in reads.known:
        reads.note_folder(value)
    if type(value) is Arguments:
        return Arguments(**with_watched_paths(vars(value), reads))
    if type(value) is dict:
        return {key: with_watched_paths(item, reads) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(with_watched_paths(item, reads) for item in value)
    return value
