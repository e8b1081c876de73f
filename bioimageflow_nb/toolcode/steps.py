"""What one step of compiled code names, and where in the source it starts."""

import dis
from collections.abc import Iterator

NAMED_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"}


def name_of(step: dis.Instruction) -> str:
    """An attribute's name comes after a dot."""
    return f".{step.argval}" if step.opname.endswith("_ATTR") else step.argval


def start_of(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def texts_in(steps: list[dis.Instruction]) -> Iterator[str]:
    """The string literals, also those in a literal tuple."""
    for constant in (step.argval for step in steps if step.opname == "LOAD_CONST"):
        yield from (each for each in (constant if isinstance(constant, tuple) else [constant]) if isinstance(each, str))
