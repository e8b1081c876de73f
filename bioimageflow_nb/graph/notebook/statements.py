"""Which variables each statement of a cell reads and sets."""

import ast
import contextlib
import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

_FILLING_METHODS = frozenset({"add", "append", "extend", "insert", "setdefault", "update"})


@dataclass(frozen=True)
class Statement:
    """A loop or an `if` counts as one, while a `with` block has a statement for its head and for each in its body.

    Attributes:
        code: The same whatever the comments and the layout.
        reads: Each variable, with the keys where only one item is read, as in `sweep[8]`.
        reads_later: What the function or the class that it defines reads when it is called.
        changes: The variables of which it may set an item or an attribute.
        only_fills: Those of them that it does nothing else with, as in `made.append(...)`.
    """

    lines: range
    text: str
    code: str
    reads: dict[str, tuple[object, ...]]
    reads_later: frozenset[str]
    sets: frozenset[str]
    changes: frozenset[str]
    only_fills: frozenset[str]
    is_definition: bool


def statements_of(source: str) -> list[Statement]:
    """
    >>> [(each.reads, set(each.sets)) for each in statements_of("with wf:\\n    a = f(per[8], [s for s in b])")]
    [({'wf': ()}, set()), ({'wf': (), 'f': (), 'per': (8,), 'b': ()}, {'a'})]
    """
    try:
        return list(_flattened(ast.parse(source).body, source.split("\n"), {}))
    except (SyntaxError, ValueError, RecursionError):
        return []  # The shell reports it.


def _flattened(body: list[ast.stmt], source: list[str], around: dict[str, tuple[object, ...]]) -> Iterator[Statement]:
    for tree in body:
        first = min([tree.lineno, *(each.lineno for each in getattr(tree, "decorator_list", ()))])
        text = source[tree.lineno - 1].strip()
        if isinstance(tree, ast.With):
            lines = range(first, max(first + 1, tree.body[0].lineno))
            head = _statement(ast.With(tree.items, [ast.Pass()]), lines, text, around)
            yield head
            yield from _flattened(tree.body, source, head.reads | dict.fromkeys(head.sets, ()))
        else:
            yield _statement(_within_magic(tree), range(first, (tree.end_lineno or first) + 1), text, around)


def _within_magic(tree: ast.stmt) -> ast.stmt:
    """The Python that `%time` or `%%capture` runs, which the shell has turned into text."""
    match tree:
        case ast.Expr(ast.Call(ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [*_, ast.Constant(str(code))])):
            with contextlib.suppress(SyntaxError):
                return ast.If(ast.Name("__name__", ast.Load()), ast.parse(code).body or [ast.Pass()], [])
    return tree


def _statement(tree: ast.stmt, lines: range, text: str, around: dict[str, tuple[object, ...]]) -> Statement:
    source = ast.unparse(ast.fix_missing_locations(tree))
    code = compile(source, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    is_definition = isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
    mentions: dict[str, list[ast.Name]] = {}
    for each in parents:
        if isinstance(each, ast.Name):
            mentions.setdefault(each.id, []).append(each)
    reads, later, sets = dict(around), set(), set()
    for step, is_in_function in _steps(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in sets:
            if is_in_function and is_definition:
                later.add(step.argval)
            else:
                keys = {_keys(each, parents) for each in mentions.get(step.argval, ())}
                reads.setdefault(step.argval, keys.pop() if len(keys) == 1 else ())
        elif step.opname in ("STORE_NAME", "STORE_GLOBAL") and is_in_function is None:
            sets.add(step.argval)
    filling = {name: [_is_filled(each, parents) for each in mentions.get(name, ())] for name in reads}
    changes = frozenset(name for name, found in filling.items() if any(found))
    only_fills = frozenset(name for name in changes if all(filling[name]))
    return Statement(lines, text, source, reads, frozenset(later), frozenset(sets), changes, only_fills, is_definition)


def _steps(code: CodeType, is_in_function: bool | None = None) -> Iterator[tuple[dis.Instruction, bool | None]]:
    """In the order in which Python takes them. The flag is None at the top, and False in the body of a class."""
    for step in dis.get_instructions(code):
        yield step, is_in_function
        if isinstance(step.argval, CodeType):
            yield from _steps(step.argval, is_in_function or bool(step.argval.co_flags & inspect.CO_OPTIMIZED))


def _keys(tree: ast.AST, parents: dict[ast.AST, ast.AST]) -> tuple[object, ...]:
    match parents.get(tree):
        case ast.Subscript(slice=ast.Constant(key), ctx=ast.Load()) as item:
            return (key, *_keys(item, parents))
    return ()


def _is_filled(tree: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    part = parents.get(tree)
    if not isinstance(part, ast.Subscript | ast.Attribute) or part.value is not tree:
        return False
    is_stored = not isinstance(part.ctx, ast.Load) or getattr(part, "attr", None) in _FILLING_METHODS
    return is_stored or _is_filled(part, parents)
