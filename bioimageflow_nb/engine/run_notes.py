"""What a run leaves in the store beside its results: its lease, its view, the graph and the files for people."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.engine.errors import WorkflowCancelledError
from bioimageflow_nb.engine.scope import paths_in
from bioimageflow_nb.store import CacheCorruptionError
from bioimageflow_nb.store.exports import export
from bioimageflow_nb.store.files import PROVENANCE_GRAPH, replace_json

if TYPE_CHECKING:
    from bioimageflow_nb.engine.run import Run


@contextlib.contextmanager
def noted(run: "Run") -> Iterator[dict[str, Any]]:
    """Hold a lease on the store, which a clean-up respects. Yields the run's view."""
    storage, workflow = run.settings.storage, run.settings.workflow_name
    recipes = {name: recipe.id for name, recipe in run.recipes.items()}
    data = paths_in([recipe.values for recipe in run.recipes.values() if not recipe.upstream])
    view = storage.views.new_run(workflow=workflow, targets=run.targets, recipes=recipes, data=data)
    with storage.leases.held("run", run.scope.lease, **view):
        storage.leases.wait_for_cleaning(run.cancel.is_set)
        storage.views.begin_run(view)
        status = "failed"
        try:
            yield view
            status = "incomplete" if run.failures else "succeeded"
        except (WorkflowCancelledError, KeyboardInterrupt, GeneratorExit):
            status = "cancelled"
            raise
        finally:
            storage.memo.save()
            storage.views.end_run(view, status)
            replace_json(os.path.join(storage.root, PROVENANCE_GRAPH), _graph(run, view["run_id"], status))
            if run.settings.output_view.mode != "none" and status != "cancelled":
                _show_outputs(run, view["run_id"])


def _graph(run: "Run", run_id: str, status: str) -> dict[str, Any]:
    nodes, edges = [], []
    for name, recipe in run.recipes.items():
        result = run.scope.results.get(name)
        stored = {"result_key": result and result.key, "record_id": result and result.record_id}
        nodes.append({"name": name, **recipe.description, **stored})
        for port, (source, *column) in recipe.inputs.items():
            edges.append({"source": source, "column": next(iter(column), None), "target": name, "input": port})
    return {"workflow": run.settings.workflow_name, "run_id": run_id, "status": status, "nodes": nodes, "edges": edges}


def _show_outputs(run: "Run", run_id: str) -> None:
    storage = run.settings.storage
    try:
        export(storage, run.settings.output_view, storage.views.results_of(run_id), run_id)
    except (OSError, CacheCorruptionError) as error:
        warnings.warn(f"The results are stored, but outputs/ is not up to date: {error}", stacklevel=1)
