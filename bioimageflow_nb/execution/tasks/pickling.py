"""Pickle a function such that a task's tracebacks show its lines, even those of a notebook cell."""

import linecache
import marshal
from types import CodeType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop its file name.
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        return super().reducer_override(value)


def _code(data: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(data)
    if lines:
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code
