"""One copy of a tool for each thread, kept between runs with whatever models it has loaded."""

import copy
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from bioimageflow_nb.core.observing.keeping import Keeper
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.toolcode.identity.data import SYNCHRONIZERS

_idle: dict[int, tuple[str, list[ProcessingTool]]] = {}


@contextmanager
def borrowed(tool: ProcessingTool, keeper: Keeper, state: str, count: int) -> Iterator[list[ProcessingTool]]:
    """The copies last while `state` stays the same."""
    if id(tool) not in _idle:
        weakref.finalize(tool, _idle.pop, id(tool), None)
    made_for, instances = _idle.pop(id(tool), (state, []))
    _idle[id(tool)] = (state, [])
    if made_for != state or not instances:
        instances = [keeper.copy_of(tool)]
    shared = {id(value): value for value in vars(tool).values() if isinstance(value, SYNCHRONIZERS)}
    instances += [keeper.copy_of(copy.deepcopy(tool, dict(shared))) for _ in range(count - len(instances))]
    try:
        yield instances[:count]
    finally:
        _idle[id(tool)] = (state, instances)
