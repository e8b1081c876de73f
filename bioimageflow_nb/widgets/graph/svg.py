"""Draw a workflow as SVG."""

import base64
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bioimageflow_nb.engine.planning.plan import ALWAYS_RUNS
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.graph.nesting import WorkflowNode, tool_nodes
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.graph.layout import CARD_HEIGHT, Card, Link, lay_out
from bioimageflow_nb.widgets.graph.wiring import wiring_of
from bioimageflow_nb.widgets.model.states import LOOKS, SKIPPED_OPACITY, NodeState
from bioimageflow_nb.widgets.static.markup import Markup, join, shorten, tag
from bioimageflow_nb.widgets.static.value_text import brief

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph

FONT = "Helvetica, Arial, sans-serif"
# A picture cannot know the theme of its page. This grey reads on white and on black.
LINK_COLOUR = "#7d8590"
LABEL_LENGTH = 11
_SMALLEST_SCALE = 0.6


def graph_image(graph: "Graph", states: Mapping[str, NodeState]) -> Markup:
    """An `img`, since Jupyter strips inline SVG from an untrusted notebook."""
    diagram = lay_out(wiring_of(graph))
    shown = {name: states.get(name, NodeState()) for name in diagram.cards}
    cards = (_card(graph.nodes[name], shown[name], card) for name, card in diagram.cards.items())
    image = tag(
        "img",
        src=svg_url(diagram.width, diagram.height, *map(_link, diagram.links), *cards),
        alt=", ".join(f"{name}: {state.status}" for name, state in shown.items()),
        style=f"max-width:100%;min-width:{diagram.width * _SMALLEST_SCALE:.0f}px",
    )
    return tag("div", image, style="overflow:auto")


def svg_url(width: float, height: float, *content: Markup) -> str:
    size = {"width": f"{width:g}", "height": f"{height:g}", "viewBox": f"0 0 {width:g} {height:g}"}
    svg = tag("svg", *content, xmlns="http://www.w3.org/2000/svg", font_family=FONT, **size)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def card_text(name: str, subtitle: str, state: NodeState, width: float) -> Markup:
    """The three lines of a node's box, from its top left corner."""
    look, room = LOOKS[state.status], width - 20
    return join(
        [
            tag(
                "text",
                shorten(name, int(room / 7.2)),
                x=11,
                y=20,
                font_size=13,
                font_weight="bold",
                fill="#1f2328",
            ),
            tag("text", shorten(subtitle, int(room / 5.5)), x=11, y=36, font_size=11, fill="#59636e"),
            tag("text", f"{look.symbol} {_status_line(state)}", x=11, y=53, font_size=11, fill=look.ink),
        ]
    )


def subtitle_of(node: Node) -> str:
    """The tool, or its constants where the node's name already tells the tool."""
    tool_name = type(node.tool).__name__
    if isinstance(node, WorkflowNode):
        return f"workflow of {counted(len(list(tool_nodes(node.workflow))), 'step')}"
    constants = (f"{name}={brief(value)}" for name, value in node.constants.items())
    return (", ".join(constants) if node.name.startswith(tool_name) else "") or tool_name


def _status_line(state: NodeState) -> str:
    """
    >>> _status_line(NodeState("stale", "3 new files", 10, 7)), _status_line(NodeState("stale", ALWAYS_RUNS))
    ('stale · 3 to run', 'runs every time')
    """
    if state.reason == ALWAYS_RUNS:
        return ALWAYS_RUNS
    if state.status == "cached" and state.rows_total is not None:
        return f"cached · {_rounded(state.rows_total)} {'row' if state.rows_total == 1 else 'rows'}"
    if state.status in ("stale", "new", "failed") and state.rows_to_run:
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


def _card(node: Node, state: NodeState, card: Card) -> Markup:
    look = LOOKS[state.status]
    border = {"stroke": look.ink, "stroke_width": 1.2, "stroke_dasharray": "5 3" if look.dashed else None}
    return tag(
        "g",
        tag("rect", width=card.width, height=CARD_HEIGHT, rx=8, fill=look.fill, **border),
        card_text(node.name, subtitle_of(node), state, card.width),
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
        tag("path", d=f"M{start_x:g} {start_y:g}{''.join(curves)}", fill="none", stroke=LINK_COLOUR, stroke_width=1.3),
        tag("path", d=f"M{x:g} {y:g}l-8 -3.5v7z"),
        tag("text", label, x=f"{x - 31:g}", y=f"{y - 6:g}", font_size=10.5, text_anchor="middle"),
        fill=LINK_COLOUR,
    )
