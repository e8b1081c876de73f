"""What was read for something that stays in memory, such as a model, counts for every call that uses it."""

from __future__ import annotations

import copy
import functools
import itertools
import os
import sys
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bioimageflow_nb.core.observing.hooks import note_reads, observers, observing
from bioimageflow_nb.core.observing.reads import Reads, unobserved
from bioimageflow_nb.core.observing.settings import adopt_figure_style, undo_tools_assignments

_CONTAINERS = (dict, list, set)
# How much of a value is looked at after each use, to tell whether it was changed in place.
_SAMPLED_ITEMS, _SAMPLED_NUMBERS = 100, 1 << 16
_stand_ins: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
# What a tool was caught filling, with its state before that. It stays refused until it is as it was.
_filled: dict[tuple[int, str | None], tuple[Any, tuple[int, int]]] = {}
_generation: str | None = None


class MemoError(ValueError):
    """A tool keeps values in a variable of its own making, where they would outlive what they were made from."""

    @classmethod
    def about(cls, tool: str, variable: str) -> MemoError:
        return cls(
            f"{tool} keeps values in {variable} from one row to the next. They would outlive a change to the file or "
            "the setting that they came from. Have a function load them instead, and call that:\n\n"
            "    @functools.cache\n    def load_model(path):\n        return np.load(path)"
        )


def is_loader(value: object) -> bool:
    """Whether this is a function under `functools.cache` or `lru_cache`."""
    return isinstance(value, functools._lru_cache_wrapper)


def watched(cached: Any) -> Any:
    """A stand-in for a function under `functools.cache`, which shares its cache and tells what each value came from."""
    if (stand_in := _stand_ins.get(id(cached))) is not None:
        return stand_in
    # Under the same keys as the values, so that both are dropped together.
    origins = functools.lru_cache(**cached.cache_parameters())(lambda *_, **__: [])

    def call(*arguments: Any, **keywords: Any) -> Any:
        origin = origins(*arguments, **keywords)
        if not origin and observers():
            return _load(cached, origin, arguments, keywords)
        value = cached(*arguments, **keywords)
        if origin and observers() and _sample_of(value) != origin[1]:  # An earlier row has changed it.
            cache_clear()
            return call(*arguments, **keywords)
        if origin and origin[0].stamps:
            note_reads(origin[0])
        return value

    def cache_clear() -> None:
        cached.cache_clear()
        origins.cache_clear()

    stand_in = functools.update_wrapper(functools.lru_cache(maxsize=0)(call), cached)
    vars(stand_in).update(__wrapped__=cached.__wrapped__, cache_clear=cache_clear, cache_info=cached.cache_info)
    _stand_ins[id(cached)] = _stand_ins[id(stand_in)] = stand_in
    return stand_in


def _load(cached: Any, origin: list[Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    misses = cached.cache_info().misses
    with observing() as reads:
        reads.note_mentions([*arguments, *keywords.values()])
        value = cached(*arguments, **keywords)
        if cached.cache_info().misses == misses:  # A cell has loaded it, from files that nobody has noted.
            cached.cache_clear()
            value = cached(*arguments, **keywords)
    origin += reads.for_keeping(), _sample_of(value)
    note_reads(origin[0])
    return value


def watch_loaders(modules: Iterable[str]) -> None:
    """Put stand-ins in these modules, where they have been imported."""
    for names in (vars(sys.modules[name]) for name in modules if name in sys.modules):
        names.update({name: watched(value) for name, value in list(names.items()) if is_loader(value)})


def begin_generation(generation: str) -> None:
    """Empty every watched cache and put back the variables that tools have set, unless that was in this generation."""
    global _generation
    if generation != _generation:
        _generation = generation
        with unobserved():
            undo_tools_assignments()
        for loader in set(_stand_ins.values()):
            loader.cache_clear()


def was_filled(entries: object) -> bool:
    return (id(entries), None) in _filled


class Keeper:
    """Travels with a tool, and looks after what that keeps in the process where it runs.

    Attributes:
        tool_name: For errors.
        own: The tool's attributes in which it keeps values. Each copy of the tool gets its own.
        fixed: What no call may change: its name for the user, and a dict, an array, or an object and its attribute.
        modules: Those whose cached functions the tool may call.
        unwatched: The cached functions that lie where no stand-in can be put, and so are emptied for each call.
        style: The kernel's `rcParams`, for a tool that draws.
    """

    def __init__(self, tool_name: str) -> None:
        self.tool_name = tool_name
        self.own: set[str] = set()
        self.fixed: list[tuple[str, Any, str | None]] = []
        self.modules: set[str] = set()
        self.unwatched: list[Any] = []
        self.style: dict[str, Any] | None = None
        self._process, self._modules_seen = os.getpid(), 0

    def copy_of(self, tool: Any) -> Any:
        """The tool itself never runs, since what it gained would change its identity."""
        twin = copy.copy(tool)
        for name in self.own:
            if isinstance(value := getattr(tool, name, None), _CONTAINERS):
                vars(twin)[name] = copy.copy(value)
        return twin

    @contextmanager
    def calling(self, tool: Any, known: Iterable[str]) -> Iterator[Reads]:
        """Observe a call of a copy of the tool. Its reads include those behind the attributes that it has gained."""
        if self._modules_seen != len(sys.modules):
            self._modules_seen = len(sys.modules)
            watch_loaders(self.modules)
        if self.style is not None and self._process != os.getpid():
            adopt_figure_style(self.style)
        for loader in self.unwatched:
            loader.cache_clear()
        origins: dict[str, Reads] = vars(tool).setdefault("_origins", {})
        before, fixed = _attributes(tool), [_state_of(owner, name) for _, owner, name in self.fixed]
        with observing(known) as reads:
            try:
                yield reads
            finally:  # A call that fails may still have loaded a model.
                for name, state in _attributes(tool).items() if reads.stamps else ():
                    if before.get(name) != state:
                        reads.settle()
                        has_grown = name in origins and name in before and before[name][0] == state[0]
                        origins[name] = reads.for_keeping(origins[name] if has_grown else None)
                for origin in origins.values():
                    reads.add(origin)
                self._refuse_memos(fixed)

    def _refuse_memos(self, before: list[tuple[int, int]]) -> None:
        for (variable, owner, name), state in zip(self.fixed, before):
            key = id(owner), name
            if _state_of(owner, name) != _filled.get(key, (owner, state))[1]:
                _filled.setdefault(key, (owner, state))
                raise MemoError.about(self.tool_name, variable)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_modules_seen": 0}


def _attributes(tool: Any) -> dict[str, tuple[int, int]]:
    return {name: _state_of(tool, name) for name in list(vars(tool)) if name != "_origins"}


def _state_of(owner: Any, attribute: str | None) -> tuple[int, int]:
    value = owner if attribute is None else vars(owner).get(attribute)
    if attribute is None and not isinstance(value, dict):
        return id(value), hash(_sample_of(value))
    return id(value), len(value) if isinstance(value, _CONTAINERS) else 0


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _sample_of(value: Any, depth: int = 2) -> object:
    if _is_a(value, "numpy", "ndarray"):
        return value.shape, zlib.crc32(value.flat[:: 1 + value.size // _SAMPLED_NUMBERS].tobytes())
    if _is_a(value, "pandas", "DataFrame"):
        numbers = (column.to_numpy() for _, column in value.items() if column.dtype.kind in "biuf")
        return value.shape, *map(_sample_of, itertools.islice(numbers, _SAMPLED_ITEMS))
    if depth and isinstance(value, (*_CONTAINERS, tuple)):
        items = itertools.islice(value.values() if isinstance(value, dict) else value, _SAMPLED_ITEMS)
        return len(value), *(_sample_of(item, depth - 1) for item in items)
    return repr(value) if isinstance(value, (int, float, str)) else id(value)
