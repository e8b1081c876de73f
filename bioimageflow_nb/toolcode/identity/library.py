"""The code of this library that a tool uses, found in its source so that nothing heavy is imported for a key."""

import ast
import functools
import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, cast

from bioimageflow_nb.toolcode.identity.installed import LIBRARY
from bioimageflow_nb.toolcode.identity.loaded import PROCESS_START_NS, RestartRequiredError, is_outdated

type Name = tuple[str, str | None]  # A module, and one of its names or else the module itself.

_ROOT = Path(__file__).parents[3]
# The code that results come from. The rest only decides when and where it runs.
_FOLDERS = ("tools", "authoring", "blocks", "kernels", "sources", "samples", "graph.alignment", "graph.table_tool")
_COMPUTING = tuple(f"{LIBRARY}.{each}." for each in _FOLDERS)
_SCHEDULING = (f"{LIBRARY}.blocks.distributed.", f"{LIBRARY}.blocks.progress.")


class _Module(NamedTuple):
    """`statements` has those that give each name its value, and under "" those that run for their effect."""

    file: Path
    time: int
    imports: dict[str, Name]
    statements: dict[str, list[ast.stmt]]


def used_by(names: Collection[Name], attributes: set[str]) -> tuple[str, list[str]]:
    """A digest of all that these names lead to, free of comments, and the other packages that it needs.

    Of a module that is named as a whole, the members count that are among `attributes`.
    """
    start = frozenset(names), frozenset(attributes if any(name is None for _, name in names) else ())
    if any(os.stat(module.file).st_mtime_ns != module.time for module in _closure(*start)[2].values()):
        for cached in _closure, _module, _summary:
            cached.cache_clear()
    digest, packages, modules = _closure(*start)
    if any(module.time > PROCESS_START_NS and is_outdated(name, module.time) for name, module in modules.items()):
        raise RestartRequiredError("bioimageflow-nb has changed on disk since it was imported. Restart the kernel.")
    return digest, packages


@functools.lru_cache(maxsize=256)
def _closure(names: frozenset[Name], attributes: frozenset[str]) -> tuple[str, list[str], dict[str, _Module]]:
    pending, seen = [(name, attributes) for name in names], set()
    parts, packages, modules = set(), set(), {}
    while pending:
        if (step := pending.pop()) in seen:
            continue
        seen.add(step)
        (home, name), attributes = step
        if home.partition(".")[0] != LIBRARY:
            packages.add(home.partition(".")[0])
            parts.add(f"{home} {name}")
        elif (module := _module(home)) is None:
            continue
        elif name is None:
            pending += [((home, each), attributes) for each in attributes]
        elif name in module.imports or name not in module.statements:
            pending.append((module.imports.get(name, (f"{home}.{name}", None)), attributes))
        else:
            modules[home] = module
            for statement in (*module.statements[name], *module.statements.get("", ())):
                digest, uses, members = _summary(home, statement)
                parts.add(digest)
                pending += [(each, members) for each in uses]
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest(), sorted(packages), modules


@functools.cache
def _module(name: str) -> _Module | None:
    if name != LIBRARY and (not f"{name}.".startswith(_COMPUTING) or f"{name}.".startswith(_SCHEDULING)):
        return None
    path = _ROOT.joinpath(*name.split("."))
    file = next(filter(Path.is_file, [path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py")]), None)
    if file is None:
        return None
    module = _Module(file, file.stat().st_mtime_ns, {}, {})
    for statement in ast.parse(file.read_bytes()).body:
        if imports := bound_by(statement):
            module.imports.update(imports)
        elif not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"):
            target = getattr(statement, "name", None) or getattr(statement, "targets", [statement])[0]
            target = getattr(target, "target", target)
            bound = target if type(target) is str else getattr(target, "id", "")
            module.statements.setdefault(bound, []).append(statement)
    return module


@functools.cache
def _summary(home: str, statement: ast.stmt) -> tuple[str, set[Name], frozenset[str]]:
    """A statement's digest, the names that it uses, and the attributes that it reads of anything."""
    tokens: list[object] = []
    uses: set[Name] = set()
    attributes: set[str] = set()
    pending: list[object] = [statement]
    while pending:
        match node := pending.pop():
            case ast.Expr(ast.Constant()):  # A docstring.
                continue
            case ast.Name(name) if (
                name in (module := cast(_Module, _module(home))).imports or name in module.statements
            ):
                uses.add((home, name))
            case ast.Attribute(_, attribute):
                attributes.add(attribute)
            case ast.Import() | ast.ImportFrom():  # Another package's is observed, for the rows that get there.
                uses.update(each for _, each in bound_by(node) if each[0].startswith(LIBRARY))
            case ast.Call(ast.Attribute(_, "import_module"), [ast.JoinedStr([_, ast.Constant(str(folder)), _])]):
                uses.update(_all_in(home.rpartition(".")[0] + folder) if folder != "." else ())
        if isinstance(node, list):
            pending += ["end of list", *node]
        else:
            tokens.append(type(node).__name__ if isinstance(node, ast.AST) else node)
            pending += [getattr(node, each) for each in getattr(node, "_fields", ())]
    return hashlib.sha256(repr(tokens).encode()).hexdigest(), uses, frozenset(attributes)


def bound_by(statement: ast.AST) -> list[tuple[str, Name]]:
    """The names that an absolute import binds, and what each stands for."""
    if isinstance(statement, ast.ImportFrom) and not statement.level:
        return [(each.asname or each.name, (statement.module or "", each.name)) for each in statement.names]
    modules = statement.names if isinstance(statement, ast.Import) else ()
    return [(each.asname or each.name.partition(".")[0], (each.name, None)) for each in modules]


def _all_in(package: str) -> list[Name]:
    """For a module that is chosen as the code runs, as a file's reader is."""
    files = _ROOT.joinpath(*package.split(".")).rglob("[!.]*.py")
    homes = (".".join(file.relative_to(_ROOT).with_suffix("").parts).removesuffix(".__init__") for file in files)
    return [(home, name) for home in homes for name in cast(_Module, _module(home)).statements]
