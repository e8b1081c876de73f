"""The source that a tool travels as, proven to give the same tool."""

import sys
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.tools import identify
from bioimageflow_nb.toolcode.transport.extraction import ModuleWriter
from bioimageflow_nb.toolcode.transport.scopes import unscoped
from bioimageflow_nb.toolcode.transport.sources import ROOT, Source, bundle_source, defined_in, files_of, module_source


class ToolExportError(ValueError):
    """A tool cannot be saved so that it comes back the same."""


class Carried(NamedTuple):
    source: Source
    module: str


_carried: weakref.WeakKeyDictionary[type, Carried] = weakref.WeakKeyDictionary()


def as_tool(found: Any) -> BaseTool:
    """The tool that a module's class, or its `@tool` function, stands for."""
    if isinstance(found, BaseTool):
        return found
    if not (isinstance(found, type) and issubclass(found, BaseTool)):
        raise ImportError(f"{found!r:.80} is no tool.")
    return found()


def unpack(source: Source, module: str, name: str) -> Any:
    found = defined_in(source, module, name)
    if isinstance(found, type | BaseTool):
        _carried[found if isinstance(found, type) else type(found)] = Carried(source, module)
    return found


def capture(tool: BaseTool) -> None:
    """Fix a tool's source now, before its files can change."""
    _carried[type(tool)] = pack(tool)


def refuse_state(tool: BaseTool) -> None:
    """A saved workflow makes each tool anew, with no arguments."""
    try:
        is_plain = hasattr(tool, "__wrapped__") or (not vars(tool) and type(tool).__init__ is BaseTool.__init__)
        if is_plain or _is_same(tool, type(tool)()):
            return
    except TypeError:
        pass
    raise ToolExportError(
        f"{type(tool).__name__} was made with arguments or changed afterwards, which a saved workflow cannot hold. "
        f"Make these settings inputs of the tool."
    )


def pack(tool: BaseTool) -> Carried:
    kind = type(tool)
    if kind in _carried:
        return _carried[kind]
    try:
        module = unscoped(kind.__module__)
        if folder := _tools_folder(kind.__module__):
            source = bundle_source(module, folder)
            # Code that knows its own place is another tool in another place, and is rightly run again there.
            is_placed = any(b"__file__" in data for path, data in files_of(source).items() if path.endswith(".py"))
            if is_placed or _comes_back(tool, source, module):
                return Carried(source, module)
            raise ValueError(f"its files in {folder} have changed since they were imported. Restart the kernel")
        module = f"carried_{kind.__name__}"
        found = tool if hasattr(tool, "__wrapped__") else kind
        source = module_source(module, ModuleWriter(kind.__name__, found, identify(tool).changed_by_runs).text())
        if _comes_back(tool, source, module):
            return Carried(source, module)
        raise ValueError(
            "written out, it would be another tool. Define it and its helpers at the top level of a cell or a file, "
            "and run those cells again if a value that they use has changed since"
        )
    except Exception as error:
        raise ToolExportError(f"{kind.__name__} cannot be exported: {str(error).rstrip('.')}.") from error


def _tools_folder(module: str) -> Path | None:
    parts = module.split(".")
    if ROOT not in parts:
        return None
    name = ".".join(parts[: parts.index(ROOT) + 1])
    folder = Path(next(iter(getattr(sys.modules.get(name), "__path__", ())), ""))
    return folder if folder.name == ROOT and (unscoped(name) == ROOT or (folder / "__init__.py").exists()) else None


def _comes_back(tool: BaseTool, source: Source, module: str) -> bool:
    return _is_same(tool, as_tool(defined_in(source, module, type(tool).__name__)))


def _is_same(one: BaseTool, other: BaseTool) -> bool:
    settings = [[getattr(tool, name, None) for name in ("environment", "resources")] for tool in (one, other)]
    return identify(one).digest == identify(other).digest and settings[0] == settings[1]
