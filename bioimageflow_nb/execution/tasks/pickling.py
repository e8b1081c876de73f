"""Pickle code for a process of the same Python: with its lines for tracebacks, and the place of its package."""

import linecache
import marshal
import pkgutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import IO, Any

import cloudpickle

from bioimageflow_nb.core.observing.keeping import is_loader, watched
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.worker.rebuild import memoized, provide_packages

# cloudpickle's register is the process's, and nodes run side by side.
_users: Counter[str] = Counter()
_lock = threading.Lock()


@contextmanager
def by_value(module_names: set[str]) -> Iterator[None]:
    """Send these modules' code as it is in memory, since their files may have been edited since."""
    with _lock:
        theirs = cloudpickle.list_registry_pickle_by_value() - _users.keys()
        modules = {name: sys.modules[name] for name in module_names - theirs if name in sys.modules}
        for name, module in modules.items():
            cloudpickle.register_pickle_by_value(module)
            _users[name] += 1
    try:
        yield
    finally:
        with _lock:
            for name, module in modules.items():
                _users[name] -= 1
                if not _users[name]:
                    del _users[name]
                    cloudpickle.unregister_pickle_by_value(module)


class Pickler(cloudpickle.Pickler):
    """`classes` lists those that it has sent."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ != "builtins" and value not in self.classes:
            self.classes.append(value)
        if isinstance(value, CodeType):  # cloudpickle would drop its file name.
            return _code, (marshal.dumps(value), _shown_lines("".join(linecache.getlines(value.co_filename))))
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            package = sys.modules.get((value.__module__ or "").partition(".")[0])
            # A versioned tool package has a name under which nothing else could import it.
            if package and "_bif_package_version" in vars(package):
                name = f"{value.__module__}:{value.__qualname__}"
                if pkgutil.resolve_name(name) is value:
                    return _from_package, ({package.__name__: package.__file__}, name)
        if is_loader(value) and _travels_by_value(value):
            return memoized, (value.__wrapped__, *value.cache_parameters().values())  # Else only its name would go.
        if is_loader(value):
            return _loader, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def _shown_lines(text: str) -> list[str]:
    """A cell may hold a token beside the function."""
    return concealed(text).splitlines(keepends=True)


def _travels_by_value(function: Any) -> bool:
    modules = {"__main__", None, *cloudpickle.list_registry_pickle_by_value()}
    return function.__module__ in modules or "<" in getattr(function, "__qualname__", "<")


def _from_package(location: dict[str, str], name: str) -> Any:
    if not location.keys() <= sys.modules.keys():
        provide_packages(location)
    return pkgutil.resolve_name(name)


def _loader(name: str) -> Any:
    found = pkgutil.resolve_name(name)
    return watched(found) if is_loader(found) else found


def _code(data: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(data)
    if lines:
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code
