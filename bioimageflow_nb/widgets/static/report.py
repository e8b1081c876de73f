"""One HTML page that says what a workflow is and what it has made. It has no script and loads nothing."""

import dataclasses
import itertools
import json
import os
import platform
import time
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.store import Table
from bioimageflow_nb.store.outputs.user_files import local_path, replacing
from bioimageflow_nb.widgets.graph.svg import graph_image
from bioimageflow_nb.widgets.image.thumbnails import thumbnail_png
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.model.states import LOOKS, NodeState, describe_error, is_table_step, states_of, summary
from bioimageflow_nb.widgets.static.figures import figure_columns, figures_html, is_figure_file
from bioimageflow_nb.widgets.static.markup import Markup, join, png_url, shorten, table, tag
from bioimageflow_nb.widgets.static.reprs import inputs_table, purpose
from bioimageflow_nb.widgets.static.titles import Titles
from bioimageflow_nb.widgets.static.value_text import number_text
from bioimageflow_nb.workflow.inspection import flattened, last_failures, planner_of
from bioimageflow_nb.workflow.targets import with_aggregates

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Inputs, Workflow

_FIRST_ROWS, _WHOLE_ROWS, _THUMBNAILS, _FAILURES = 5, 50, 6, 100
_LETTERS_ACROSS = 95  # Of a table, on paper.
_THUMBNAIL_SIZE = 144
_PACKAGES = ("bioimageflow-nb", "bioimage-cpp", "numpy", "pandas", "scipy", "scikit-image", "tifffile", "zarr")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_POLICY_TAG = tag("meta", http_equiv="Content-Security-Policy", content=_POLICY)


def write_report(workflow: "Workflow", path: str | os.PathLike[str], inputs: "Inputs" = None) -> Path:
    target = local_path(path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"A report is a web page, so its name must end in .html; got {path}. A browser prints it as PDF."
        )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        _POLICY_TAG,
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", workflow.display_name),
        tag("style", Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))),
    )
    page = tag(
        "html", head, tag("body", *_body(workflow, shown_inputs(workflow) if inputs is None else inputs)), lang="en"
    )
    with replacing(target, "a report", _is_report) as draft:
        draft.write_text(f"<!doctype html>\n{page}\n", encoding="utf-8", errors="backslashreplace")
    return target


def _is_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return _POLICY_TAG in file.read(1000)


def _body(workflow: "Workflow", inputs: "Inputs") -> Iterator[Markup]:
    # One pass gives the plan and every stored table, and goes on past a damaged result.
    flat = flattened(workflow, inputs)
    planner = planner_of(workflow, flat)
    states = states_of(with_aggregates(planner.plan(), flat))
    for name in {each.node for each in last_failures(workflow)} & states.keys():
        if states[name].status != "cached":
            states[name] = dataclasses.replace(states[name], status="failed")
    yield tag("h1", workflow.display_name)
    yield tag("p", f"{summary(states) or 'No nodes'} · written {time.strftime('%Y-%m-%d %H:%M')}", class_="muted")
    yield graph_image(workflow, states)
    yield join(tag("pre", concealed(describe_error(error)), class_="error") for error in planner.damage.values())
    titles = Titles.of(workflow)
    yield from _failures(workflow, titles)
    for name, state in states.items():
        if name in flat.insides:
            continue
        result = planner.scope.results.get(name)
        notices = (tag("p", concealed(notice), class_="warning") for notice in (result.notices if result else ()))
        stored = _stored(flat.nodes[name], result.table) if result and result.table.index else ()
        yield tag("section", *_description(flat.nodes[name], state, titles), *notices, *stored)
    yield tag("h2", "Versions")
    yield table((), [("Python", platform.python_version()), *((name, version(name)) for name in _PACKAGES)])
    yield tag("div", table(("node", "digest of its code", "environment"), _provenance(planner, titles)), class_="rows")


def _provenance(planner: Planner, titles: Titles) -> Iterator[tuple[str, str, str]]:
    for name, recipe in planner.recipes.items():
        yield titles[name], recipe.identity.digest[:12], concealed(json.dumps(recipe.description["environment"]))


def _failures(workflow: "Workflow", titles: Titles) -> Iterator[Markup]:
    failures = last_failures(workflow)
    if failures:
        yield tag("h2", f"{counted(len(failures), 'row')} failed in the last run")
    for each in failures[:_FAILURES]:
        title = tag("summary", tag("b", concealed(f"{titles[each.node]} · {each.row}")), " ", concealed(each.summary))
        yield tag("details", title, tag("pre", concealed(each.traceback)), class_="error")
    if len(failures) > _FAILURES:
        yield tag("p", f"These are the first {_FAILURES}. wf.failures has them all.", class_="muted")


def _description(node: Node, state: NodeState, titles: Titles) -> Iterator[Markup]:
    look, reason = LOOKS[state.status], concealed(titles.within(state.reason))
    status = f"{look.symbol} {state.status}" + ("" if reason in ("", state.status) else f": {reason}")
    yield tag("h2", titles[node.name], tag("span", status, style=f"color:{look.ink};background:{look.fill}"))
    yield tag("p", tag("b", type(node.tool).__name__), " ", purpose(node.tool), class_="muted")
    yield inputs_table(node, titles)


def _stored(node: Node, stored: Table) -> Iterator[Markup]:
    columns = {name: stored.column(name)[:_THUMBNAILS] for name in stored.names}
    schema = node.get_output_schema() or {}
    for name, entry in schema.items():
        if entry.get("image_spec") and node._is_temporary:
            yield tag("p", f"The images of '{name}' are temporary.", class_="muted")
        elif name in columns and entry.get("image_spec"):
            yield _thumbnails(
                dict(zip(stored.index, columns[name], strict=False)), "label" in entry["image_spec"]["semantics"]
            )
    for name in (figures := figure_columns(columns, node)):
        yield figures_html(dict(zip(stored.index, columns[name], strict=False)))
    images = [name for name, entry in schema.items() if entry.get("image_spec")]
    for name in () if is_table_step(node) else (name for name in columns if name not in images + figures):
        # Such as a montage, which many rows share.
        sheets = itertools.islice(dict.fromkeys(filter(is_figure_file, stored.column(name))), _THUMBNAILS)
        yield figures_html({os.path.basename(path): path for path in sheets})
    count = len(stored.index)
    shown = min(count, _FIRST_ROWS) if count > _WHOLE_ROWS or (images and not is_table_step(node)) else count
    cells = [[name, *map(_cell, stored.column(name)[:shown])] for name in stored.names]
    yield from _tables(["", *map(concealed, stored.index[:shown])], cells)
    yield tag("p", f"{shown} of {counted(count, 'row')}", class_="muted")


def _tables(labels: list[str], columns: list[list[str]]) -> Iterator[Markup]:
    """A table that is too wide for the page goes on beneath itself. Each column begins with its name."""
    parts: list[list[list[str]]] = [[labels]]
    for column in columns:
        if len(parts[-1]) > 1 and sum(max(map(len, each)) + 3 for each in [*parts[-1], column]) > _LETTERS_ACROSS:
            parts.append([labels])
        parts[-1].append(column)
    for part in parts:
        header, *rows = zip(*part, strict=True)
        yield tag("div", table(header, rows), class_="rows")


def _thumbnails(paths: Mapping[str, str | None], are_labels: bool) -> Markup:
    figures = []
    for row, path in paths.items():
        try:
            png = thumbnail_png(None if are_labels else path, path if are_labels else None, _THUMBNAIL_SIZE)
            picture = tag("img", src=png_url(png), alt="")
        except Exception as error:
            picture = tag("p", shorten(concealed(describe_error(error)), 200), class_="warning")
        figures.append(tag("figure", picture, tag("figcaption", concealed(row))))
    return tag("div", *figures, class_="thumbnails")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, str) and os.path.isabs(value):
        return os.path.basename(value)
    return "" if value is None else shorten(concealed(str(value)), 80)
