"""Find the stored result of each node, and with it what the node really ran with."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.core.text.secrets import without_secrets
from bioimageflow_nb.engine.nodes.recipes import Recipe, recipes_for, skipped_nodes
from bioimageflow_nb.engine.planning.reasons import recipe_changes
from bioimageflow_nb.engine.run import Settings
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.store import Record, Storage
from bioimageflow_nb.toolcode.identity.installed import LIBRARY


@dataclass(frozen=True)
class Step:
    recipe: Recipe
    record: Record

    @property
    def picks_channel(self) -> bool:
        """Whether its `channel` is this library's. That of another's tool may count from 1, or mean something else."""
        is_built_in = (self.record.provenance["module"] or "").partition(".")[0] == LIBRARY
        return is_built_in or getattr(self.recipe.node.tool.Inputs, "_has_added_channel", False)

    @property
    def parameters(self) -> dict[str, Any]:
        """Those that it ran with, defaults included."""
        return {
            name: value for name, value in self.recipe.values.items() if name in self.record.provenance["parameters"]
        }


def steps_that_ran(nodes: Sequence[Node], settings: Settings, *, must_have_run: bool) -> dict[str, Step]:
    """The nodes and those upstream, in order. One that has only results of other parameters or code is an error."""
    storage, skipped = settings.storage, skipped_nodes(in_order(nodes))
    wanted = [node for node in in_order(nodes) if node.name not in skipped]
    history = _History(storage, settings.workflow_name)
    steps: dict[str, Step] = {}
    for name, recipe in recipes_for(wanted, storage.codec, False, settings.engine._use_wetlands).items():
        newest = None
        for key, record_id in history.results_of(name):
            if made_from := storage.records.provenance(key, record_id):
                newest = newest or made_from
                if _is_result_of(recipe, made_from, steps):
                    steps[name] = Step(recipe, storage.records.load(name, key, record_id, check_files=False))
                    break
        if name not in steps and newest:
            changes = recipe_changes(newest, recipe.description | {"inputs": recipe.inputs}, storage.codec)
            raise ValueError(
                f"Node '{name}' has changed since it ran ({'; '.join(changes) or 'it has new inputs'}), so its results "
                "and its description would differ. Compute it first, or name the nodes whose results you report, as "
                "in wf.methods(cells)."
            )
    if missing := [node.name for node in nodes if node.name not in steps] if must_have_run else []:
        raise ValueError(f"Node '{missing[0]}' has no result to describe. Compute it first.")
    if not steps:
        raise ValueError("The methods are drafted from what really ran, and nothing has yet. Call wf.compute() first.")
    return steps


def _is_result_of(recipe: Recipe, made_from: Mapping[str, Any], steps: Mapping[str, Step]) -> bool:
    """Packages may have been upgraded since. It is their versions of that time that a paper needs."""
    now = recipe.description
    upstream = {name: [steps[name].record.key, steps[name].record.id] for name in recipe.upstream if name in steps}
    return (
        (made_from["tool"], made_from["inputs"], made_from["upstream"]) == (now["tool"], recipe.inputs, upstream)
        and all(now["parameters"].get(name) == each for name, each in without_secrets(made_from["parameters"]).items())
        and (made_from["code"] == now["code"] or not made_from["source"])
    )


class _History:
    """The results that the runs of one workflow have used. Another in the same store may have nodes of these names."""

    def __init__(self, storage: Storage, workflow: str) -> None:
        runs = storage.views.runs()
        self._runs = [run["run_id"] for run in runs if run["workflow"] == workflow]
        self._results_of_run = functools.cache(storage.views.results_of)
        self._latest = storage.views.latest
        self._is_shared = len(self._runs) < len(runs)

    def results_of(self, node: str) -> Iterator[tuple[str, str]]:
        """The newest first."""
        for run in self._runs:
            yield from (each[1:] for each in self._results_of_run(run) if each.node == node)
        if not self._is_shared and (latest := self._latest(node)):  # It outlives the notes of its run.
            yield latest
