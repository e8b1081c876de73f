"""How workflows, nodes, tools and sources show in a notebook. It needs no kernel, and is the same on every run."""

import functools
import inspect
import math
from collections.abc import Iterator, Mapping

from bioimageflow_nb.core.gui import GUIMeta
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.schema import choices_of, type_name
from bioimageflow_nb.sources import Source
from bioimageflow_nb.widgets.graph.svg import graph_image
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.model.states import LOOKS, NodeState, describe_error, plan_states, summary
from bioimageflow_nb.widgets.static.figures import figure_columns, figures_html
from bioimageflow_nb.widgets.static.markup import GREY, NO_MATH, Markup, join, table, tag
from bioimageflow_nb.widgets.static.titles import Titles
from bioimageflow_nb.widgets.static.value_text import brief, short_path
from bioimageflow_nb.workflow.inspection import stored_result
from bioimageflow_nb.workflow.workflow import Workflow

_FIGURES = 2


@functools.singledispatch
def html_repr(value: object) -> str:
    raise TypeError(f"{type(value).__name__} has no HTML repr.")


@html_repr.register
def workflow_html(workflow: Workflow) -> str:
    """The graph, coloured by its plan, and why it is stale."""
    return planned_html(workflow, *plan_states(workflow))


def planned_html(workflow: Workflow, states: Mapping[str, NodeState], error: str) -> Markup:
    nodes, titles = dict(workflow.nodes), Titles.of(workflow)
    return _titled(
        workflow.display_name,
        summary({name: states[name] for name in nodes if name in states}) if nodes else "no nodes",
        graph_image(workflow, states) if nodes else "",
        *(
            tag("div", tag("b", titles[name]), f": {concealed(titles.within(text))}")
            for name, state in states.items()
            for text in [state.reason] * state.is_cause + list(state.warnings)
        ),
        tag("pre", concealed(error), style=f"color:{LOOKS['failed'].ink};white-space:pre-wrap") if error else "",
    )


@html_repr.register
def node_html(node: Node) -> Markup:
    """What a node reads, the columns that it gives, and its first figures if they are stored."""
    schema = node.get_output_schema()
    columns = "known once it has run" if schema is None else ", ".join(schema)
    kind = type(node.tool).__name__ + ("" if node.enabled else ", disabled")
    titles, gives = Titles.of(node._owner), tag("div", _muted("Columns: "), columns)
    return _titled(titles[node.name], kind, inputs_table(node, titles), gives, *_figures(node))


def _figures(node: Node) -> Iterator[Markup]:
    names, (workflow, scoped) = figure_columns(node.get_output_schema() or (), node), scope_of(node)
    if not (names and isinstance(workflow, Workflow)):
        return
    try:
        result = stored_result(workflow, scoped, shown_inputs(workflow))
    except Exception as error:
        yield _muted(concealed(describe_error(error)))
        return
    if result and (rows := result.table.index):
        for name in names:
            yield figures_html(dict(zip(rows[:_FIGURES], result.table.column(name), strict=False)))
        if len(rows) > _FIGURES:
            yield _muted(f"The first {_FIGURES} of {len(rows):,} rows. TableView shows the others.")


def column_text(column: ColumnRef, titles: Titles) -> str:
    return f"{titles[column.node.name]}[{column.column!r}]"


def inputs_table(node: Node, titles: Titles) -> Markup:
    rows: list[tuple[str, object]] = [("table", f"← {titles[each.name]}") for each in node.tables]
    for name, field in fields_of(node.tool.Inputs).items():
        if name in node.bindings:
            rows.append((name, f"← {column_text(node.bindings[name], titles)}"))
        elif name in node.ports:
            rows.append((name, f"← input {node.ports[name]}"))
        elif name in node.constants:
            rows.append((name, brief(node.constants[name])))
        else:
            rows.append((name, _muted("missing" if field.required else f"{brief(field.default)} (default)")))
    return table((), rows)


@html_repr.register
def tool_html(tool: BaseTool) -> str:
    """A tool's purpose, inputs and outputs."""
    inputs = [
        (name, _kind(field), _muted("required") if field.required else brief(field.default), _help(field))
        for name, field in fields_of(tool.Inputs).items()
    ]
    outputs = ", ".join(f"{name} ({_kind(field)})" for name, field in fields_of(tool.Outputs).items())
    return _titled(
        tool.display_name or type(tool).__name__,
        tool.category.value.replace("_", " ") if tool.category else "tool",
        tag("div", purpose(tool)),
        table(("input", "type", "default", ""), inputs) if inputs else "",
        tag("div", _muted("Outputs: "), outputs) if outputs else "",
    )


def purpose(tool: BaseTool) -> Markup:
    """The first paragraph of a tool's own documentation, with what it has in backticks in italics."""
    paragraph = inspect.cleandoc(tool.documentation or type(tool).__doc__ or "").split("\n\n")[0]
    paragraph = "" if paragraph == type(tool).__name__ else paragraph
    parts = " ".join(paragraph.split()).split("`")
    return join(tag("i", part) if number % 2 else part for number, part in enumerate(parts))


@html_repr.register
def source_html(source: Source) -> str:
    """What is known of an array without reading a pixel."""
    places = (place for place in source.storage if isinstance(place, str) and not place.startswith("object:"))
    facts = {
        "location": ", ".join(map(short_path, map(concealed, places))),
        "shape": _by(source.shape) + (f" ({source.axes})" if source.axes else ""),
        "chunks": _by(source.chunks or ()),
        "shards": _by(source.shards or ()),
        "pixel size": ", ".join(f"{axis} {size:g} µm" for axis, size in (source.pixel_size or {}).items()),
        "channels": ", ".join(source.channel_names or ()),
    }
    kind = f"{source.dtype}, {_bytes(source.size * source.dtype.itemsize)}{', writable' if source.writable else ''}"
    return _titled(type(source).__name__, kind, table((), (fact for fact in facts.items() if fact[1])))


def _titled(title: str, note: str, *body: object) -> Markup:
    heading = tag("div", tag("b", title), " ", _muted(note), style="margin-bottom:4px")
    return tag("div", heading, *body, class_=NO_MATH, style="display:inline-block;max-width:100%")


def _muted(text: str) -> Markup:
    return tag("span", text, style=f"color:{GREY}")


def _kind(field: Field) -> str:
    if choices := choices_of(field):
        return " | ".join(map(repr, choices))
    alternatives = [Field("", each) for each in field.types] if len(field.types) > 1 else [field]
    return " | ".join(dict.fromkeys(map(type_name, alternatives)))


def _help(field: Field) -> str:
    return (field.gui or GUIMeta()).description or ""


def _by(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{size:,}" for size in shape)


def _bytes(count: int) -> str:
    """
    >>> _bytes(999), _bytes(131_072), _bytes(2 * 10**12)
    ('999 B', '131.1 kB', '2 TB')
    """
    power = min(5, int(math.log10(max(1, count))) // 3)
    return f"{round(count / 1000**power, 1):g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
