"""Write a tool as a function of arrays or sources, and leave files, axes and blocks to the library.

`__init__.pyi` lists the names. Each is loaded on first use, so that declaring a tool imports no file reader.
"""

from importlib import import_module

from bioimageflow_nb import _modules_by_name

_MODULES = _modules_by_name(__file__)
__all__ = sorted(_MODULES)


def __getattr__(name):
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]
