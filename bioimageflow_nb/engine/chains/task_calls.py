"""What a task does for a chain. Every such task imports this, so it imports little.

The kernel prepares every call beforehand, as if each node upstream gave one row that names the files it was offered.
Where that turns out otherwise, the task leaves the call out, and the node makes it in its own turn.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.engine.rows.call import Answer, RowCall, RowCalls


class Link(NamedTuple):
    """An input that an earlier call of the same task gives: that stage's depth, and the number of its output."""

    input: str
    depth: int
    output: int
    is_path: bool


class Premises(NamedTuple):
    """What a call rests on. Its answer may be read long after, and counts only if the kernel then finds the same.

    Attributes:
        values: Of the inputs that come from stages of the chain.
        fingerprints: Of its files from outside the workflow.
    """

    values: dict[str, Any]
    fingerprints: list[str]


class Step(NamedTuple):
    call: RowCall
    links: list[Link]
    premises: Premises


class Reply(NamedTuple):
    answer: Answer
    sizes: dict[str, int | None]
    premises: Premises


class NoInput(RuntimeError):
    """The call before this one has failed. As an error, this is tried again by the next run."""


@dataclass
class ChainCalls:
    """The function that tasks map over items. Each is one stage's call for one family, and is journalled by itself.

    Attributes:
        steps: By item, which is the family's number times that of the stages, plus the stage's depth.
    """

    stages: list[RowCalls]
    steps: dict[int, Step]
    keep_going: bool
    _family: int = -1
    _outputs: dict[int, list[Any] | None] = field(default_factory=dict)

    def __call__(self, item: int) -> Reply | None:
        family, depth = divmod(item, len(self.stages))
        if family != self._family:
            self._family, self._outputs = family, {}
        if (step := self._completed(self.steps[item], depth)) is None:
            self._outputs[depth] = None
            return None
        answer, sizes = dataclasses.replace(self.stages[depth], calls={item: step.call})(item)
        self._outputs[depth] = answer.outputs[0][0] if len(answer.outputs[0]) == 1 else None
        return Reply(answer, sizes, step.premises)

    def _completed(self, step: Step, depth: int) -> Step | None:
        values, arguments = dict(step.premises.values), dict(vars(step.call.arguments[0]))
        texts = list(step.call.texts)
        for link in step.links:
            if link.depth not in self._outputs and self.keep_going:
                raise NoInput
            if (outputs := self._outputs.get(link.depth)) is None:
                return None
            value = outputs[link.output]
            if link.is_path and value != values[link.input]:
                return None
            if not link.is_path:
                from bioimageflow_nb.graph.parameters import converter

                try:
                    arguments[link.input] = converter(fields_of(self.stages[depth].tool.Inputs)[link.input])(value)
                except ValueError:
                    return None
                values[link.input] = value
                texts += [value] if type(value) is str else []
        call = step.call._replace(arguments=[Arguments(**arguments)], texts=texts)
        return Step(call, [], step.premises._replace(values=values))

    def __repr__(self) -> str:
        return f"{len(self.steps)} calls of {', '.join(type(stage.tool).__name__ for stage in self.stages)}"
