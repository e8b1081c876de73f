"""A slider for a threshold, whose ends only the image can give."""

import math
from collections.abc import Callable

import ipywidgets

from bioimageflow_nb.blocks import stats
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.tools import DetectSpots, Threshold
from bioimageflow_nb.widgets.base.model_view import Panel
from bioimageflow_nb.widgets.static.markup import tag
from bioimageflow_nb.widgets.table.query import cell_text
from bioimageflow_nb.widgets.tuner.comparison import input_images
from bioimageflow_nb.workflow.trial import Outcome

_INPUTS: dict[type, str] = {Threshold: "value", DetectSpots: "threshold"}
_STEPS = 1000


class LevelSlider(ipywidgets.HBox):
    """Spans the grey values of a step's input, and stands at the threshold that its trial used."""

    def __init__(self, node: Node, try_inputs: Callable[..., None]) -> None:
        self._node, self._try = node, try_inputs
        self._name = _INPUTS.get(type(node.tool))
        # A continuous slider also reports when the page rounds it to a step, which would fix an automatic threshold.
        self._slider = ipywidgets.FloatSlider(
            continuous_update=False, readout=False, layout={"flex": "1", "width": "auto"}
        )
        self._low, self._high = Panel(), Panel()
        self._is_busy = False
        self._extremes: tuple[object, tuple[float, float]] = (None, (0, 0))
        self._slider.observe(self._on_move, "value")
        parts = [Panel(tag("b", "Threshold")), self._low, self._slider, self._high]
        super().__init__(parts, _dom_classes=["bifv-bar"], layout={"display": "none"})

    def show(self, outcome: Outcome | None) -> None:
        """After a trial that failed, it stays as it is, so that it can be moved back."""
        if outcome is None or self._name is None or self._is_busy:
            return
        key = [outcome.inputs.get(name) for name in ("image", "channel")]
        if self._extremes[0] != key:
            self._extremes = key, stats.min_and_max(input_images(self._node, outcome)["image"], ignore_nan=True)
        low, high = map(float, self._extremes[1])
        if self._name == "threshold" or outcome.inputs["method"] == "local":  # It is a height above the surroundings.
            low, high = 0, high - low
        level = float(outcome.table["threshold"].iloc[0] if self._name == "value" else outcome.inputs[self._name])
        is_usable = low < high and math.isfinite(high - low + level)
        self.layout.display = None if is_usable else "none"
        if is_usable:
            self._span(min(low, level), max(high, level), level)

    def _span(self, low: float, high: float, level: float) -> None:
        slider, step = self._slider, 10.0 ** math.floor(math.log10((high - low) / _STEPS))
        self._is_busy = True
        try:
            with slider.hold_sync(), slider.hold_trait_notifications():
                slider.min, slider.max, slider.step, slider.value = math.floor(low / step) * step, high, step, level
        finally:
            self._is_busy = False
        for label, value in ((self._low, low), (self._high, high)):
            label.html = tag("span", cell_text(value), class_="flow-muted")

    def _on_move(self, change: object) -> None:
        if self._is_busy or self._name is None:
            return
        self._is_busy = True
        try:
            digits = -round(math.log10(self._slider.step))
            self._try(**{self._name: round(self._slider.value, digits)})
        finally:
            self._is_busy = False
