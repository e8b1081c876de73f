"""Find the row nodes that can work on one stream of rows."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.engine.chains.growing import GrowingJob
from bioimageflow_nb.engine.chains.stage import Follower, Stage, passes_rows_on
from bioimageflow_nb.engine.events import logger_of
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.nodes.row_table import input_lineage
from bioimageflow_nb.engine.rows.runner import RowFailure
from bioimageflow_nb.engine.run_state import paths_in
from bioimageflow_nb.graph.alignment import Lineage

if TYPE_CHECKING:
    from bioimageflow_nb.engine.run import Run


class Chain:
    """Nodes whose inputs are done, and the row nodes downstream that need nothing else but finished tables.

    Attributes:
        stages: Each after those that it reads.
        families: The number of each row that the heads have, by its label.
        culprit: The node in which an error that belongs to no row has struck.
    """

    def __init__(self, run: "Run", heads: list[RowJob], followers: list[Recipe]) -> None:
        self.run, self.heads, self.culprit = run, heads, heads[0].name
        self.site = run.site_of(heads[0].recipe)
        self.labels = list(dict.fromkeys(label for job in heads for label in job.rows.index))
        self.families = {label: number for number, label in enumerate(self.labels)}
        self.stages = [Stage(job) for job in heads]
        self.first_failure: RowFailure | None = None
        self._followers = followers

    def assemble(self) -> None:
        """Give each stage its runner and its cached rows."""
        for recipe in self._followers:
            try:
                self.stages.append(self._follower(recipe))
            except Exception as error:
                logger_of(recipe.name).debug("%s waits for whole tables: %s", recipe.name, error)
        # All must begin in one generation, or each would empty the caches of the others.
        for stage in self.stages:
            stage.job.refresh_memory()
        for stage in self.stages:
            stage.runner = self.run.runner_for(stage.job)
            stage.seed(self.families)

    def note_progress(self, stage: Stage, family: int) -> None:
        """Pass on what a stage has just settled."""
        self.first_failure = self.first_failure or next(iter(stage.runner.failures), None)
        for each in self.stages:
            each.admit([family])

    def is_settled(self, family: int) -> bool:
        return not any(stage.unsettled.get(family) for stage in self.stages)

    def close(self, family: int) -> None:
        """Let the temporary files of a settled family go, but for those that a node passes on."""
        if not (temporary := self.run.scope.temporary):
            return
        read, passed_on = set[str](), set[str]()
        for stage in self.stages:
            for row in stage.rows.get(family, ()):
                read.update(own := stage.job.rows.paths(row))
                result = stage.job.done[row]
                passed_on.update(asset.path for asset in (result.assets if result else ()) if asset.path in own)
        done = {*self.run.scope.results, *(stage.name for stage in self.stages if family in stage.rows)}
        temporary.family_is_done(self.labels[family], read - passed_on, done.__contains__)

    @property
    def may_go_on(self) -> bool:
        return all(stage.runner.may_go_on for stage in self.stages)

    def _follower(self, recipe: Recipe) -> Follower:
        job = GrowingJob(recipe, self.run.scope, [each.name for each in self.heads], len(self.families))
        if any(_may_fill(stage.job.recipe, job.constant_files) for stage in self.stages):
            raise ValueError("It reads a folder that a node before it may write to.")
        if any(self._displaces(stage.job.recipe, recipe) for stage in self.stages):
            raise ValueError("A worker would have to load its tool anew for each row.")
        upstream = [stage for stage in self.stages if stage.name in recipe.upstream]
        return Follower(job, upstream, _lineage(self.heads[0]), self.families)

    def _displaces(self, one: Recipe, other: Recipe) -> bool:
        """A worker holds one version of each class of tools, with the models that it has loaded."""
        names = {(type(each.node.tool).__module__, type(each.node.tool).__qualname__) for each in (one, other)}
        if len(names) > 1 or one.identity.digest == other.identity.digest or self.site.job_type != "local":
            return False
        return bool(other.shipment) or (self.run.workers_of(other) > 1 and not other.node.tool.thread_safe)


def chain_from(run: "Run", job: NodeJob, others: Iterable[NodeJob]) -> Chain | None:
    """The chain that `job` heads, together with those of the `others` whose rows meet its own further down."""
    with contextlib.suppress(Exception):  # The node's own turn will raise it.
        if not (isinstance(job, RowJob) and _may_lead(run, job)):
            return None
        needs = _needs(run, job.recipe)
        partners = [each for each in others if isinstance(each, RowJob) and _is_alike(run, each, job)]
        origins = {each.name: {each.name} for each in (job, *partners)}
        for name, recipe in run.recipes.items():
            inside = [each for each in recipe.upstream if each not in run.scope.results]
            is_fed = inside and all(each in origins and _passes_on(run.recipes[each]) for each in inside)
            if is_fed and _works_by_row(recipe) and not _delivers(recipe) and _needs(run, recipe) == needs:
                origins[name] = set().union(*(origins[each] for each in inside))
        linked = {job.name}
        while (wider := linked.union(*(each for each in origins.values() if each & linked))) != linked:
            linked = wider
        followers = [run.recipes[name] for name, each in origins.items() if name not in each and each <= linked]
        heads = [each for each in (job, *partners) if each.name in linked]
        frees_files = needs is None and any(run.recipes[name].node._is_temporary for name in job.recipe.upstream)
        # In the kernel, a single row gains nothing. In a queue, it saves the later waits.
        if (followers or frees_files) and (needs is not None or sum(len(each.missing()) for each in heads) > 1):
            return Chain(run, heads, followers)
    return None


def _may_lead(run: "Run", job: RowJob) -> bool:
    if not _works_by_row(job.recipe) or job.ahead.is_quick:
        return False
    return _needs(run, job.recipe) is not None or len(job.rows.index) > 1


def _is_alike(run: "Run", job: RowJob, other: RowJob) -> bool:
    """Whether both run in the same place, on rows whose labels mean the same."""
    if not _works_by_row(job.recipe) or _needs(run, job.recipe) != _needs(run, other.recipe):
        return False
    ours, theirs = _lineage(job), _lineage(other)
    return ours.root == theirs.root and [each.node for each in ours.splits] == [each.node for each in theirs.splits]


def _needs(run: "Run", recipe: Recipe) -> object:
    """Equal for nodes that can share a task. None in the kernel, where each node has workers of its own."""
    site = run.site_of(recipe)
    environment = cast(ProcessingTool, recipe.node.tool).environment.name if recipe.shipment else None
    return None if site.job_type == "local" else (site, environment)


def _works_by_row(recipe: Recipe) -> bool:
    return isinstance(recipe.node.tool, ProcessingTool) and not is_batch_tool(type(recipe.node.tool))


def _delivers(recipe: Recipe) -> bool:
    """Whether it writes outside the store, under names that are known to be distinct only with all rows at hand."""
    return any(recipe.values.get(name) for name in getattr(recipe.node.tool, "_destinations", ()))


def _passes_on(recipe: Recipe) -> bool:
    return passes_rows_on(cast(ProcessingTool, recipe.node.tool))


def _lineage(job: RowJob) -> Lineage:
    return input_lineage(job, job.rows.upstream)


def _may_fill(writer: Recipe, read: Iterable[str]) -> bool:
    """Whether a node is told of a folder, or of a file to come, that overlaps with one of these."""
    told: Sequence[Path] = [Path(path) for path in paths_in(writer.values) if not os.path.isfile(path)]
    return any(Path(path).is_relative_to(each) or each.is_relative_to(path) for path in read for each in told)
