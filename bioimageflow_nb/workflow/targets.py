"""What a call to `compute` or `plan` asks of the flat graph."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bioimageflow_nb.engine.planning.plan import WILL_FAIL, NodePlan, NodePlanStatus, Plan
from bioimageflow_nb.engine.run import Run
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.node import Node


class Targets:
    """
    Attributes:
        wanted: The nodes whose tables are returned.
        nodes: Those, and the others that must run.
    """

    def __init__(self, flat: FlatGraph, named: Sequence[Node | str]) -> None:
        self._are_named = bool(named)
        self.wanted = [flat.node(each) for each in named] or list(filter(None, [flat.outputs]))
        flat.note_use(self.wanted)
        self.nodes = list(dict.fromkeys([*self.wanted, *(flat.completing(self.wanted) if named else flat.terminals())]))

    def narrow(self, run: Run) -> None:
        """Refuse a run that could return nothing, and leave out what only skipped targets need."""
        run.refuse_if_skipped([node.name for node in self.wanted or run.nodes])
        run.returned = {node.name for node in self.wanted}
        if self._are_named:
            run.keep_only_needed()

    def tables(self, run: Run) -> Any:
        import pandas as pd

        frames = {node.name: run.frame(node.name) for node in self.wanted if node.name not in run.skipped}
        return frames if len(self.wanted) > 1 else next(iter(frames.values()), pd.DataFrame())


def with_aggregates(plan: Plan, flat: FlatGraph) -> Plan:
    """Add an entry for each nested workflow, after those of its nodes."""
    if not flat.insides:
        return plan
    for name, nodes in flat.insides.items():
        inside = [plan[node.name] for node in nodes if node.name not in flat.insides]
        plan[name] = _aggregate(name, inside, plan, is_enabled=flat.nodes[name].enabled)
    return Plan((name, plan[name]) for name in flat.nodes)


def with_defaulted_inputs(plan: Plan, flat: FlatGraph) -> Plan:
    """A tool may need one of its optional inputs after all, as `Files` needs a folder or a list."""
    for name, inputs in flat.defaulted.items():
        if inputs and (reason := plan[name].reason or "").startswith(WILL_FAIL):
            needed = f"needs the input {' or '.join(map(repr, inputs))}, or else {reason}"
            plan[name] = dataclasses.replace(plan[name], reason=needed)
    return plan


def _aggregate(name: str, inside: list[NodePlan], plan: Plan, *, is_enabled: bool) -> NodePlan:
    outside = (each for entry in inside for each in entry.upstream if not each.startswith(f"{name}/"))
    whole = NodePlan(name, None, None, NodePlanStatus.CACHED, tuple(dict.fromkeys(outside)))
    active = [entry for entry in inside if not entry.skipped]
    if not is_enabled or (inside and not active):
        reason = inside[0].reason if is_enabled else "disabled"
        return dataclasses.replace(whole, status=NodePlanStatus.SKIPPED, reason=reason)
    whole = dataclasses.replace(
        whole,
        rows_total=_sum([entry.rows_total for entry in active]),
        rows_cached=_sum([entry.rows_cached for entry in active]),
    )
    due = [entry for entry in active if not entry.cached]
    if not due:
        return whole
    pending = tuple(each for each in whole.upstream if not (plan[each].cached or plan[each].skipped))
    status = NodePlanStatus.PENDING_UPSTREAM if pending else NodePlanStatus.UNEXECUTED
    reason = due[0].reason if due[0].reason == "never run" else f"{due[0].node_name}: {due[0].reason}"
    return dataclasses.replace(whole, status=status, pending_upstreams=pending, reason=reason)


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
