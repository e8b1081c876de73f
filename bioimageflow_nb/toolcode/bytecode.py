"""Read what a function does, and the names that it reaches for, from its compiled code.

Compiled code is what really runs. Its source may have been edited since the import, or be gone.
"""

import dis
import functools
import hashlib
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

# These follow the layout of the source, or whether an import was compiled together with the function.
_INCIDENTAL = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME", "NOT_TAKEN"}
_MUTATORS = {"append", "extend", "insert", "add", "update", "pop", "remove", "discard", "clear"}
_NAMED_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"}
_SAVERS = ("to_", "save", "imsave", "imwrite", "write")
_WRITE_MODES = ("w", "wb", "a", "ab")


@dataclass
class CodeSummary:
    """
    Attributes:
        digest: Equal for code that differs only in comments, blank lines, docstring and place.
        globals: The global names that it reads.
        attributes: The attribute names that it reads or imports.
        imports: The modules that it imports, with leading dots for a relative import.
        written: The names of the variables that it may assign or change in place; an attribute's after a dot.
        recalled: The names, in the same form, of the variables that it reads other than to change them.
        texts: Its string literals that may name a file to read.
        opened: The names of the variables that may name one.
    """

    digest: str = ""
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    recalled: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=4096)
def summarize(code: CodeType) -> CodeSummary:
    bytecode = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _INCIDENTAL]
    position = functools.partial(bisect_left, [step.offset for step in steps])
    summary = _names_in(steps, code)

    lines: list[object] = [code.co_varnames, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount]
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(step.argval, CodeType):
            inner = summarize(step.argval)
            lines.append(inner.digest)
            for names in ("globals", "attributes", "imports", "written", "recalled", "texts", "opened"):
                getattr(summary, names).update(getattr(inner, names))
        elif step.opcode in dis.hasjrel:
            lines.append((step.opname, position(step.argval)))
        elif following is None or following.argval != "__firstlineno__":
            operand = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argval
            lines.append((step.opname, operand, step.argrepr if step.opname == "FORMAT_VALUE" else None))
    summary.written -= set(code.co_cellvars) - summary.globals  # Its own locals, which only inner functions share.
    for handler in bytecode.exception_entries:  # type: ignore[attr-defined]
        lines.append((position(handler.start), position(handler.end), position(handler.target)))
    summary.digest = hashlib.sha256(repr(lines).encode()).hexdigest()
    return summary


def _names_in(steps: list[dis.Instruction], code: CodeType) -> CodeSummary:
    summary = CodeSummary()
    is_constructor = code.co_name in ("__init__", "__post_init__")
    changed: list[dis.Instruction] = []
    for number, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            summary.globals.add(step.argval)
        elif step.opname in ("LOAD_ATTR", "IMPORT_FROM"):
            summary.attributes.add(step.argval)
            if step.argval == "setdefault":  # It also reads back.
                summary.written.update(map(_name_of, _loads_at_start(step, steps[:number])))
            elif step.argval in _MUTATORS:
                changed += _loads_at_start(step, steps[:number])
        elif step.opname == "IMPORT_NAME":
            summary.imports.add("." * steps[number - 2].argval + step.argval)
        elif step.opname == "STORE_ATTR" and is_constructor and not _loads_at_start(step, steps[:number]):
            continue  # `self.size = size` fills a new object, and changes none that was there before a run.
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
            summary.written.add(_name_of(step))
        if step.opname in ("STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"):
            changed += _loads_at_start(step, steps[:number])
    summary.written.update(map(_name_of, changed))
    offsets = {step.offset for step in changed}
    summary.recalled = {_name_of(step) for step in steps if step.opname in _NAMED_LOADS and step.offset not in offsets}
    for step in _may_name_a_file_to_read(steps):
        if step.opname == "LOAD_CONST":
            summary.texts.update(_texts_in(step.argval))
        elif step.opname in _NAMED_LOADS:
            summary.opened.add(_name_of(step))
    if not summary.attributes.isdisjoint(("query", "eval")):  # pandas looks up `limit` in "area > @limit".
        texts = (text for step in steps if step.opname == "LOAD_CONST" for text in _texts_in(step.argval))
        named = {name for text in texts for name in re.findall(r"\B@([^\W\d]\w*)", text)}
        summary.globals |= named - {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return summary


def _may_name_a_file_to_read(steps: list[dis.Instruction]) -> Iterator[dis.Instruction]:
    """All but what is compared, and what says where to write: `FOLDER / "qc.png"` in `savefig(FOLDER / "qc.png")`."""
    # The last step that starts at a place ends the expression that starts there.
    last_at = {_start_of(step): number for number, step in enumerate(steps)}
    unread: set[int] = set()
    for number, step in enumerate(steps[:-1]):
        name = step.argval if step.opname in _NAMED_LOADS else ""
        argument_end = last_at[_start_of(steps[number + 1])]
        mode = steps[min(argument_end + 1, len(steps) - 1)]
        is_opened_to_write = name == "open" and mode.opname == "LOAD_CONST" and mode.argval in _WRITE_MODES
        if is_opened_to_write or name.startswith(_SAVERS):
            unread.update(range(number + 1, argument_end + 1))
        if step.opname in ("COMPARE_OP", "CONTAINS_OP") or name in ("write_text", "write_bytes"):
            unread.add(number - 1)
    return (step for number, step in enumerate(steps) if number not in unread)


def _start_of(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _texts_in(constant: object) -> Iterator[str]:
    return (each for each in (constant if isinstance(constant, tuple) else [constant]) if isinstance(each, str))


def _name_of(step: dis.Instruction) -> str:
    return f".{step.argval}" if step.opname.endswith("_ATTR") else step.argval


def _loads_at_start(change: dis.Instruction, steps: list[dis.Instruction]) -> list[dis.Instruction]:
    """The loads that lead to what a step changes: of `log` and `calls` in `log.calls[key].append`."""
    return [step for step in steps if step.opname in _NAMED_LOADS and _start_of(step) == _start_of(change)]
