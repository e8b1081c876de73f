"""Draw a workflow as SVG."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.graph.nesting import WorkflowNode, tool_nodes
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.graph.layout import CARD_HEIGHT, Card, Diagram, Link, lay_out
from bioimageflow_nb.widgets.graph.wiring import wiring_of
from bioimageflow_nb.widgets.model.states import LOOKS, SKIPPED_OPACITY, NodeState, is_table_step
from bioimageflow_nb.widgets.static.markup import GREY, Markup, image_url, join, shorten, tag
from bioimageflow_nb.widgets.static.titles import Titles
from bioimageflow_nb.widgets.static.value_text import brief

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph

FONT = "Helvetica, Arial, sans-serif"
LABEL_LENGTH = 11
_STRIP_WIDTH, _STRIP_MARGIN = 1100, 4


def graph_image(graph: "Graph", states: Mapping[str, NodeState]) -> Markup:
    """As `img`, since Jupyter strips inline SVG from an untrusted notebook. A long graph wraps, like a line of text."""
    titles = Titles.of(graph)
    diagram = lay_out(wiring_of(graph), titles)
    spans, images = _strips(diagram), []
    widest = max(right - left for left, right in spans)
    for left, right in spans:
        shown = {name: states.get(name, NodeState()) for name, card in diagram.cards.items() if left < card.x < right}
        cards = (_card(graph.nodes[name], titles[name], state, diagram.cards[name]) for name, state in shown.items())
        links = (_link(link) for link in diagram.links if link.points[0][0] < right and link.points[-1][0] > left)
        image = tag(
            "img",
            src=svg_url(right - left, diagram.height, *links, *cards, left=left),
            alt=", ".join(f"{titles[name]}: {state.status}" for name, state in shown.items()),
            style=f"display:block;max-width:{(right - left) / widest:.1%}",
        )
        images.append(image)
    return tag("div", *images, style=f"width:{widest:g}px;max-width:100%")


def _strips(diagram: Diagram) -> list[tuple[float, float]]:
    """Each ends just after a column of cards, so that the next begins with the arrows that leave them."""
    cuts, last = [0.0], 0.0
    for edge in sorted({card.x + card.width / 2 + _STRIP_MARGIN for card in diagram.cards.values()}):
        if edge - cuts[-1] > _STRIP_WIDTH:
            cuts.append(last)
        last = edge
    return list(itertools.pairwise([*cuts, diagram.width]))


def svg_url(width: float, height: float, *content: Markup, left: float = 0) -> str:
    size = {"width": f"{width:g}", "height": f"{height:g}", "viewBox": f"{left:g} 0 {width:g} {height:g}"}
    svg = tag("svg", *content, xmlns="http://www.w3.org/2000/svg", font_family=FONT, **size)
    return image_url("svg+xml", svg.encode())


def card_text(node: Node, title: str, subtitle: str, state: NodeState, width: float) -> Markup:
    """The three lines of a node's box, from its top left corner."""
    look, room, status = LOOKS[state.status], width - 20, _status_line(state, _unit_of(node))
    return join(
        [
            tag(
                "text",
                shorten(title, int(room / 7.2)),
                x=11,
                y=20,
                font_size=13,
                font_weight="bold",
                fill="#1f2328",
            ),
            tag("text", shorten(subtitle, int(room / 5.5)), x=11, y=36, font_size=11, fill="#59636e"),
            tag("text", f"{look.symbol} {status}", x=11, y=53, font_size=11, fill=look.ink),
        ]
    )


def subtitle_of(node: Node, title: str) -> str:
    """The tool, or its constants where the title already tells the tool."""
    tool_name = type(node.tool).__name__
    if isinstance(node, WorkflowNode):
        return f"workflow of {counted(len(list(tool_nodes(node.workflow))), 'step')}"
    constants = (f"{name}={brief(value)}" for name, value in node.constants.items())
    return (", ".join(constants) if title.startswith(tool_name) else "") or tool_name


def _unit_of(node: Node) -> str | None:
    """What a plan counts of a node. 24 images may give a table of 574 rows, and a nested workflow has many tables."""
    if isinstance(node, WorkflowNode):
        return None
    return "row" if is_table_step(node) or getattr(node.tool, "_gives_one_row", False) else "input"


def _status_line(state: NodeState, unit: str | None) -> str:
    """
    >>> _status_line(NodeState("stale", "3 new files", 10, 7), "row"), _status_line(NodeState("cached", "", 1), "row")
    ('stale · 3 to run', 'cached · 1 row')
    """
    if state.status == "cached" and state.rows_total is not None and unit:
        return f"cached · {_rounded(state.rows_total)} {unit}{'' if state.rows_total == 1 else 's'}"
    if state.status in ("stale", "new", "partial", "failed") and state.rows_to_run:
        return f"{state.status} · {_rounded(state.rows_to_run)} to run"
    if state.status == "waiting" and state.rows_cached:
        return f"waiting · {_rounded(state.rows_cached)} done"
    return state.status


def _rounded(count: int) -> str:
    """
    >>> _rounded(9_999), _rounded(12_345), _rounded(2_500_000)
    ('9999', '12k', '2.5M')
    """
    return str(count) if count < 10_000 else f"{count // 1000}k" if count < 10**6 else f"{count / 10**6:.1f}M"


def _card(node: Node, title: str, state: NodeState, card: Card) -> Markup:
    look = LOOKS[state.status]
    border = {"stroke": look.ink, "stroke_width": 1.2, "stroke_dasharray": "5 3" if look.dashed else None}
    return tag(
        "g",
        tag("rect", width=card.width, height=CARD_HEIGHT, rx=8, fill=look.fill, **border),
        card_text(node, title, subtitle_of(node, title), state, card.width),
        transform=f"translate({card.x - card.width / 2:g} {card.y - CARD_HEIGHT / 2:g})",
        opacity=SKIPPED_OPACITY if state.status == "skipped" else None,
    )


def _link(link: Link) -> Markup:
    (start_x, start_y), *controls, (x, y) = link.points
    joints = [((x0 + x1) / 2, (y0 + y1) / 2) for (x0, y0), (x1, y1) in itertools.pairwise(controls)] + [(x - 6, y)]
    curves = (f"Q{cx:g} {cy:g} {jx:g} {jy:g}" for (cx, cy), (jx, jy) in zip(controls, joints, strict=True))
    label = shorten(link.label, LABEL_LENGTH)
    return tag(
        "g",
        tag("path", d=f"M{start_x:g} {start_y:g}{''.join(curves)}", fill="none", stroke=GREY, stroke_width=1.3),
        tag("path", d=f"M{x:g} {y:g}l-8 -3.5v7z"),
        tag("text", label, x=f"{x - 31:g}", y=f"{y - 6:g}", font_size=10.5, text_anchor="middle"),
        fill=GREY,
    )
