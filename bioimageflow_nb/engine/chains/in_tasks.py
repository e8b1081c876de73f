"""Run a chain as one job of a backend: each task takes its families through all the stages."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.engine.chains.chain import Chain
from bioimageflow_nb.engine.chains.stage import Follower, Stage
from bioimageflow_nb.engine.chains.task_calls import ChainCalls, Link, NoInput, Premises, Reply, Step
from bioimageflow_nb.engine.nodes.row_inputs import names_files
from bioimageflow_nb.engine.rows.task_executor import TaskCalls, own_copy
from bioimageflow_nb.execution.tasks.executor import ItemFailure, NotTried, TaskCounts, run_tasks
from bioimageflow_nb.graph.templates import templates_of
from bioimageflow_nb.store import digest_of

_SCALARS = {bool, int, float, str}


class TaskFlow:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._stages: list[Stage] = []
        for stage in chain.stages:
            if all(each in self._stages for each in stage.upstream) and _can_be_foreseen(stage):
                self._stages.append(stage)
        self._identity = digest_of(list(map(_identity_of, self._stages)))
        self._labels = chain.labels
        self._calls: list[TaskCalls] = []
        self._steps: dict[int, Step] = {}

    def run(self) -> None:
        if len(self._stages) == 1 or not any(any(stage.unsettled.values()) for stage in self._stages):
            return
        # Old answers are of use only while every node still stands by them.
        storage = self._chain.run.scope.storage
        pending = [storage.pending_tasks(stage.job.recipe.id, self._name_of(stage)) for stage in self._stages]
        if not all(each.exists() for each in pending):
            for each in pending:
                each.remove()
        with contextlib.ExitStack() as stack:
            for stage in self._stages:
                self._chain.culprit = stage.name
                executor = self._chain.run.executor_for(stage.job, self._name_of(stage))
                self._calls.append(cast(TaskCalls, stack.enter_context(stage.runner.calling(executor))))
                self._calls[-1].disown_if_changed(files_only=True)
            self._chain.culprit = self._stages[0].name
            self._prepare()
            failures = self._submit() if self._steps and self._chain.may_go_on else []
            for failure in failures:
                self._fail(failure)
            for calls in self._calls:
                calls.keeps_folder = bool(failures)

    def _name_of(self, stage: Stage) -> str:
        return digest_of([self._identity, stage.name])

    def _prepare(self) -> None:
        planned: dict[str, dict[int, int]] = {}  # The row of each stage that a task will call, by family.
        for depth, stage in enumerate(self._stages):
            rows = {family: own[0] for family, own in stage.rows.items() if len(own) == 1 and stage.due(family)}
            rows = {family: row for family, row in rows.items() if self._is_whole(stage, family)}
            if isinstance(stage, Follower):
                with contextlib.suppress(ValueError, LookupError):  # The node's own turn will raise it.
                    rows.update(self._foresee(stage, planned))
            paths = stage.runner.paths_of([list(rows.values())])
            self._calls[depth].files_in_use.enter_context(stage.job.scope.at_hand(paths))
            rows = {family: row for family, row in rows.items() if not self._calls[depth].is_large(row)}
            stage.runner.attempt.name(list(rows.values()))
            planned[stage.name] = {}
            for family, row in rows.items():
                with contextlib.suppress(Exception):  # Likewise.
                    self._steps[family * len(self._stages) + depth] = self._step(stage, family, row, planned)
                    planned[stage.name][family] = row
            if planned[stage.name]:
                stage.runner.begin()

    def _is_whole(self, stage: Stage, family: int) -> bool:
        return stage.job.rows.index[stage.rows[family][0]] == self._labels[family]

    def _foresee(self, stage: Follower, planned: dict[str, dict[int, int]]) -> Iterator[tuple[int, int]]:
        """Add a row for each family that has yet to arrive. It stands in for the real one in the task's call."""
        attempts = [each.runner.attempt.folder for each in self._stages]
        for family in (each for each in range(len(self._labels)) if each not in stage.rows and stage.has_family(each)):
            values = {each.name: self._expected(each, family, planned) for each in stage.upstream}
            if all(values.values()):
                pending = [link.input for link in self._links(stage, family, planned) if not link.is_path]
                arrival = stage.arrival([self._labels[family]], [family], values, pending)
                outside = [path for path in arrival.all_paths() if not path.startswith(tuple(attempts))]
                key = digest_of([self._identity, attempts, stage.name, family])
                yield family, stage.job.add(arrival, [family], stage.files_to_add(outside), [key])[0]

    def _expected(self, stage: Stage, family: int, planned: dict[str, dict[int, int]]) -> list[list[Any]]:
        """The one row that a stage has given, or is likely to give, for a family. Empty if there is no such row."""
        if family in planned[stage.name]:
            offered = stage.runner.attempt.output_paths(planned[stage.name][family])
            return [[str(offered[name]) if name in offered else None for name in fields_of(stage.job.tool.Outputs)]]
        if stage.unsettled.get(family) != 0 or (offspring := stage.offspring(family)).labels != [self._labels[family]]:
            return []
        return offspring.values

    def _links(self, stage: Stage, family: int, planned: dict[str, dict[int, int]]) -> list[Link]:
        return [link for link in self._inputs_of(stage) if family in planned[self._stages[link.depth].name]]

    def _inputs_of(self, stage: Stage) -> Iterator[Link]:
        for name, column in sorted(stage.job.recipe.node.bindings.items()):
            for source in (each for each in stage.upstream if each.name == column.node.name):
                outputs = fields_of(source.job.tool.Outputs)
                number = list(outputs).index(column.column)
                yield Link(name, self._stages.index(source), number, outputs[column.column].is_path)

    def _step(self, stage: Stage, family: int, row: int, planned: dict[str, dict[int, int]]) -> Step:
        links = self._links(stage, family, planned)
        return Step(stage.runner.prepare([row]), links, self._premises(stage, family, row, planned))

    def _premises(self, stage: Stage, family: int, row: int, planned: dict[str, dict[int, int]]) -> Premises:
        values = {
            link.input: self._expected(self._stages[link.depth], family, planned)[0][link.output]
            for link in self._inputs_of(stage)
        }
        return Premises(values, [stage.job.files[path] for path in stage.job.files_of([row])])

    def _submit(self) -> list[ItemFailure]:
        count, run, site = len(self._stages), self._chain.run, self._chain.site
        functions = [
            calls.function([step.call for item, step in self._steps.items() if item % count == depth])
            for depth, calls in enumerate(self._calls)
        ]
        keep_going = self._stages[0].runner.keep_going
        return run_tasks(
            ChainCalls(functions, self._steps, keep_going),
            sorted(self._steps),
            folder=self._calls[0].folder / "chain",
            identity=self._identity,
            job_type=site.job_type,
            config=site.config,
            workers=site.workers,
            on_done=self._receive,
            on_status=self._show,
            on_step=self._report_progress,
            cancel=run.cancel,
            max_failures=None if keep_going else 1,
            together=count,
        )

    def _due(self, item: int) -> tuple[Stage, int, int] | None:
        """The stage, the family and the row, if it has arrived as it was foreseen and is not cached after all."""
        family, depth = divmod(item, len(self._stages))
        stage = self._stages[depth]
        is_due = len(stage.rows.get(family, ())) == 1 and self._is_whole(stage, family) and stage.due(family)
        return (stage, family, stage.rows[family][0]) if is_due else None

    def _receive(self, item: int, reply: Reply | None) -> None:
        if reply and (due := self._due(item)):
            self._take(reply, *due)
        # The task reads the family's temporary files up to its last call, even for rows that prove to be cached.
        family, count = item // len(self._stages), len(self._stages)
        if self._chain.is_settled(family) and self._steps.keys().isdisjoint(range(item + 1, (family + 1) * count)):
            self._chain.close(family)

    def _take(self, reply: Reply, stage: Stage, family: int, row: int) -> None:
        nothing_planned: dict[str, dict[int, int]] = {each.name: {} for each in self._stages}
        # By their text, since NaN does not equal itself.
        if repr(reply.premises) == repr(self._premises(stage, family, row, nothing_planned)):
            self._calls[self._stages.index(stage)].receive(reply.answer._replace(rows=[row]), reply.sizes)
            self._settle(stage, family)

    def _fail(self, failure: ItemFailure) -> None:
        if not isinstance(failure.error, NotTried | NoInput) and (due := self._due(failure.item)):
            stage, family, row = due
            stage.runner.fail([row], own_copy(failure.error))
            self._settle(stage, family)

    def _settle(self, stage: Stage, family: int) -> None:
        stage.unsettled[family] = len(stage.due(family))
        self._chain.note_progress(stage, family)

    def _show(self, counts: TaskCounts) -> None:
        for stage, calls in zip(self._stages, self._calls, strict=True):
            if stage.job.ahead.has_started:
                calls.show(counts)

    def _report_progress(self, item: int, *step: Any) -> None:
        if item in self._steps:
            self._stages[item % len(self._stages)].runner.report_progress(self._steps[item].call.rows[0], *step)


def _identity_of(stage: Stage) -> object:
    job = stage.job
    if not isinstance(stage, Follower):
        return job.work
    inside = {each.name for each in stage.upstream}
    tables = [job.scope.results[name].place or job.scope.lease for name in job.recipe.upstream if name not in inside]
    return job.name, job.recipe.digest, job.recipe.inputs, sorted(job.recipe.node.output_templates.items()), tables


def _can_be_foreseen(stage: Stage) -> bool:
    """Whether the files that a call reads and writes are known before the calls upstream are made."""
    node, inputs = stage.job.recipe.node, fields_of(stage.job.tool.Inputs)
    templates = templates_of(type(stage.job.tool), node.output_templates).values()
    in_names = set().union(*(template.variables for template in templates))
    for source in stage.upstream:
        outputs = fields_of(source.job.tool.Outputs)
        if any(f"column:{name}" in in_names for name in outputs):
            return False
        for name, column in node.bindings.items():
            if column.node.name == source.name and not (output := outputs[column.column]).is_path:
                is_plain = all(kind in _SCALARS for kind in output.types) and not names_files(inputs[name], column)
                if name in in_names or not is_plain:
                    return False
    return True
