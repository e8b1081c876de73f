"""Tell whether a call has learnt where an input lies. If not, its result also holds for that file in another folder.

A call gets each input file as a path that notices who looks into it. Its name, and opening it, give nothing away. In
doubt, the folder counts as seen.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Container
from pathlib import Path, PurePath
from typing import Any

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.observing.askers import BLIND_TO_FOLDERS, curious_caller, site_of
from bioimageflow_nb.core.observing.hooks import observers
from bioimageflow_nb.core.observing.reads import Reads

_PlainPath: Any = type(Path())
_attribute = object.__getattribute__


class _WatchedPath(_PlainPath):
    """One that pathlib derives from it has no `plain` twin, and is not watched."""

    def __getattribute__(self, name: str) -> Any:
        # Whatever pathlib is asked, it answers from its private attributes.
        is_private = name[0] == "_" and name[1] != "_"
        if (is_private or name in BLIND_TO_FOLDERS) and (plain := _attribute(self, "__dict__").get("plain")):
            if not is_private:
                return getattr(plain, name)
            if (listeners := observers()) and (caller := curious_caller(sys._getframe(1))):
                for reads in listeners:
                    reads.note_folder(str(plain), site_of(caller))
        return _attribute(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Wherever a copy goes, it is no longer watched."""
        for reads in observers() if "plain" in vars(self) else ():
            reads.note_folder(str(self.plain))
        return Path, (os.fspath(self),)


_WatchedPath.__name__ = _PlainPath.__name__  # For its repr.


def with_watched_paths(value: Any, files: Container[str], reads: Reads) -> Any:
    """A call's arguments, in which each of these files is watched. One that it gets as text is seen already."""
    if isinstance(value, PurePath) and (text := os.fspath(value)) in files:
        path = _WatchedPath(text)
        path.plain = value
        return path
    if type(value) is str and value in files:
        reads.note_folder(value)
    if type(value) is Arguments:
        return Arguments(**with_watched_paths(vars(value), files, reads))
    if type(value) is dict:
        return {key: with_watched_paths(item, files, reads) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(with_watched_paths(item, files, reads) for item in value)
    return value
