"""Read what a function does, and the names that it reaches for, from its compiled code.

Compiled code is what really runs. Its source may have been edited since the import, or be gone.
"""

import dis
import functools
import hashlib
import re
from bisect import bisect_left
from dataclasses import dataclass, field
from types import CodeType

# These follow the layout of the source, or whether an import was compiled together with the function.
_INCIDENTAL = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME", "NOT_TAKEN"}
_MUTATORS = {"append", "extend", "insert", "add", "update", "remove", "discard", "clear"}
_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"}


@dataclass
class CodeSummary:
    """
    Attributes:
        digest: Equal for code that differs only in comments, blank lines, docstring and place.
        globals: The global names that it reads.
        attributes: The attribute names that it reads or imports.
        imports: The modules that it imports, with leading dots for a relative import.
        assigned: The attributes that it may give a new value.
        written: The variables that it may assign or change in place, and after a dot the attributes that it may change.
        recalled: The names, in the same form, of the variables that it reads other than to change them.
        texts: Its string literals.
    """

    digest: str = ""
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    recalled: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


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
            for names in ("globals", "attributes", "imports", "assigned", "written", "recalled", "texts"):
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
            if step.argval in ("setdefault", "pop"):  # These also read back.
                summary.written.update(map(_name, _loads_at_start(step, steps[:number])))
            elif step.argval in _MUTATORS and (step.argval == "append" or _is_statement(step, steps[number:])):
                changed += _loads_at_start(step, steps[:number])
        elif step.opname == "IMPORT_NAME":
            summary.imports.add("." * steps[number - 2].argval + step.argval)
        elif step.opname == "LOAD_CONST":
            constants = step.argval if isinstance(step.argval, tuple) else [step.argval]
            summary.texts.update(each for each in constants if isinstance(each, str))
        elif step.opname == "STORE_ATTR" and is_constructor and not _loads_at_start(step, steps[:number]):
            continue  # `self.size = size` fills a new object, and changes none that was there before a run.
        elif step.opname == "STORE_ATTR":
            summary.assigned.add(step.argval)
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            summary.written.add(_name(step))
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"):
            changed += _loads_at_start(step, steps[:number])
    summary.written.update(map(_name, changed))
    offsets = {step.offset for step in changed}
    summary.recalled = {_name(step) for step in steps if step.opname in _LOADS and step.offset not in offsets}
    if not summary.attributes.isdisjoint(("query", "eval")):  # pandas looks up `limit` in "area > @limit".
        named = {name for text in summary.texts for name in re.findall(r"\B@([^\W\d]\w*)", text)}
        summary.globals |= named - {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return summary


def _loads_at_start(change: dis.Instruction, steps: list[dis.Instruction]) -> list[dis.Instruction]:
    """The loads that lead to what a step changes: of `log` and `calls` in `log.calls[key].append`."""
    return [step for step in steps if step.opname in _LOADS and _start(step) == _start(change)]


def _is_statement(call: dis.Instruction, steps: list[dis.Instruction]) -> bool:
    """Whether a call's result is dropped. Otherwise `add` is more likely to give a sum than to change a set."""
    return any(step.opname == "POP_TOP" and _start(step) == _start(call) for step in steps)


def _name(step: dis.Instruction) -> str:
    return f".{step.argval}" if step.opname.endswith("_ATTR") else step.argval


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
