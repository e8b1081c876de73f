"""Pickle a function for a task: with its lines for tracebacks, and with the place of any versioned package."""

import functools
import linecache
import marshal
import pkgutil
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from bioimageflow_nb.core.worker.rebuild import memoized, provide_packages


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop its file name.
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            package = sys.modules.get((value.__module__ or "").partition(".")[0])
            # A versioned tool package has a name under which nothing else could import it.
            if package and "_bif_package_version" in vars(package):
                name = f"{value.__module__}:{value.__qualname__}"
                if pkgutil.resolve_name(name) is value:
                    return _from_package, ({package.__name__: package.__file__}, name)
        if isinstance(value, functools._lru_cache_wrapper) and _travels_by_value(value):
            return memoized, (value.__wrapped__, *value.cache_parameters().values())  # Else only its name would go.
        return super().reducer_override(value)


def _travels_by_value(function: Any) -> bool:
    by_value = {"__main__", None, *cloudpickle.list_registry_pickle_by_value()}
    return function.__module__ in by_value or "<" in getattr(function, "__qualname__", "<")


def _from_package(location: dict[str, str], name: str) -> Any:
    if not location.keys() <= sys.modules.keys():
        provide_packages(location)
    return pkgutil.resolve_name(name)


def _code(data: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(data)
    if lines:
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code
