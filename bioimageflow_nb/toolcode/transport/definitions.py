"""Find the source of a function, in a cell or in a file."""

import ast
import copy
import functools
import linecache
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType

type _Node = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class SourceNotFoundError(OSError):
    """A function must travel as its source, and that cannot be found."""


@dataclass(frozen=True)
class Definition:
    """
    Attributes:
        whole: The text of the cell or the file.
        text: The definition as a statement that parses by itself, without its decorators.
        line: Where `text` starts.
        meaning: Equal for definitions that differ only in comments, layout and docstring.
    """

    filename: str
    whole: str
    text: str
    line: int
    meaning: str


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    whole = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = [node for node in _functions_by_line(whole).get(code.co_firstlineno, ()) if _is_source_of(node, code)]
    if not found:
        raise SourceNotFoundError(
            f"The source of {function.__qualname__} is not at {code.co_filename}:{code.co_firstlineno}, and a worker "
            f"needs it. Define it in a cell or a file; if you have edited its file, import that again."
        )
    node = max(found, key=lambda each: each.col_offset)
    if isinstance(node, ast.Lambda):
        text = f"({ast.get_source_segment(whole, node)})"
    else:
        text = "if 1:\n" * bool(node.col_offset) + "\n".join(whole.split("\n")[node.lineno - 1 : node.end_lineno])
    return Definition(code.co_filename, whole, text, node.lineno, _meaning(node))


def meaning_of_file(path: Path) -> str:
    return ast.unparse(ast.parse(path.read_bytes()))


@functools.lru_cache(maxsize=64)
def _functions_by_line(whole: str) -> dict[int, list[_Node]]:
    by_line: dict[int, list[_Node]] = {}
    for node in ast.walk(ast.parse(whole)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            by_line.setdefault(first, []).append(node)
    return by_line


def _is_source_of(node: _Node, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    # A line may hold several lambdas: the right one's body holds every instruction.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    places = [(line, column) for line, _, column, last in code.co_positions() if line and column is not None and last]
    return code.co_name == "<lambda>" and all(start <= place < end for place in places)


def _meaning(node: _Node) -> str:
    if not isinstance(node, ast.Lambda):
        node = copy.copy(node)
        node.body, node.decorator_list = node.body[ast.get_docstring(node) is not None :], []
    return ast.unparse(node)
