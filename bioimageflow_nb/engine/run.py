"""One execution of a graph."""

import contextlib
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.observing import listening
from bioimageflow_nb.core.text.secrets import conceal_error, concealed
from bioimageflow_nb.core.tool import ProcessingTool, RowConsumption
from bioimageflow_nb.engine.chains.chain import Chain
from bioimageflow_nb.engine.chains.in_kernel import Flow
from bioimageflow_nb.engine.engines import DefaultEngine
from bioimageflow_nb.engine.errors import DisabledNodeError, WorkflowCancelledError
from bioimageflow_nb.engine.events import Emitter, Listener, ProgressEvent, Status
from bioimageflow_nb.engine.history.run_notes import RunNotes
from bioimageflow_nb.engine.nodes.collective import CollectiveJob
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.recipes import Recipe, recipes_for, skipped_nodes
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.nodes.table_job import TableJob
from bioimageflow_nb.engine.placement import WorkflowEnvironment, launch_for
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.rows.local_executor import UNLIMITED, local_executor
from bioimageflow_nb.engine.rows.runner import Executor, RowFailure, RowRunner
from bioimageflow_nb.engine.rows.shared_arrays import ReturnedArrays
from bioimageflow_nb.engine.run_state import RunState
from bioimageflow_nb.execution import Cancelled
from bioimageflow_nb.execution.environments import EnvironmentBuildError, Launch, WorkerPool
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.store import OutputView, Storage

if TYPE_CHECKING:
    import pandas as pd

type OnError = Literal["raise", "continue"]
_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a workflow tells the engine."""

    workflow_name: str
    storage: Storage
    by_content: bool
    engine: DefaultEngine
    environments: Mapping[str, WorkflowEnvironment]
    shared_arrays: ReturnedArrays
    site: Site
    listeners: Callable[[], Iterable[Listener]]
    output_view: OutputView

    @property
    def max_workers(self) -> int:
        """For the nodes that run here. On a cluster, the workflow's number is that of its tasks."""
        return (self.site.job_type == "local" and self.site.workers) or 1

    @property
    def has_worker_limit(self) -> bool:
        return self.site.job_type == "local" and self.site.workers is not None

    @property
    def branches(self) -> int:
        """How many may be at work side by side. Each holds images in memory, so a wide graph does not start all."""
        return max(4, self.max_workers)


def make_job(recipe: Recipe, scope: RunState) -> RowJob | TableJob:
    if not isinstance(tool := recipe.node.tool, ProcessingTool):
        return TableJob(recipe, scope)
    return (CollectiveJob if tool.row_consumption is RowConsumption.COLLECTIVE else RowJob)(recipe, scope)


def _may_open_files(tool: DataFrameTool) -> bool:
    return not (tool.run_in_plan or type(tool).__module__.startswith("bioimageflow_nb.tools.tables."))


class Run:
    """Checks the graph and takes a snapshot of it when it is made. Its nodes are run inside `with run.open()`."""

    def __init__(self, targets: Sequence[Node], settings: Settings, *, dev_mode: bool, on_error: OnError) -> None:
        if on_error not in ("raise", "continue"):
            raise ValueError(f"on_error must be 'raise' or 'continue'; got {on_error!r}.")
        settings.engine._refuse_if_closed()
        self.settings = settings
        self.nodes = in_order(targets)
        self.skipped = skipped_nodes(self.nodes)
        self.targets = [node.name for node in targets if node.name not in self.skipped]
        self.returned = set(self.targets)  # The nodes whose tables the caller gets.
        runnable = [node for node in self.nodes if node.name not in self.skipped]
        self.recipes = recipes_for(runnable, settings.storage.codec, dev_mode, settings.engine._use_wetlands)
        self.scope = RunState(
            settings.storage, [each.id for each in self.recipes.values()], by_content=settings.by_content
        )
        self.cancel = threading.Event()
        self.failures: list[RowFailure] = []
        self._keep_going = on_error == "continue"
        self._emit = Emitter(settings.listeners)
        self._launches = self._plan_launches()
        self._slots = threading.Semaphore(settings.max_workers) if settings.has_worker_limit else UNLIMITED

    def keep_only_needed(self) -> None:
        """Leave out the nodes that only a skipped target needs."""
        needed = in_order(self.recipes[name].node for name in self.targets)
        self.recipes = {node.name: self.recipes[node.name] for node in needed}

    def refuse_if_skipped(self, names: Sequence[str]) -> None:
        if names and all(name in self.skipped for name in names):
            cause = self.skipped[names[0]]
            why = "is disabled" if cause == names[0] else f"needs '{cause}', which is disabled"
            raise DisabledNodeError(f"Node '{names[0]}' {why}. Call wf.enable({cause!r}).")

    @contextlib.contextmanager
    def open(self, *, is_noted: bool = True) -> Iterator[None]:
        self.notes = RunNotes(self)
        with self.notes.kept(is_noted), listening(), contextlib.ExitStack() as running:
            running.callback(self.settings.engine._end_execution)
            running.callback(self.scope.rows_at_work.close)
            if any(recipe.node._is_temporary for recipe in self.recipes.values()):
                from bioimageflow_nb.engine.temporary.files import TemporaryFiles

                self.scope.temporary = running.enter_context(contextlib.closing(TemporaryFiles(self)))
            yield

    def prepare(self, name: str) -> NodeJob | None:
        """Serve a node from its record. Where it has none, return the job that is left to execute."""
        with self._reporting_failure(name):
            if self.cancel.is_set():
                raise Cancelled
            job = make_job(self.recipes[name], self.scope)
            with self._reading_tables(job, is_lookup=True):
                result = job.lookup()
            if result is None:
                return job
            self._hand_on(job, result, cached=True)
        self._announce(job, result, "cached")
        return None

    def _reading_tables(self, job: NodeJob, *, is_lookup: bool) -> contextlib.AbstractContextManager[None]:
        """A table tool may open any file that its tables name. One that runs every time does so as it is looked up."""
        files = self.scope.temporary
        if files and isinstance(job, TableJob) and job.tool.volatile == is_lookup and _may_open_files(job.tool):
            return files.at_hand(path for name in job.upstream for path in files.named_by(name))
        return contextlib.nullcontext()

    def execute(self, job: NodeJob) -> None:
        with self._reporting_failure(job.name):
            if self.cancel.is_set():
                raise Cancelled
            self.notes.refuse_if_unwritable(job.name)
            if isinstance(job, TableJob):
                self._emit(ProgressEvent(job.name, "started", result_key=job.key))
                with self._reading_tables(job, is_lookup=False):
                    result = job.execute()
                return self._finish(job, result)
            assert isinstance(job, RowJob)
            runner = self.runner_for(job)
            try:
                runner.run(self.executor_for(job))
            finally:
                self.failures += runner.failures
            if not runner.failures:
                return self._finish(job, job.finish())
        if not self._keep_going:
            raise runner.failures[0].error
        self._hand_on(job, job.finish(), cached=False)
        return runner.report("failed", message=f"{len(runner.failures)} of {len(job.done)} rows failed")

    def flow(self, chain: Chain) -> None:
        """Run the rows of a chain. Its nodes are still to be executed, and then have little or nothing left to do."""
        try:
            if self.cancel.is_set():
                raise Cancelled
            self.notes.refuse_if_unwritable(chain.culprit)
            chain.assemble()
            if chain.site.job_type == "local":
                Flow(chain).run()
            else:
                from bioimageflow_nb.engine.chains.in_tasks import TaskFlow

                TaskFlow(chain).run()
        except BaseException:
            self._abandon(chain, chain.culprit)
            with self._reporting_failure(chain.culprit):
                raise
        for stage in chain.stages:
            stage.hand_over()
        if not chain.may_go_on and (first := chain.first_failure):
            try:
                self._publish_what_is_whole(chain)
            finally:
                self._abandon(chain, first.node)
            raise first.error

    def _publish_what_is_whole(self, chain: Chain) -> None:
        for stage in chain.stages:
            is_ready = all(name in self.scope.results for name in stage.job.recipe.upstream)
            if is_ready and stage.is_whole(len(chain.families)) and not self.cancel.is_set():
                job = stage.job if stage.job in chain.heads else self.prepare(stage.name)
                if isinstance(job, RowJob) and not job.missing():
                    self.execute(job)

    def _abandon(self, chain: Chain, culprit: str) -> None:
        for stage in chain.stages:
            self.failures += stage.runner.failures if hasattr(stage, "runner") else []
            if stage.job.ahead.has_started and stage.name != culprit and stage.name not in self.scope.results:
                self._emit(ProgressEvent(stage.name, "cancelled"))

    def runner_for(self, job: RowJob) -> RowRunner:
        return RowRunner(job, self._emit, self.cancel, self._keep_going)

    def pool_for(self, job: NodeJob) -> WorkerPool | None:
        """The workers of a node's environment, which is built if need be. None for a node that runs in the kernel."""
        manager = self.settings.engine.environment_manager
        if not (isinstance(job, RowJob) and job.recipe.shipment and manager):
            return None

        def report(message: str) -> None:
            self._emit(ProgressEvent(job.name, "row_progress", total_rows=job.total, message=message))

        spec = job.tool.environment
        try:
            return manager._pool(spec, self._launches[spec.name], report, self.cancel)
        except EnvironmentBuildError as error:
            error.args = (f"{type(job.tool).__name__} (node '{job.name}') cannot run. {error}",)
            raise

    def frame(self, name: str) -> "pd.DataFrame":
        """The table of a node that is done, as the user gets it."""
        frame = self.scope.results[name].table.to_frame()
        outputs = (field for each in self.recipes.values() for field in fields_of(each.node.tool.Outputs).values())
        return self.settings.shared_arrays.restore(frame) if any(field.is_shared for field in outputs) else frame

    def warn(self) -> None:
        """Pass on what the tools had to say, and say which rows are missing."""
        messages = [f"{name}: {notice}" for name, result in self.scope.results.items() for notice in result.notices]
        if self.failures:
            first, count = self.failures[0], len(self.failures)
            messages.append(
                f"{count} {'row' if count == 1 else 'rows'} failed, so the result is incomplete: see wf.failures. "
                f"The first was '{first.row}' in node '{first.node}', with {first.summary}"
            )
        for message in messages:
            warnings.warn(concealed(message), skip_file_prefixes=(_PACKAGE,), stacklevel=2)

    def site_of(self, recipe: Recipe) -> Site:
        own, shared = recipe.node._site, self.settings.site
        site = own._replace(workers=own.workers or shared.workers) if own and own.job_type == shared.job_type else own
        resources = cast(ProcessingTool, recipe.node.tool).resources
        return (site or shared).checked(self.settings.storage.root).with_resources(resources)

    def workers_of(self, recipe: Recipe) -> int:
        """For a node that runs here."""
        launch = self._launches[cast(ProcessingTool, recipe.node.tool).environment.name] if recipe.shipment else None
        return len(launch.variables) if launch else self.site_of(recipe).workers or 1

    def executor_for(self, job: RowJob, identity: str | None = None) -> Executor:
        site = self.site_of(job.recipe)
        if site.job_type != "local":
            from bioimageflow_nb.engine.rows.task_executor import task_executor

            return lambda runner: task_executor(runner, site, lambda: self.pool_for(job), identity)
        workers = self.workers_of(job.recipe)
        # A node or an environment that was given more workers than the workflow has them to itself.
        slots = self._slots if workers <= self.settings.max_workers else UNLIMITED
        return lambda runner: local_executor(runner, workers, lambda: self.pool_for(job), slots)

    def _plan_launches(self) -> dict[str, Launch]:
        sharing: dict[str, list[ProcessingTool]] = {}
        for recipe in self.recipes.values():
            if recipe.shipment and isinstance(tool := recipe.node.tool, ProcessingTool):
                sharing.setdefault(tool.environment.name, []).append(tool)
        chosen, workers = self.settings.environments, self.settings.max_workers
        return {
            name: launch_for(chosen.get(name) or WorkflowEnvironment(name), tools, workers)
            for name, tools in sharing.items()
        }

    def _hand_on(self, job: NodeJob, result: Result, *, cached: bool) -> None:
        if not result.is_complete:
            result = job.store_partial(result)
        self.scope.add(job.name, result)
        self.notes.note_result(job.name, result, cached=cached)
        if self.scope.temporary:
            self.scope.temporary.node_is_done(job.name)

    def _finish(self, job: NodeJob, result: Result) -> None:
        self._hand_on(job, result, cached=False)
        self._announce(job, result, "completed")

    def _announce(self, job: NodeJob, result: Result, status: Status) -> None:
        name, rows = job.name, result.rows
        self._emit(
            ProgressEvent(name, status, 0, rows, result_key=result.key, record_id=result.record_id, rows_done=rows)
        )

    @contextlib.contextmanager
    def _reporting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            self._emit(ProgressEvent(name, "cancelled"))
            raise WorkflowCancelledError(f"The run was cancelled at node '{name}'. Finished rows are kept.") from None
        except KeyboardInterrupt:
            self._emit(ProgressEvent(name, "cancelled"))
            raise
        except Exception as error:
            conceal_error(error)
            text = "".join(traceback.format_exception(error))
            self._emit(ProgressEvent(name, "failed", message=f"{type(error).__name__}: {error}", traceback=text))
            raise
