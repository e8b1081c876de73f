"""What a run leaves in the store beside its results: its lease, its view, the graph and the files for people."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.engine.errors import WorkflowCancelledError
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run_state import paths_in
from bioimageflow_nb.store import CacheCorruptionError
from bioimageflow_nb.store.files import DISK_FULL, PROVENANCE_GRAPH, READ_ONLY, replace_json
from bioimageflow_nb.store.outputs.exports import export
from bioimageflow_nb.store.outputs.views import Selection

if TYPE_CHECKING:
    from bioimageflow_nb.engine.run import Run

_FREE_SPACE = "Free some space, for example with wf.clean(), and run again. Finished rows are kept."


class RunNotes:
    """In a store that cannot be written to, a run leaves no notes and serves only what is cached."""

    def __init__(self, run: "Run") -> None:
        self._run, self._storage = run, run.settings.storage
        recipes = {name: recipe.id for name, recipe in run.recipes.items()}
        data = paths_in([recipe.values for recipe in run.recipes.values() if not recipe.upstream])
        workflow = run.settings.workflow_name
        self._view = self._storage.views.new_run(workflow=workflow, targets=run.targets, recipes=recipes, data=data)
        self._unwritable: OSError | None = None

    @contextlib.contextmanager
    def kept(self, is_noted: bool) -> Iterator[None]:
        """Hold a lease on the store, which a clean-up respects. Unless it `is_noted`, the run leaves no other trace."""
        with contextlib.ExitStack() as stack:
            try:
                self._storage.create()
                stack.enter_context(self._storage.leases.held("run", self._run.scope.lease, **self._view))
                self._storage.leases.wait_for_cleaning(self._run.cancel.is_set)
                if is_noted:
                    self._storage.views.begin_run(self._view)
                    stack.enter_context(self._noting_the_end())
            except OSError as error:
                if error.errno not in (*READ_ONLY, *DISK_FULL):
                    raise
                self._storage.check_format()
                self._unwritable = error
            yield

    def refuse_if_unwritable(self, node: str) -> None:
        if error := self._unwritable:
            advice = _FREE_SPACE if error.errno in DISK_FULL else "Copy the store, or choose another storage_path."
            problem = f"Node '{node}' has to run, but nothing can be written to {self._storage.root}"
            raise OSError(error.errno, f"{problem}: {error.strerror}. {advice}") from error

    def note_result(self, node: str, result: Result, *, cached: bool) -> None:
        if result.place and not self._unwritable:
            selection, folder = Selection(node, *result.place), self._storage.records.record_folder(*result.place)
            self._storage.views.note_result(self._view, selection, folder, cached=cached, complete=result.is_complete)

    @contextlib.contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        status = "failed"
        try:
            yield
            status = "incomplete" if self._run.failures else "succeeded"
        except (WorkflowCancelledError, KeyboardInterrupt, GeneratorExit):
            status = "cancelled"
            raise
        except OSError as error:
            if error.errno in DISK_FULL:
                error.add_note(_FREE_SPACE)
            raise
        finally:
            self._end(status)

    def _end(self, status: str) -> None:
        """What goes wrong here must neither cost the table nor hide the run's own error."""
        storage, run_id, view = self._storage, self._view["run_id"], self._run.settings.output_view
        try:
            storage.memo.save()
            storage.views.end_run(self._view, status)
            replace_json(os.path.join(storage.root, PROVENANCE_GRAPH), self._graph(status))
            if view.mode != "none" and status != "cancelled":
                export(storage, view, storage.views.results_of(run_id), run_id)
        except (OSError, CacheCorruptionError) as error:
            if status in ("succeeded", "incomplete"):
                folder = "views/" if view.mode == "none" else "outputs/"
                warnings.warn(f"The results are stored, but {folder} is not up to date: {error}", stacklevel=1)

    def _graph(self, status: str) -> dict[str, Any]:
        nodes, edges = [], []
        for name, recipe in self._run.recipes.items():
            result = self._run.scope.results.get(name)
            stored = {"result_key": result and result.key, "record_id": result and result.record_id}
            nodes.append({"name": name, **recipe.description, **stored})
            for port, (source, *column) in recipe.inputs.items():
                edges.append({"source": source, "column": next(iter(column), None), "target": name, "input": port})
        run = {"workflow": self._view["workflow"], "run_id": self._view["run_id"], "status": status}
        return {**run, "nodes": nodes, "edges": edges}
