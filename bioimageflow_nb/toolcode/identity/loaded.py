"""Whether a module in memory is the one that now lies on disk."""

import contextlib
import dis
import functools
import itertools
import sys
import time
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

import psutil

from bioimageflow_nb.toolcode.identity.bytecode import summarize

_TICK_NS = 20_000_000  # A file's time may lag this far behind the clock.
# Linux dates a process from the boot, whose time it rounds down to a second.
_LOST = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time() if sys.platform == "linux" else 0
PROCESS_START_NS = int((psutil.Process().create_time() + _LOST) * 1e9) - _TICK_NS
# The earliest and the latest time at which each module may have been read.
_imported = dict.fromkeys(sys.modules, (PROCESS_START_NS, time.time_ns()))


class RestartRequiredError(RuntimeError):
    """Code has changed on disk since this kernel imported it."""


class _ImportClock:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        _imported[name] = (now := time.time_ns()) - _TICK_NS, now


sys.meta_path.insert(0, _ImportClock)


def is_outdated(name: str, changed_ns: int) -> bool:
    """Whether a module was imported before its files last changed. Where the times cannot tell, its code does."""
    module = sys.modules.get(name)
    earliest, latest = _imported.get(name, (PROCESS_START_NS, sys.maxsize))
    if module is None or changed_ns < earliest:
        return False
    return latest < changed_ns <= time.time_ns() or _differed(module, changed_ns, earliest)


@functools.cache
def _differed(module: ModuleType, *_times: int) -> bool:
    return differs_from_its_file(module)


def differs_from_its_file(module: ModuleType) -> bool:
    """By its functions, and by the numbers and texts that it sets once."""
    names, code = vars(module), None
    with contextlib.suppress(AttributeError, ImportError, OSError, SyntaxError):
        code = names["__spec__"].loader.get_code(names["__spec__"].name)
    if code is None:
        return False
    classes = (each for each in names.values() if type(each) is type and each.__module__ == module.__name__)
    members = [*names.values(), *(member for each in classes for member in vars(each).values())]
    functions = {each.__code__ for each in members if type(each) is FunctionType and each.__globals__ is names}
    if {each for each in functions if each.co_filename == code.co_filename} - set(_nested(code)):
        return True
    stores = [pair for pair in itertools.pairwise(dis.get_instructions(code)) if pair[1].opname == "STORE_NAME"]
    stored = [store.argval for _, store in stores]
    literals = {store.argval: load.argval for load, store in stores if load.opname in ("LOAD_CONST", "LOAD_SMALL_INT")}
    return any(
        type(value) in (int, float, str) and stored.count(name) == 1 and name not in summarize(code).written
        for name, value in literals.items()
        if name != "__doc__" and type(names.get(name)) in (int, float, str) and names[name] != value
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
