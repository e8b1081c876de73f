"""What a user builds, plans and runs."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from bioimageflow_nb.core import EnvironmentSpec, ProcessingTool
from bioimageflow_nb.core.views import html_of, view_for
from bioimageflow_nb.engine.engines import DefaultEngine, EnvironmentLifetime, SequentialEngine, kept_manager
from bioimageflow_nb.engine.events import Listener
from bioimageflow_nb.engine.history.tracing import files_behind
from bioimageflow_nb.engine.placement import WorkflowEnvironment
from bioimageflow_nb.engine.planning.plan import Plan
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.rows.runner import RowFailure
from bioimageflow_nb.engine.rows.shared_arrays import ReturnedArrays
from bioimageflow_nb.engine.run import OnError, Run, Settings
from bioimageflow_nb.engine.scheduler import run_graph
from bioimageflow_nb.engine.steps import NodeStep, steps_of
from bioimageflow_nb.execution import RunnerConfig
from bioimageflow_nb.execution.environments import WetlandsEnvManager, release_kernel_pool
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.nesting import scope_of, tool_nodes
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.notebook.refreshing import refuse_if_incomplete
from bioimageflow_nb.graph.notebook.tracking import current_line
from bioimageflow_nb.store import InvalidatedSelection, OutputView, Storage
from bioimageflow_nb.store.outputs import links
from bioimageflow_nb.store.upkeep.cleaning import Cleanup, clean
from bioimageflow_nb.store.upkeep.retention import Needs
from bioimageflow_nb.store.upkeep.usage import usage
from bioimageflow_nb.workflow.housekeeping import export_outputs, needs_of
from bioimageflow_nb.workflow.invalidation import invalidate
from bioimageflow_nb.workflow.runs import Activity, activities_of
from bioimageflow_nb.workflow.saving.saveable import Saveable
from bioimageflow_nb.workflow.targets import Targets, with_aggregates, with_defaulted_inputs

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.engine.handle import RunHandle
    from bioimageflow_nb.widgets import WorkflowView
    from bioimageflow_nb.workflow.methods.drafting import Methods

type Inputs = Mapping[str, Any] | None


class Workflow(Saveable):
    """A graph of tools whose results are cached row by row. Tools called inside `with workflow:` join it.

    Args:
        storage_path: The folder for the results. It is made on the first run.
        engine: "auto" runs a tool that has an environment of its own in that, and the others in the kernel.
            "direct" runs all in the kernel, and "wetlands" all but the built-in ones in their environments.
        execution: "parallel" passes each row on as soon as it is done, and runs independent branches side by side.
            "sequential" runs one node at a time.
        on_progress: Called with each `ProgressEvent`, one call at a time.
        max_workers: How many rows run at once: by default one in each branch. With more than one, your own tools run
            in worker processes, unless they declare `thread_safe`. With another `job_type`, how many tasks: by
            default as many as the backend suggests.
        job_type: Where rows run: "local", "subprocess", "slurm" or "dask". `Node.run_on` sets it for one node.
        job_config: The settings of that backend, such as a `SlurmConfig`.
        fingerprint: "content" notices an input file that has changed. "path" trusts its name.
        keep_workers: Keep worker processes, and the models that they have loaded, between runs, even when the cell
            that makes the workflow runs again. They stop on `close`, or with the kernel.
        wetlands_config: The settings of `configure_wetlands`, for this workflow.
        output_view: An `OutputView`, or just its mode: show each node's files under `outputs/` after every run.
    """

    def __init__(
        self,
        storage_path: str | os.PathLike[str] = "./bif_data",
        *,
        name: str = "workflow",
        display_name: str | None = None,
        engine: Literal["auto", "direct", "wetlands"] = "auto",
        execution: Literal["parallel", "sequential"] = "parallel",
        on_progress: Listener | None = None,
        max_workers: int | None = None,
        job_type: str = "local",
        job_config: RunnerConfig | None = None,
        fingerprint: Literal["content", "path"] = "content",
        keep_workers: bool = False,
        wetlands_config: Mapping[str, Any] | None = None,
        output_view: OutputView | Mapping[str, str] | str | None = None,
    ) -> None:
        if not name or "/" in name:
            raise ValueError(f"A workflow's name must not be empty or hold a '/'; got {name!r}.")
        super().__init__()
        self.name = name
        self.display_name = display_name or name
        self.engine = engine
        self.execution = execution
        self.on_progress = on_progress
        self.max_workers = max_workers
        self.job_type = job_type
        self.job_config = job_config
        self.fingerprint = fingerprint
        self.keep_workers = keep_workers
        self.wetlands_config = wetlands_config
        self.output_view = OutputView._of(output_view)
        self._environments: dict[str, WorkflowEnvironment] = {}
        self._shared_arrays = ReturnedArrays()
        self._storage = Storage(storage_path)
        self._typed_path = os.fspath(storage_path)
        self._line = current_line()
        self._failures: list[RowFailure] = []
        self._settings()

    @property
    def storage_path(self) -> Path:
        return Path(self._storage.root)

    @property
    def failures(self) -> "pd.DataFrame":
        """The rows that failed in the last run, with the columns `node`, `row`, `error` and `traceback`."""
        import pandas as pd

        rows = [(each.node, each.row, each.summary, each.traceback) for each in self._failures]
        return pd.DataFrame(rows, columns=["node", "row", "error", "traceback"], dtype="str")

    def compute(
        self,
        *targets: Node | str,
        inputs: Inputs = None,
        dev_mode: bool = False,
        on_error: OnError = "raise",
        engine: DefaultEngine | None = None,
    ) -> Any:
        """Run what the targets need and is not cached.

        Args:
            targets: Nodes, or their names. With none, every node that is not skipped runs.
            inputs: The values of the workflow's inputs, by name.
            dev_mode: Key installed tools by their code as well as by their version.
            on_error: With "continue", a failed row does not stop the others. It is listed in `failures`, left out
                of the result, and tried again by the next run.
            engine: One from `create_engine`, to decide how long the workers live.

        Returns:
            The DataFrame of one target, or a dict of those of several by name. With no target, the outputs
            that `output` declared: an empty table if there are none.
        """
        return self._begin(self._targets(inputs, targets), dev_mode, on_error, engine)[1]()

    def start(
        self,
        *targets: Node | str,
        inputs: Inputs = None,
        dev_mode: bool = False,
        on_error: OnError = "raise",
        engine: DefaultEngine | None = None,
    ) -> "RunHandle":
        """Like `compute`, in the background. Edits that you make meanwhile do not reach the run."""
        from bioimageflow_nb.engine.handle import RunHandle

        run, complete = self._begin(self._targets(inputs, targets), dev_mode, on_error, engine, in_background=True)
        return RunHandle(complete, run.cancel)

    def compute_steps(
        self,
        *targets: Node | str,
        inputs: Inputs = None,
        dev_mode: bool = False,
        on_error: OnError = "raise",
        engine: DefaultEngine | None = None,
    ) -> Iterator[NodeStep]:
        """Like `compute`, yielding each node before it runs. Skipped nodes are yielded too."""
        flat = self._flat(inputs, targets)
        activity = Activity(self, is_stepped=True)
        run = Run(Targets(flat, targets).nodes, self._settings(engine, activity), dev_mode=dev_mode, on_error=on_error)
        activity.enter(run)
        with activity.running():
            yield from (step for step in steps_of(run) if flat.is_step(step.node_name))
        run.warn()

    def cancel(self) -> None:
        """Stop the runs in progress from any thread, even those from before its cell ran again. Finished rows stay."""
        for activity in activities_of(self):
            activity.run.cancel.set()

    def plan(self, dev_mode: bool = False, *, inputs: Inputs = None) -> Plan:
        """Say for each node whether it would run, why, and on how many rows. Nothing is written.

        A node that needs an input which `inputs` lacks has that as its reason.
        """
        flat = FlatGraph(self, inputs, may_lack_inputs=True)
        planner = Planner(flat.steps(), self._settings(), dev_mode=dev_mode, lacking=flat.lacking)
        plan = with_aggregates(with_defaulted_inputs(planner.plan(), flat), flat)
        planner.raise_damage()
        return plan

    def peek(self, node: Node | str, *, inputs: Inputs = None) -> "pd.DataFrame | None":
        """As much of a node's table as is up to date in the store, or None. Nothing runs."""
        result = self._peek(node, inputs)
        return result.table.to_frame() if result else None

    def trace(self, node: Node | str, *, inputs: Inputs = None) -> "pd.DataFrame":
        """The files behind each row of a node's table, with the table's index.

        The column `source` is the input file that the row started from. Each file column of the node and of those
        upstream follows as `<node>.<column>`. A node with no stored rows is computed first.
        """
        flat = self._flat(inputs, [node])
        name, results = flat.node(node).name, self._stored(flat.node(node))
        if name not in results or not (results[name].is_complete or results[name].table.index):
            run, complete = self._begin(Targets(flat, [name]), dev_mode=False, on_error="raise")
            complete()
            results = run.scope.results
        return files_behind(flat.nodes[name], results)

    def invalidate(
        self, node_ids: Node | str | Iterable[Node | str], *, cascade: bool = True, inputs: Inputs = None
    ) -> set[InvalidatedSelection]:
        """Make nodes run again, and with `cascade` those downstream of them. No output file is deleted.

        Where a node's stored result is damaged, only the rows that were lost run again.
        """
        chosen = [node_ids] if isinstance(node_ids, Node | str) else list(node_ids)
        flat = self._flat(inputs, chosen)
        named = [each for node in map(flat.node, chosen) for each in flat.insides.get(node.name, [node])]
        removed = invalidate(named, list(flat.nodes.values()), self._settings(), cascade=cascade)
        self._edited()
        return removed

    def export_outputs(
        self, *, mode: links.Mode | None = None, scope: links.Scope = "latest", run_id: str | None = None
    ) -> list[Path]:
        """Show the stored files under `outputs/`, by node, and return their paths. See `OutputView`. Nothing runs.

        Args:
            mode: By default "symlink", or "copy" where there are no symbolic links, as on most Windows machines.
            run_id: The run for `outputs/runs`. By default the last that succeeded.
        """
        mode = mode or ("symlink" if self._storage.probe_output_view_mode("symlink").supported else "copy")
        return export_outputs(self._storage, self.name, OutputView(mode, scope), run_id)

    def storage_usage(self, *, inputs: Inputs = None) -> "pd.DataFrame":
        """The `files` and `bytes` that each node has in the store, and the `freeable_bytes` that `clean` would free."""
        return usage(self._storage, self._needs(inputs))

    def clean(
        self, *, dry_run: bool = False, keep_runs: int = 1, keep_others: bool = True, inputs: Inputs = None
    ) -> Cleanup:
        """Free this workflow's old results. What it needs now stays, and so does what a run in progress may use.

        Args:
            dry_run: Only say what would go.
            keep_runs: How many of its last runs stay whole. The last result of each node always does.
            keep_others: False frees the results of other workflows too, of other input folders and of removed nodes.
        """
        return clean(self._storage, self._needs(inputs, keep_runs, keep_others), dry_run=dry_run)

    def get_environment(self, target: ProcessingTool | EnvironmentSpec | str) -> WorkflowEnvironment:
        """The settings of an environment's workers, to change in place. Give a tool, its spec or the spec's name."""
        spec = target if isinstance(target, EnvironmentSpec | str) else getattr(target, "environment", None)
        if spec is None:
            raise TypeError(f"Expected a ProcessingTool, an EnvironmentSpec or its name; got {target!r}.")
        name = spec if isinstance(spec, str) else spec.name
        environment = self._environments.setdefault(name, WorkflowEnvironment(name))
        environment._spec = self._specs().get(name, environment.spec) if isinstance(spec, str) else spec
        return environment

    def create_engine(
        self,
        environment_lifetime: EnvironmentLifetime | str = EnvironmentLifetime.EXECUTION,
        env_manager: WetlandsEnvManager | None = None,
    ) -> DefaultEngine:
        """An engine with this workflow's settings, to pass to `compute`."""
        return (DefaultEngine if self.execution == "parallel" else SequentialEngine)(
            {"auto": None, "direct": False, "wetlands": True}[self.engine],
            wetlands_config=self.wetlands_config,
            environment_lifetime=environment_lifetime,
            env_manager=env_manager,
        )

    def close(self) -> None:
        """Free the shared arrays of the tables that were returned, and stop kept workers. It can still run."""
        self._shared_arrays.release()
        release_kernel_pool()
        if manager := self._own_engine().environment_manager:
            for name in self._specs():
                manager.stop(name)

    def show(self, *, inputs: Inputs = None) -> "WorkflowView":
        """The live view: the graph coloured by its plan, progress bars, Run and Cancel."""
        return cast("WorkflowView", view_for("live view")(self, inputs))

    def report(self, path: str | os.PathLike[str], *, inputs: Inputs = None) -> Path:
        """Write one self-contained HTML page: the graph, parameters, versions, failures and thumbnails. No row runs."""
        return cast(Path, view_for("report")(self, path, inputs))

    def methods(self, *targets: Node | str, inputs: Inputs = None) -> "Methods":
        """Draft a paper's methods from what really ran: steps, parameters, versions and citations. Nothing runs.

        It covers the targets and all that they need, or else every node that has a result.
        """
        from bioimageflow_nb.workflow.methods.drafting import methods_of

        return methods_of(self._flat(inputs, targets), targets, self._settings())

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r}: {', '.join(self._nodes) or 'no nodes'}>"

    def _repr_html_(self) -> str:
        return html_of(self)

    def _specs(self) -> dict[str, EnvironmentSpec]:
        tools = (node.tool for node in tool_nodes(self))
        return {tool.environment.name: tool.environment for tool in tools if isinstance(tool, ProcessingTool)}

    def _own_engine(self) -> DefaultEngine:
        if not self.keep_workers or self.engine == "direct":
            return self.create_engine()
        return self.create_engine("external", kept_manager(self.wetlands_config or {}))

    def _needs(self, inputs: Inputs, keep_runs: int = 1, keep_others: bool = True) -> Needs:
        planner = Planner(self._flat(inputs).steps(), self._settings(), dev_mode=False)
        return needs_of(self.name, planner, keep_runs, keep_others)

    def _peek(self, node: Node | str, inputs: Inputs) -> Result | None:
        flat = self._flat(inputs, [node])
        flat.note_use([target := flat.node(node)])
        return self._stored(target).get(target.name)

    def _stored(self, target: Node) -> dict[str, Result]:
        planner = Planner([target], self._settings(), dev_mode=False)
        planner.plan()
        planner.raise_damage()
        return planner.scope.results

    def _flat(self, inputs: Inputs = None, targets: Sequence[Node | str] = ()) -> FlatGraph:
        """The graph as the engine sees it. Targets that were made outside of any workflow join it first."""
        return FlatGraph(self, inputs, [scope_of(self._node(target))[1] for target in targets])

    def _targets(self, inputs: Inputs, named: Sequence[Node | str]) -> Targets:
        flat = self._flat(inputs, named)
        if not named:
            refuse_if_incomplete(self)
        return Targets(flat, named)

    def _blank(self) -> "Workflow":
        blank = Workflow(self._typed_path, name=self.name, engine=self.engine, execution=self.execution)
        blank.display_name, blank._storage = self.display_name, self._storage
        blank.output_view = self.output_view
        return blank

    def _begin(
        self,
        targets: Targets,
        dev_mode: bool,
        on_error: OnError,
        engine: DefaultEngine | None = None,
        *,
        in_background: bool = False,
    ) -> tuple[Run, Callable[[], Any]]:
        """Check the graph and take a snapshot of it. Returns the run, and the function that completes it."""
        activity = Activity(self, in_background=in_background)
        run = Run(targets.nodes, self._settings(engine, activity), dev_mode=dev_mode, on_error=on_error)
        targets.narrow(run)
        activity.enter(run)

        def complete() -> Any:
            with activity.running():
                run_graph(run)
            run.warn()
            return targets.tables(run)

        return run, complete

    def _settings(self, engine: DefaultEngine | None = None, activity: Activity | None = None) -> Settings:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}; got {getattr(self, name)!r}.")
        if not isinstance(engine, DefaultEngine | None):
            raise TypeError(f"engine= takes what wf.create_engine() returns; got {engine!r}.")
        return Settings(
            workflow_name=self.name,
            storage=self._storage,
            by_content=self.fingerprint == "content",
            engine=engine or self._own_engine(),
            environments=self._environments,
            shared_arrays=self._shared_arrays,
            output_view=OutputView._of(self.output_view),
            site=Site(self.job_type, self.job_config, self.max_workers).checked(self._storage.root),
            listeners=(activity or Activity(self)).listeners,
        )


_CHOICES = {
    "engine": ("auto", "direct", "wetlands"),
    "execution": ("parallel", "sequential"),
    "fingerprint": ("content", "path"),
}
