"""Cached, block-wise bioimage analysis workflows for Jupyter.

Names are loaded on first use, so importing the package is instant and a worker loads only `core`.
`__init__.pyi` lists them, for editors and for this module alike.
"""

import ast
import os
import sys
from importlib import import_module


def _modules_by_name(file):
    with open(os.path.join(os.path.dirname(file), "__init__.pyi"), encoding="utf-8") as stub:
        imports = [each for each in ast.parse(stub.read()).body if isinstance(each, ast.ImportFrom)]
    return {alias.name: each.module for each in imports for alias in each.names}


_MODULES = _modules_by_name(__file__)
_SUBPACKAGES = ("authoring", "blocks", "compat", "samples", "sources", "tools", "widgets")
__all__ = sorted(_MODULES)

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    import_module(f"{__name__}.widgets.tracebacks").shorten_tracebacks(_shell)


def __getattr__(name):
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__():
    return [*__all__, *_SUBPACKAGES]
