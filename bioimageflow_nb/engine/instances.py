"""One instance of a tool for each thread, kept between runs with whatever models it has loaded."""

import copy
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.toolcode.values import SYNCHRONIZERS

_idle: dict[int, tuple[str, list[ProcessingTool]]] = {}


@contextmanager
def borrowed(tool: ProcessingTool, state: str, count: int) -> Iterator[list[ProcessingTool]]:
    """Copies of a tool. The original never runs, since what it gained would change its identity."""
    if id(tool) not in _idle:
        weakref.finalize(tool, _idle.pop, id(tool), None)
    made_for, instances = _idle.pop(id(tool), (state, []))
    _idle[id(tool)] = (state, [])
    if made_for != state or not instances:
        instances = [_first_copy(tool)]
    shared = {id(value): value for value in vars(tool).values() if isinstance(value, SYNCHRONIZERS)}
    instances += [copy.deepcopy(tool, dict(shared)) for _ in range(count - len(instances))]
    try:
        yield instances[:count]
    finally:
        _idle[id(tool)] = (state, instances)


def _first_copy(tool: ProcessingTool) -> ProcessingTool:
    """It shares the tool's attributes but for the dicts, in which a model would outlive the copy that loaded it."""
    twin = copy.copy(tool)
    vars(twin).update({name: dict(value) for name, value in vars(tool).items() if type(value) is dict})
    return twin
