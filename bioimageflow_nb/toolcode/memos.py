"""Hide from a run what other code, or an older file, put in a hand-written memo: `MODELS = {}` or `MODEL = None`.

Its tool is keyed as if it were empty, so a value that outlived an edit would be stored under the new key. What is
hidden is put back afterwards, since a dict of the user's results looks just like a memo.
"""

import contextlib
import os
import threading
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from bioimageflow_nb.toolcode.variables import Variable

type _Entries = dict[object, object]
type Tools = set[tuple[str, str]]  # The name and the digest of each.
type _Times = list[tuple[int, int]]


class Memo(NamedTuple):
    variable: Variable
    starts_as_none: bool

    def read(self) -> _Entries:
        """What replaced None is one entry: even a dict was loaded whole, and must not lose a part."""
        value = self.variable.read()
        if self.starts_as_none:
            return {} if value is None else {None: value}
        return dict(value) if isinstance(value, dict) else {}

    def write(self, entries: _Entries) -> None:
        owner, name, value = self.variable.owner, self.variable.name, self.variable.read()
        if not self.starts_as_none:
            if isinstance(value, dict):
                value.clear()
                value.update(entries)
        elif isinstance(owner, dict):
            owner[name] = entries.get(None)
        else:
            setattr(owner, "cell_contents" if isinstance(owner, types.CellType) else name, entries.get(None))


@dataclass
class _Use:
    """Lasts while any run uses a memo. Only the first may hide entries: after that, a row may be about to read one."""

    shown: _Entries
    hidden: _Entries
    started: int = field(default_factory=time.time_ns)
    tools: Tools = field(default_factory=set)
    runs: int = 0


class _Origin(NamedTuple):
    """The tools that may have made an entry, and the times of the files that its key names."""

    tools: Tools
    times: _Times | None


_uses: dict[tuple[int, str], _Use] = {}
_origins: dict[tuple[int, str], dict[object, _Origin]] = {}
_lock = threading.RLock()  # The garbage collector may end an abandoned run at any point.


@contextlib.contextmanager
def kept_fresh(memo: Memo, tools: Tools) -> Iterator[None]:
    """Within this block, the memo holds only what these tools have made of the present files."""
    place = memo.variable.key
    with _lock:
        if place not in _uses:
            _uses[place] = _begin(memo, tools)
        use = _uses[place]
        if edited := {name for name, _ in use.tools - tools} & {name for name, _ in tools - use.tools}:
            raise RuntimeError(
                f"{min(edited)} keeps values in '{memo.variable.name}', which a run of another version of it is still "
                "using. Let that run end or cancel it, or close the iterator that compute_steps returned."
            )
        use.tools |= tools
        use.runs += 1
    try:
        yield
    finally:
        with _lock:
            use.runs -= 1
            if not use.runs:
                _end(memo, _uses.pop(place))


def _begin(memo: Memo, tools: Tools) -> _Use:
    origins, use = _origins.get(memo.variable.key, {}), _Use({}, {})
    for key, value in memo.read().items():
        origin = origins.get(key)
        is_fresh = origin and origin.tools <= tools and origin.times == _times_of(key)
        (use.shown if is_fresh else use.hidden)[key] = value
    if use.hidden:
        memo.write(use.shown)
    return use


def _end(memo: Memo, use: _Use) -> None:
    origins, entries = _origins.setdefault(memo.variable.key, {}), memo.read()
    for key, value in entries.items():
        if key not in use.shown or use.shown[key] is not value:
            times = _times_of(key)
            # A file that was written during the run may have been read before that.
            origins[key] = _Origin(use.tools, None if times and max(times)[0] > use.started else times)
    if use.hidden:
        memo.write(use.hidden | entries)


def _times_of(key: object) -> _Times:
    parts = key if isinstance(key, tuple) else [key]
    files = [os.stat(part) for part in parts if isinstance(part, str | PurePath) and os.path.isfile(part)]
    return [(status.st_ctime_ns, status.st_mtime_ns) for status in files]
