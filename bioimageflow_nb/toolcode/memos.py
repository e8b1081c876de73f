"""Empty a hand-written memo, such as `MODELS = {}` or `MODEL = None`, of what other code or an older file put there.

Its tool is keyed as if it were empty, so a value that outlived an edit would be stored under the new key.
"""

import contextlib
import os
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from bioimageflow_nb.toolcode.variables import Variable, is_in_use

type _Times = list[tuple[int, int]]


@dataclass
class _Filling:
    """The digests of the tools that have used a memo since it was empty, and the times of the files in each key."""

    tools: set[str] = field(default_factory=set)
    times: dict[object, _Times | None] = field(default_factory=dict)


_fillings: dict[tuple[int, str], _Filling] = {}


@contextlib.contextmanager
def kept_fresh(memo: Variable, starts_as_none: bool, tool_digest: str) -> Iterator[None]:
    filling = _fillings.setdefault(memo.key, _Filling())
    if not is_in_use(memo):  # A row at work may be about to read it.
        if tool_digest not in filling.tools:
            filling.tools.clear()
            _empty(memo, starts_as_none)
        entries = _entries(memo, starts_as_none)
        for key, times in filling.times.items():
            if _times_of(key) != times:
                entries.pop(key, None)
    filling.tools.add(tool_digest)
    started = time.time_ns()
    try:
        yield
    finally:
        now = {key: times for key in list(_entries(memo, starts_as_none)) if (times := _times_of(key))}
        # A file that was written during the run may have been read before that.
        filling.times = {key: None if max(times)[0] > started else times for key, times in now.items()}


def _empty(memo: Variable, starts_as_none: bool) -> None:
    if not starts_as_none:
        _entries(memo, starts_as_none).clear()
    elif isinstance(memo.owner, dict):
        memo.owner[memo.name] = None
    elif memo.read() is not None:
        setattr(memo.owner, "cell_contents" if isinstance(memo.owner, types.CellType) else memo.name, None)


def _entries(memo: Variable, starts_as_none: bool) -> dict[object, object]:
    """A dict that replaced None was loaded whole, and must not lose a part."""
    value = memo.read()
    return value if isinstance(value, dict) and not starts_as_none else {}


def _times_of(key: object) -> _Times:
    parts = key if isinstance(key, tuple) else [key]
    files = [os.stat(part) for part in parts if isinstance(part, str | PurePath) and os.path.isfile(part)]
    return [(status.st_ctime_ns, status.st_mtime_ns) for status in files]
