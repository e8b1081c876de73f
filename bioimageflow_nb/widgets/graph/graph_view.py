"""The live graph."""

import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import anywidget
import ipycytoscape
import traitlets

from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.widgets.base.model_view import ModelView, discard
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.graph.layout import CARD_HEIGHT, Diagram, Link, lay_out
from bioimageflow_nb.widgets.graph.svg import FONT, LABEL_LENGTH, card_text, subtitle_of, svg_url
from bioimageflow_nb.widgets.graph.wiring import wiring_of
from bioimageflow_nb.widgets.model.states import LOOKS, SKIPPED_OPACITY
from bioimageflow_nb.widgets.static.markup import GREY, Markup, shorten
from bioimageflow_nb.widgets.static.reprs import planned_html

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

_USUAL_WIDTH, _MIN_HEIGHT, _MAX_HEIGHT = 1100, 130, 480
_STYLE = {
    "node": {
        "shape": "round-rectangle",
        "width": "data(width)",
        "height": CARD_HEIGHT,
        "border-width": 1.2,
        "background-image": "data(text)",
        "background-width": "100%",
        "background-height": "100%",
        "overlay-opacity": 0,
    },
    **{
        f"node[status='{status}']": {
            "background-color": look.fill,
            "border-color": look.ink,
            "border-style": "dashed" if look.dashed else "solid",
        }
        for status, look in LOOKS.items()
    },
    "node[?progress]": {
        "background-fill": "linear-gradient",
        "background-gradient-direction": "to-right",
        "background-gradient-stop-colors": f"#b3d8ff #b3d8ff {LOOKS['running'].fill} {LOOKS['running'].fill}",
        "background-gradient-stop-positions": "data(progress)",
    },
    "node[?dimmed]": {"opacity": SKIPPED_OPACITY},
    "node[?chosen]": {"border-width": 3, "border-style": "solid"},
    "edge": {
        "width": 1.3,
        "line-color": GREY,
        "curve-style": "unbundled-bezier",
        "edge-distances": "node-position",
        "control-point-weights": "data(weights)",
        "control-point-distances": "data(distances)",
        "source-endpoint": "50% 0",
        "target-endpoint": "data(port)",
        "target-arrow-shape": "triangle",
        "target-arrow-color": GREY,
        "arrow-scale": 0.85,
        "target-label": "data(label)",
        "target-text-offset": 31,
        "target-text-margin-y": -9,
        "font-family": FONT,
        "font-size": 10.5,
        "color": "#59636e",
        "events": "no",
    },
}


class _Canvas(ipycytoscape.CytoscapeWidget):
    @traitlets.observe("graph")
    def _close_replaced(self, change: Any) -> None:
        """Its constructor replaces the first graph that it makes, which would stay open for ever."""
        change.old.close()


class _Frame(anywidget.AnyWidget):
    _esm = script("base/viewer.js", "graph/graph_frame.js")
    _css = script("base/model_view.css")


class GraphView(ModelView):
    """A workflow's graph, coloured by its plan and by the run in progress. A click selects a node.

    Drag to pan, pinch or hold Ctrl and scroll to zoom, and double-click to fit. A click on a nested workflow that
    is already selected unfolds it, or folds it again.
    """

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-graph")
        self._canvas = _Canvas(
            cytoscape_layout={"name": "preset", "padding": 12},
            cytoscape_style=[{"selector": selector, "style": style} for selector, style in _STYLE.items()],
            auto_ungrabify=True,
            auto_unselectify=True,
            box_selection_enabled=False,
            pixel_ratio=2.0,
            min_zoom=0.02,
            max_zoom=2,
        )
        self._canvas.on("node", "tap", lambda node: self._on_tap(node["data"]["name"]))
        self._laid_out_for: object = None
        self._diagram: Diagram | None = None
        self._cards: dict[str, ipycytoscape.Node] = {}
        self._removed: list[Any] = []
        self._drawn: dict[str, object] = {}
        # The browser adds new elements before it has removed the old, so no id is used twice.
        self._ids = map(str, itertools.count())
        self._follow(self._canvas, _Frame())

    @property
    def unfolded(self) -> frozenset[str]:
        """The scoped names of the nested workflows whose nodes show, in all views of the workflow. Assign new ones."""
        return self._model.unfolded

    @unfolded.setter
    def unfolded(self, names: Iterable[str]) -> None:
        self._model.unfold(names)

    def close(self) -> None:
        super().close()
        if hasattr(self, "_canvas"):
            graph = self._canvas.graph
            discard(*self._removed, *graph.edges, *graph.nodes, graph)

    def _on_tap(self, name: str) -> None:
        if name == self.selected and isinstance(self._model.node(name), WorkflowNode):
            self.unfolded ^= {name}
        else:
            self._model.pick(name)

    def _draw(self) -> None:
        if (now := (self._model.edits, self.unfolded, self._model.titles)) != self._laid_out_for:
            diagram = lay_out(wiring_of(self._model.workflow, self.unfolded), self._model.titles)
            if diagram != self._diagram:
                self._rebuild(diagram)
            self._laid_out_for = now
        for name, card in self._cards.items():
            if changed := self._changes(name, card.data["width"]):
                card.data = {**card.data, **changed}

    def _changes(self, name: str, width: float) -> dict[str, Any]:
        """The data of a node's card, unless it is as it was last drawn."""
        node, state = self._model.node(name), self._model.state(name)
        percent = self._percent(name) if state.status == "running" else 0
        title, is_chosen = self._model.titles[name], name == self.selected
        facts = (title, state, percent, is_chosen, self._model.edits, name in self.unfolded)
        if node is None or self._drawn.get(name) == facts:
            return {}
        self._drawn[name], subtitle = facts, subtitle_of(node, title)
        if is_chosen and isinstance(node, WorkflowNode):
            subtitle = "click to fold" if name in self.unfolded else "click to unfold"
        return {
            "status": state.status,
            "text": svg_url(width, CARD_HEIGHT, card_text(node, title, subtitle, state, width)),
            "progress": f"0% {percent}% {percent}% 100%" if percent else "",
            "dimmed": state.status == "skipped",
            "chosen": is_chosen,
        }

    def _percent(self, name: str) -> int:
        """How far a node has got, or on average those that are folded in it."""
        fractions = [
            progress.fraction for each, progress in self._model.progress.items() if f"{each}/".startswith(f"{name}/")
        ]
        return round(100 * sum(fractions) / len(fractions))

    def _rebuild(self, diagram: Diagram) -> None:
        graph = self._canvas.graph
        # The browser reports on each element that it removes, so they stay open until the next change.
        discard(*self._removed)
        self._removed = [*graph.edges, *graph.nodes]
        self._diagram, self._drawn = diagram, {}
        self._cards = {
            name: ipycytoscape.Node(
                data={"id": next(self._ids), "name": name, "width": card.width, **self._changes(name, card.width)},
                position={"x": card.x, "y": card.y},
                pannable=True,
            )
            for name, card in diagram.cards.items()
        }
        height = diagram.height * min(1, _USUAL_WIDTH / diagram.width) + 24
        self._canvas.layout.height = f"{min(_MAX_HEIGHT, max(_MIN_HEIGHT, height)):.0f}px"
        graph.edges = []
        graph.nodes = list(self._cards.values())
        graph.edges = [self._edge(link, diagram) for link in diagram.links]

    def _edge(self, link: Link, diagram: Diagram) -> ipycytoscape.Edge:
        """Cytoscape takes a control point as a fraction along the line between two centres, and a distance from it."""
        source, target = diagram.cards[link.source], diagram.cards[link.target]
        dx, dy = target.x - source.x, target.y - source.y
        length = math.hypot(dx, dy)
        controls = [(x - source.x, y - source.y) for x, y in link.points[1:-1]]
        data = {
            "id": next(self._ids),
            "source": self._cards[link.source].data["id"],
            "target": self._cards[link.target].data["id"],
            "label": shorten(link.label, LABEL_LENGTH),
            "weights": [(x * dx + y * dy) / length**2 for x, y in controls],
            "distances": [(y * dx - x * dy) / length for x, y in controls],
            "port": f"{-target.width / 2:g}px {link.points[-1][1] - target.y:.1f}px",
        }
        return ipycytoscape.Edge(data=data)

    def _still(self) -> Markup:
        states = {name: state.at_rest() for name, state in self._model.states().items()}
        return planned_html(self._model.workflow, states, self._model.plan_error)
