"""Recognise a statement of a notebook cell when the cell runs again, even after its values were edited."""

import ast
import dis
import linecache
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FrameType

from bioimageflow_nb.toolcode.bytecode import summarize


@dataclass(frozen=True)
class Statement:
    """Equal for the calls that one place in a cell makes in each run of that cell."""

    cell: object
    label: object
    occurrence: int


@dataclass
class _Execution:
    token: object = None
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
        _execution = _Execution(result or frame)
    target = _assignment_target(frame)
    label = node_name or (tool_name, target)
    _execution.calls[label] += 1
    cell = result and result.info.cell_id
    if not cell:
        code = _cell_code(frame.f_code.co_filename) if result else frame.f_code
        # With no id from the front end, a cell is known by the variables that it sets. That is too little for a
        # node that goes into a list: another cell may add to the same list, so there the code must be the same.
        is_told_apart = node_name or (target and not _is_in_loop(frame))
        cell = _assigned_names(code) if is_told_apart else (summarize(code).digest, summarize(frame.f_code).digest)
    return Statement(cell, label, _execution.calls[label])


def _top_level_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame


def _cell_code(filename: str) -> CodeType:
    return compile("".join(linecache.getlines(filename)), filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def _is_in_loop(frame: FrameType) -> bool:
    jumps = (step for step in dis.get_instructions(frame.f_code) if step.opname == "JUMP_BACKWARD")
    return any(jump.argval <= frame.f_lasti < jump.offset for jump in jumps)


def _assigned_names(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname.startswith("STORE_"))


def _assignment_target(frame: FrameType) -> str | None:
    following = next((step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti), None)
    return following.argval if following and following.opname in ("STORE_NAME", "STORE_GLOBAL") else None
