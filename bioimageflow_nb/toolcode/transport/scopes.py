"""Import a folder's modules afresh and under a name of their own, so that equal names in two folders never meet."""

import builtins
import importlib
import importlib.util
import linecache
import sys
import uuid
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from bioimageflow_nb.core import aliases
from bioimageflow_nb.toolcode.identity.installed import LIBRARY

_PREFIX = "_bioimageflow_scope_"


def unscoped(module: str) -> str:
    """The name that a module has in its own project."""
    return module.partition(".")[2] if module.startswith(_PREFIX) else module


class ImportScope(MetaPathFinder):
    """Within its modules, `import helpers` gives the folder's own."""

    def __init__(self, folder: Path) -> None:
        self.name = _PREFIX + uuid.uuid4().hex[:12]
        self._folder = folder
        spec = ModuleSpec(self.name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[self.name] = importlib.util.module_from_spec(spec)
        sys.meta_path.insert(0, self)
        importlib.invalidate_caches()

    def load(self, module: str) -> ModuleType:
        return importlib.import_module(f"{self.name}.{module}")

    def load_file(self, file: Path) -> ModuleType:
        """Import a file whatever its name is."""
        name = f"{self.name}.{file.stem.replace('.', '_')}"
        loader = _Loader(name, str(file), self)
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self.name}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def resolve(self, name: str) -> str:
        """The module that an import of this name gives."""
        top = name.partition(".")[0]
        place = self._folder / top
        is_own = top and top != LIBRARY and (Path(f"{place}.py").is_file() or any(place.glob("*.py")))
        return f"{self.name}.{name}" if is_own else name

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if top in aliases.PACKAGES:
            aliases.install()
        resolved = name if level else self.resolve(name)
        module = builtins.__import__(resolved, globals, locals, fromlist, level)
        return module if fromlist or resolved == name else sys.modules[f"{self.name}.{top}"]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, scope: ImportScope) -> None:
        super().__init__(name, path)
        self._scope = scope

    def exec_module(self, module: ModuleType) -> None:
        # Cached bytecode misses an edit within the same second, so the text is compiled, and kept as it was read.
        text = importlib.util.decode_source(self.get_data(self.path))
        linecache.cache[self.path] = (len(text), None, text.splitlines(keepends=True), self.path)
        names = vars(module)
        names["__builtins__"] = vars(builtins) | {"__import__": self._scope._import}
        names["__resolve__"] = self._scope.resolve
        exec(compile(text, self.path, "exec", dont_inherit=True), names)
