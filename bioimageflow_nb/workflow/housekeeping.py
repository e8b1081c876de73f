"""Export a workflow's outputs, and tell a clean-up what the workflow needs."""

from collections.abc import Sequence
from pathlib import Path

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.store import CacheCorruptionError, OutputView, Storage
from bioimageflow_nb.store.outputs.exports import export
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.upkeep.retention import Needs


def needs_of(workflow: str, planner: Planner, keep_runs: int, keep_others: bool) -> Needs:
    if not isinstance(keep_runs, int) or keep_runs < 0:
        raise ValueError(f"keep_runs must be a whole number, 0 or more; got {keep_runs!r}.")
    plan = planner.plan()
    cached = [entry for entry in plan.values() if entry.cached]
    return Needs(
        workflow=workflow,
        nodes=dict.fromkeys(plan),
        records=[
            Selection(each.node_name, str(each.final_result_key), str(each.selected_record_id)) for each in cached
        ],
        unfinished=[recipe.id for name, recipe in planner.recipes.items() if not plan[name].cached],
        keep_runs=keep_runs,
        keep_others=keep_others,
    )


def export_outputs(storage: Storage, workflow: str, view: OutputView, run_id: str | None) -> list[Path]:
    if view.mode == "none":
        raise ValueError("export_outputs needs a mode: 'symlink', 'hardlink', 'copy' or 'pointer'.")
    if view.scope == "latest" and run_id is not None:
        raise ValueError("run_id= chooses what goes to outputs/runs. Add scope='runs' or scope='both'.")
    runs = [run for run in storage.views.runs() if run["workflow"] == workflow or run["run_id"] == run_id]
    if view.scope != "latest":
        run_id = _chosen_run(storage, runs, run_id)
    # From this workflow's own runs: another in the same store may have nodes of the same names.
    latest: dict[str, Selection] = {}
    for run in reversed(runs) if view.scope != "runs" else ():
        latest.update(
            (each.node, each) for each in storage.views.results_of(run["run_id"]) if run["workflow"] == workflow
        )
    return export(storage, view, list(latest.values()), run_id)


def _chosen_run(storage: Storage, runs: Sequence[dict[str, str]], run_id: str | None) -> str:
    known = [run["run_id"] for run in runs]
    if run_id is not None and run_id not in known:
        raise ValueError(f"{storage.root} has no run {run_id!r}. {suggest(run_id, known, 'runs')}")
    chosen = run_id or next((run["run_id"] for run in runs if run["status"] == "succeeded"), None)
    if chosen is None:
        raise CacheCorruptionError(
            f"{storage.root} has no successful run of this workflow. Compute it, or pass run_id=."
        )
    return chosen
