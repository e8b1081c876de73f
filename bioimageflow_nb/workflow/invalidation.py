"""Set stored results aside, so that they are computed again."""

from collections.abc import Sequence

from bioimageflow_nb.engine.nodes.generations import MEMORY
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.run import Settings
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.store import InvalidatedSelection


def invalidate(
    named: Sequence[Node], graph: Sequence[Node], settings: Settings, *, cascade: bool
) -> set[InvalidatedSelection]:
    planner = Planner(graph, settings, dev_mode=False)
    planner.plan()
    # Mending a damaged result keeps the rows that are sound. Any other call means "run it again".
    affected = {node.name for node in named}
    to_rerun = affected - planner.damage.keys()
    for node in in_order(graph) if cascade else ():
        for names in (affected, to_rerun):
            if any(each.name in names for each in node.upstream):
                names.add(node.name)

    storage = settings.storage
    removed = {storage.records.deselect(name, key) for name in affected for key in storage.records.selected_keys(name)}
    recipes = {planner.recipes[name].id for name in to_rerun & planner.recipes.keys()}
    for selection in removed:
        if selection.node_name in to_rerun and selection.selected_record_id:
            made_from = storage.records.provenance(selection.result_key, selection.selected_record_id)
            recipes.update([made_from["recipe"]] if made_from else [])
    for recipe in recipes:
        storage.forget_rows(recipe)
    MEMORY.distrust()  # A model that a tool still holds would give the old numbers again.
    return removed
