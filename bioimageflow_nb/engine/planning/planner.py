"""Foretell a run with the run's own keys, following cached rows as far downstream as they reach. Writes nothing."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.engine.nodes.dependencies import shown
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.recipes import Recipe, recipes_for, skipped_nodes
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.nodes.table_job import TableJob
from bioimageflow_nb.engine.planning.plan import ALWAYS_RUNS, WILL_FAIL, NodePlan, NodePlanStatus, Plan
from bioimageflow_nb.engine.planning.reasons import counted, file_changes, recipe_changes
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run import Settings, make_job
from bioimageflow_nb.engine.run_state import RunState
from bioimageflow_nb.graph.flattening import PublishedColumns
from bioimageflow_nb.graph.groups import line_up
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.store import CacheCorruptionError
from bioimageflow_nb.store.assets import TEMPORARY
from bioimageflow_nb.store.files import NewerFormatError

_NAMED_CHANGES = 3


class Planner:
    """
    Attributes:
        scope: After `plan`, the tables that are stored, and as much of the others as is known.
        damage: What `plan` found to be damaged, by node.
    """

    def __init__(
        self, targets: Sequence[Node], settings: Settings, *, dev_mode: bool, lacking: Mapping[str, list[str]] = {}
    ) -> None:
        """`lacking` has, by node, the inputs of the workflow that were not given."""
        self._storage = settings.storage
        self._nodes = in_order(targets)
        self._skipped = skipped_nodes(self._nodes)
        self._lacking: dict[str, list[str]] = {}
        for node in self._nodes if lacking else ():
            inherited = (name for each in node.upstream for name in self._lacking.get(each.name, ()))
            if names := list(dict.fromkeys([*lacking.get(node.name, ()), *inherited])):
                self._lacking[node.name] = names
        runnable = [node for node in self._nodes if node.name not in self._skipped and node.name not in self._lacking]
        self.recipes = recipes_for(runnable, settings.storage.codec, dev_mode, settings.engine._use_wetlands)
        self.scope = RunState(
            settings.storage, [each.id for each in self.recipes.values()], by_content=settings.by_content
        )
        self.damage: dict[str, CacheCorruptionError] = {}
        self._plan = Plan()
        # The labels that each node's table will have, where rows that have yet to run keep theirs.
        self._labels: dict[str, list[str]] = {}

    def plan(self) -> Plan:
        self._storage.check_format()
        for node in self._nodes:
            upstream = tuple(each.name for each in node.upstream)
            if cause := self._skipped.get(node.name):
                reason = "disabled" if cause == node.name else f"{cause} is disabled"
                entry = NodePlan(node.name, None, None, NodePlanStatus.SKIPPED, upstream, reason=reason)
            elif names := self._lacking.get(node.name):
                pending = tuple(name for name in upstream if not self._plan[name].cached)
                status = NodePlanStatus.PENDING_UPSTREAM if pending else NodePlanStatus.UNEXECUTED
                reason = f"needs the input{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
                entry = NodePlan(node.name, None, None, status, upstream, pending, reason=reason)
            else:
                entry = self._plan_node(self.recipes[node.name], upstream)
            if (result := self.scope.results.get(node.name)) and result.notices:
                entry = dataclasses.replace(entry, warnings=tuple(map(concealed, result.notices)))
            self._plan[node.name] = entry
        return self._plan

    def raise_damage(self) -> None:
        for error in self.damage.values():
            raise error

    def _plan_node(self, recipe: Recipe, upstream: tuple[str, ...]) -> NodePlan:
        pending = tuple(name for name in upstream if not self._plan[name].cached)
        entry = NodePlan(recipe.name, None, None, NodePlanStatus.PENDING_UPSTREAM, upstream, pending, recipe.id)
        job = make_job(recipe, self.scope) if all(name in self.scope.results for name in upstream) else None
        if isinstance(job, TableJob) and job.tool.volatile and not job.tool.run_in_plan:
            return self._stale(entry, ALWAYS_RUNS)
        try:
            if job and (result := job.lookup()):
                self.scope.add(recipe.name, result)
                return _cached(entry, result)
            total, cached = self._look_ahead(job)
            key = job.key if job else None
            entry = dataclasses.replace(entry, final_result_key=key, rows_total=total, rows_cached=cached)
            return self._stale(entry, self._reason(recipe, job, entry))
        except CacheCorruptionError as error:
            self.damage[recipe.name] = error
            return self._stale(entry, "its stored result is damaged")
        except NewerFormatError:
            raise
        except Exception as error:
            return self._stale(entry, concealed(f"{WILL_FAIL}: {error}"))

    def _stale(self, entry: NodePlan, reason: str) -> NodePlan:
        status = entry.status
        if not entry.pending_upstreams:
            has_results = self._storage.records.selected_keys(entry.node_name)
            status = NodePlanStatus.PRIOR_SELECTION_MISS if has_results else NodePlanStatus.UNEXECUTED
        return dataclasses.replace(entry, status=status, reason=reason)

    def _look_ahead(self, job: NodeJob | None) -> tuple[int | None, int | None]:
        """Pass on what is known of the node's table. Returns its rows in total, and those that are cached."""
        if isinstance(job, TableJob) and job.tool.run_in_plan and job.has_all_rows:
            result = job.preview()
            self.scope.add(job.name, result)
            return result.rows, self._rows_listed_before(job, result)
        if isinstance(job, TableJob) and _only_lines_up_rows(job):
            self.scope.add(job.name, job.preview())
        if not isinstance(job, RowJob) or (job.mixes_rows and not job.has_all_rows):
            return None, None
        result = job.preview()
        self.scope.add(job.name, result)
        labels = job.rows.index if job.has_all_rows else self._foreseen_rows(job)
        if labels is not None and not result.is_complete and _keeps_labels(job):
            self._labels[job.name] = labels
        # A row whose input has yet to be made may turn out to be cached, if that input comes out as before.
        is_known = job.has_all_rows or job.done or job.row_cache.is_empty()
        return None if labels is None else len(labels), len(job.done) - len(job.missing()) if is_known else None

    def _rows_listed_before(self, job: TableJob, result: Result) -> int:
        """A folder is listed anew by every run, but only its new files are work to do."""
        latest = self._storage.views.latest(job.name)
        before = self._storage.records.provenance(*latest) if latest else None
        if job.upstream or not before or before["recipe"] != job.recipe.id:
            return 0
        return len(set(before.get("labels", ())).intersection(result.table.index))

    def _foreseen_rows(self, job: RowJob) -> list[str] | None:
        if any(not result.is_complete and name not in self._labels for name, result in job.upstream.items()):
            return None
        indexes = {name: self._labels.get(name) or result.table.index for name, result in job.upstream.items()}
        return line_up(job.name, {name: result.lineage for name, result in job.upstream.items()}, indexes).labels

    def _reason(self, recipe: Recipe, job: NodeJob | None, entry: NodePlan) -> str:
        latest = self._storage.views.latest(recipe.name)
        if not (latest and (before := self._storage.records.provenance(*latest))):
            return "; ".join(_observed_changes(job)) or self._reason_if_never_finished(recipe, entry)
        changes = self._edits_since(before, recipe) + _observed_changes(job)
        if job and job.has_all_rows and recipe.name in self.scope.results:
            changes += self._data_changes(job, before)
        elif job:
            changes += file_changes({p: f for p, f in before["files"].items() if p in job.files}, job.files)
        if changes:
            return "; ".join(changes)
        if entry.pending_upstreams:
            return f"after {', '.join(entry.pending_upstreams)}"
        if latest[0] == entry.final_result_key:
            return "invalidated"
        return f"{', '.join(entry.upstream)} changed" if entry.upstream else "its table changed"

    def _reason_if_never_finished(self, recipe: Recipe, entry: NodePlan) -> str:
        """One bad file keeps a node from finishing, however often it runs."""
        if entry.rows_cached:
            return f"{counted(entry.rows_cached, 'row')} done before"
        recent = self._storage.views.recent(recipe.name)
        if not (recent and (before := self._storage.records.provenance(*recent))):
            return "never run"
        waiting = f"after {', '.join(entry.pending_upstreams)}" if entry.pending_upstreams else "never finished"
        return "; ".join(self._edits_since(before, recipe)) or waiting

    def _edits_since(self, before: dict[str, Any], recipe: Recipe) -> list[str]:
        if before.get("keys") != recipe.description["keys"]:
            return ["stored by an earlier bioimageflow-nb"]
        changes = recipe_changes(before, {**recipe.description, "inputs": recipe.inputs}, self._storage.codec)
        if before.get(TEMPORARY, False) != recipe.node._is_temporary:
            changes.append("now temporary" if recipe.node._is_temporary else "no longer temporary")
        then, now = before["versions"], recipe.identity.versions
        upgrades = [f"{name}: {then[name]} → {now[name]}" for name in now if then.get(name, now[name]) != now[name]]
        # A package's version is part of the digest of the code that uses it.
        return list(dict.fromkeys(new for each in changes for new in (each == "code changed" and upgrades) or [each]))

    def _data_changes(self, job: NodeJob, before: dict[str, Any]) -> list[str]:
        if "labels" not in before:
            return file_changes(before["files"], job.files)
        table = self.scope.results[job.name].table
        noun = "file" if "path" in table.names else "row"
        return file_changes(dict.fromkeys(before["labels"], ""), dict.fromkeys(table.index, ""), noun)


def _observed_changes(job: NodeJob | None) -> list[str]:
    names = list(dict.fromkeys(map(shown, job.dependencies.outdated))) if job else []
    others = f" and {len(names) - _NAMED_CHANGES:,} more" if len(names) > _NAMED_CHANGES else ""
    return [f"{', '.join(names[:_NAMED_CHANGES])}{others} changed"] if names else []


def _cached(entry: NodePlan, result: Result) -> NodePlan:
    entry = dataclasses.replace(entry, final_result_key=result.key, selected_record_id=result.record_id)
    return dataclasses.replace(entry, status=NodePlanStatus.CACHED, rows_total=result.rows, rows_cached=result.rows)


def _only_lines_up_rows(job: TableJob) -> bool:
    """The table of a nested workflow's outputs is right for the rows that are done, whichever are missing."""
    return isinstance(job.tool, PublishedColumns) and all(result.table.index for result in job.upstream.values())


def _keeps_labels(job: RowJob) -> bool:
    """Whether each row gives one row, by the rows that are cached, or else by what the tool declares."""
    if job.tool._gives_one_row:
        return True
    counts = {len(result.outputs) for result in job.done if result}
    promised = inspect.signature(job.tool.process_row).return_annotation
    if counts or job.is_batch or promised is inspect.Signature.empty:
        return counts == {1}
    return promised is job.tool.Outputs or str(promised).strip("'\"").rpartition(".")[2] == "Outputs"
