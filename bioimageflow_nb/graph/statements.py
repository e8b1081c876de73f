"""Recognise a statement of a notebook cell when the cell runs again, even after its values were edited."""

import ast
import dis
import linecache
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FrameType


@dataclass(frozen=True)
class Statement:
    """Equal for the calls that one place in a cell makes in each run of that cell."""

    cell: object
    label: object
    occurrence: int


@dataclass
class _Execution:
    token: object = None
    cell: object = None
    calls: Counter[object] = field(default_factory=Counter)


_execution = _Execution()


def current_statement(tool_name: str, node_name: str | None) -> Statement | None:
    """The statement that is calling a tool. None outside a cell: a script's statements run only once."""
    global _execution
    frame = _top_level_frame()
    if frame is None or frame.f_globals.get("__file__") == frame.f_code.co_filename:
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # IPython gives each statement of a cell a frame of its own, and each run of a cell one result.
    result = shell and shell.displayhook.exec_result
    if _execution.token is not (result or frame):
        cell_id = result and result.info.cell_id
        _execution = _Execution(result or frame, cell_id or _assigned_names(frame.f_code, is_part=bool(result)))
    label = node_name or (tool_name, _assignment_target(frame))
    _execution.calls[label] += 1
    return Statement(_execution.cell, label, _execution.calls[label])


def _top_level_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame


def _assigned_names(code: CodeType, is_part: bool) -> frozenset[str]:
    """Stands for a cell where the front end sends no id for it."""
    if is_part:
        cell = "".join(linecache.getlines(code.co_filename))
        code = compile(cell, code.co_filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname.startswith("STORE_"))


def _assignment_target(frame: FrameType) -> str | None:
    following = next((step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti), None)
    return following.argval if following and following.opname in ("STORE_NAME", "STORE_GLOBAL") else None
