"""Try a node's inputs on one image before applying them."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import ipywidgets
import pandas as pd

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.graph.graph import News
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.parameters import checked_constant, default_value
from bioimageflow_nb.sources import Source
from bioimageflow_nb.widgets.base.model_view import Panel, button, note
from bioimageflow_nb.widgets.base.viewer import LastingViewer
from bioimageflow_nb.widgets.forms.parameter_form import ParameterForm, python_html
from bioimageflow_nb.widgets.image.columns import place_of
from bioimageflow_nb.widgets.image.image_view import ImageView
from bioimageflow_nb.widgets.image.scene import Scene
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.static import markup
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.tuner.comparison import QUICK_VOXELS, Side, centre_of, quick_region
from bioimageflow_nb.widgets.tuner.levels import LevelSlider
from bioimageflow_nb.widgets.tuner.reach import reach_of
from bioimageflow_nb.workflow.regions import Region, sizes_of
from bioimageflow_nb.workflow.trial import NeedsWholeImageError, Rows, Trial

_ROWS_IN_MENU = 1000
_NOT_EXACT = (
    "This is not what a run will give. The region was processed as if it were the whole image, so an automatic "
    "threshold, the counts and all that touches its border may differ."
)


class Tuner(LastingViewer, ipywidgets.HBox):
    """A node's output on one image with the values that you try, beside its output with the workflow's values.

    What it shows is what a run gives. So a step that may depend on all of the image, as an automatic threshold does, is
    run on all of it, whatever the region. Above 134 million voxels, it asks first.

    Trials run in a temporary folder. The workflow changes only with Apply, and its stored results not at all.

    Args:
        node: A node that works row by row.
        row: The label of the row to try, by default the first.
        region: The part of the image to try, such as {"Y": (0, 512), "X": (0, 512)}. By default the whole of a small
            image, and the centre of a large one.
        whole: True processes the whole image without asking. False processes the region alone, even where a run may
            give something else, and the tuner says so.
    """

    def __init__(
        self, node: Node, row: str | None = None, region: Region | None = None, *, whole: bool | None = None
    ) -> None:
        if not isinstance(node, Node):
            raise TypeError(f"Tuner takes a node, which calling a tool returns; got {node!r:.80}.")
        if isinstance(node, WorkflowNode):
            raise ValueError(f"Node '{node.name}' is a whole workflow. Unfold it, and tune one of its nodes.")
        self._node, (self._workflow, self._name) = node, place_of(node)
        self._rows, self._graph = Rows(node, shown_inputs(self._workflow)), self._snapshot()
        self._row, self._region, self._whole = self._checked_row(row), region, whole
        self._trial: Trial | None = None
        self._original: Source | None = None
        self._stamps: list[object] = []
        self._doubts_results = False  # Planning again takes too long for each move of a slider.
        self._form = ParameterForm(node, on_change=lambda _: self._try())
        self._before, self._after, self._chooser = Side("Workflow"), Side("Trial"), ImageView(height=340)
        self._before.viewer._follow(self._after.viewer)
        self._after.viewer._follow(self._before.viewer)
        self._pair = ipywidgets.HBox([self._before, self._after], _dom_classes=["bifv-stack"])
        use = [button("Use this view", self._use_view, is_primary=True), button("Default", self.choose)]
        hint = Panel(tag("span", "Pan and zoom to the part to try.", class_="flow-muted"))
        self._choosing = ipywidgets.VBox([self._chooser, _bar(*use, hint)], _dom_classes=["bifv-stack"])
        self._menu, self._region_button = ipywidgets.Dropdown(), button("Region…", self._open_chooser)
        self._menu.observe(self._on_row, "value")
        self._where, self._message, self._warning = Panel(), Panel(), Panel()
        self._over_original = ipywidgets.Checkbox(description="Over the original image", indent=False)
        self._over_original.layout.width = "auto"
        self._over_original.observe(self._redraw, "value")
        self._level = LevelSlider(node, self.set)
        self._question = _bar(
            button("Process the whole image", lambda: self.choose(region=self._region, whole=True)),
            button("Try the region alone", lambda: self.choose(region=self._region, whole=False)),
        )
        self._apply = button("Apply", self._on_apply, is_primary=True)
        inputs = ipywidgets.VBox([self._form, _bar(self._apply, button("Reset", self.reset)), self._message])
        top = _bar(self._menu, self._region_button, self._where, self._over_original)
        pictures = ipywidgets.VBox([top, self._warning, self._question, self._level, self._pair, self._choosing])
        super().__init__([inputs, pictures], _dom_classes=["flow-view", "bifv-tuner"])
        self._prepare()
        self._unsubscribe = self._workflow.subscribe(self._on_news)

    @property
    def changes(self) -> dict[str, Any]:
        """The values being tried that differ from the workflow's."""
        return {name: value for name, value in self._form.changes.items() if value != self._current(name)}

    @property
    def before(self) -> pd.DataFrame | None:
        """The node's table for the row with the workflow's values, or None if it failed."""
        return self._before.table

    @property
    def after(self) -> pd.DataFrame | None:
        """Likewise with `changes`. Its files last until the next trial."""
        return self._after.table

    def set(self, **inputs: Any) -> None:
        """Try values, as the controls do."""
        node = self._node
        tried = {name: checked_constant(type(node.tool), name, value, node.name) for name, value in inputs.items()}
        self._form.changes = self._form.changes | tried
        self._form._model.redraw()
        self._try()

    def choose(self, row: str | None = None, region: Region | None = None, *, whole: bool | None = None) -> None:
        """Go to another row, another region, or both. With no `region` or `whole`, back to the default."""
        self._whole = whole
        self._row, self._region = self._checked_row(self._row if row is None else row), region
        self._prepare()

    def apply(self) -> None:
        """Give the node the values being tried. The next run computes it with them.

        It refuses values whose trial has failed, or is older than a change to the workflow or the image.
        """
        self._doubts_results = True
        if self._is_outdated():
            raise ValueError("The workflow or the image has changed since this trial. Try the values again first.")
        if self.changes and (error := self._after.error):
            raise ValueError(f"These values gave no result, so they are not applied. {error}")
        self._node.update(**self.changes)
        self.reset()
        hint = tag("div", "Applied. To keep it after a restart, copy this into a cell:", class_="flow-muted")
        self._message.html = join([hint, python_html(self._node)])

    def reset(self) -> None:
        """Go back to the workflow's values."""
        self._form.reset()
        self._doubts_results = True
        self._try()

    def close(self) -> None:
        if self.comm is not None:
            self._unsubscribe()
            self._drop_trial()
        super().close()

    def __repr__(self) -> str:
        return f"Tuner({self._node.name!r} on {self._row!r})"

    def _still(self) -> Markup:
        return join([Markup(self._warning.html), markup.table([], [[self._before.still(), self._after.still()]])])

    def _checked_row(self, row: str | None) -> str:
        labels = self._rows.labels
        if row is not None and row not in labels:
            raise KeyError(f"Node '{self._node.name}' has no row {row!r}. {suggest(str(row), labels[:20], 'rows')}")
        return labels[0] if row is None else row

    def _current(self, name: str) -> Any:
        """The workflow's value of an input."""
        node, field = self._node, fields_of(self._node.tool.Inputs)[name]
        return (node.bindings | node.constants).get(name, None if field.required else default_value(field))

    @property
    def _whole_image(self) -> Source | None:
        return self._trial.image if self._trial else None

    @property
    def _backdrop(self) -> Source | None:
        return self._original if self._over_original.value else None

    def _prepare(self, *, may_drop_region: bool = False) -> None:
        """Get the row ready as the workflow is now, and run both sides."""
        self._drop_trial()
        self._graph, self._original, self._stamps = self._snapshot(), None, []
        self._pair.layout.display, self._choosing.layout.display = None, "none"
        try:
            self._rows = Rows(self._node, shown_inputs(self._workflow))
            self._row = self._row if self._row in self._rows.labels else self._rows.labels[0]
            self._original = self._rows.image(self._row)
            self._trial = trial = Trial(self._rows, self._row, reach_of=reach_of, whole=self._whole)
            self._stamps, self._doubts_results = _stamps([self._original, *trial.images]), False
            sizes = sizes_of(trial.image) if trial.image else {}
            if may_drop_region and any(stop > sizes.get(axis, 0) for axis, (_, stop) in (self._region or {}).items()):
                self._region = None
            is_large = trial.image is not None and trial.image.size > QUICK_VOXELS
            trial.region = self._region or (centre_of(Scene(trial.image)) if is_large else None)
        except Exception as error:  # A step upstream may raise anything, and the next row may suit it.
            self._drop_trial()
            self._stamps = _stamps([self._original])
            self._before.fail(error)
            self._after.fail(error)
        else:
            self._before.run(trial, self._node, {}, self._backdrop)
        self._menu.unobserve(self._on_row, "value")
        self._menu.options = tuple(dict.fromkeys([*self._rows.labels[:_ROWS_IN_MENU], self._row]))
        self._menu.value = self._row
        self._menu.observe(self._on_row, "value")
        self._try()
        self._look_at_region()

    def _try(self) -> None:
        if self._is_outdated():
            self._prepare()
            return
        if self._trial:
            self._after.run(self._trial, self._node, self.changes, self._backdrop)
            before, after = self._before.outcome, self._after.outcome
            if before and after and before.region != after.region:
                self._before.run(self._trial, self._node, {}, self._backdrop)
        self._before.name({name: self._current(name) for name in self.changes})
        self._after.name(self.changes)
        self._apply.disabled, self._message.html = not (self.changes and self._after.outcome), ""
        self._level.show(self._after.outcome)
        self._say_what_ran()

    def _say_what_ran(self) -> None:
        sides = (self._before, self._after)
        outcomes = [side.outcome for side in sides if side.outcome]
        is_whole = bool(outcomes) and not outcomes[0].region
        shown = {axis for side in sides for axis in side.viewer.about.get("sizes", ())}  # A projection has no Z.
        region = {axis: span for each in outcomes for axis, span in each.region.items() if axis in shown}
        spans = ", ".join(f"{axis} {start}–{stop}" for axis, (start, stop) in region.items())
        self._where.html = tag("span", "Whole image" if is_whole else spans, class_="flow-muted")
        self._region_button.disabled = self._whole_image is None
        self._warning.html = note("" if all(each.is_exact for each in outcomes) else _NOT_EXACT, "warning")
        is_asking = any(isinstance(side.error, NeedsWholeImageError) for side in sides)
        self._question.layout.display = None if is_asking else "none"
        has_labels = self._original and any(side.viewer.about.get("has_labels") for side in sides)
        self._over_original.layout.display = None if has_labels else "none"

    def _look_at_region(self) -> None:
        """Where the whole image was processed, a region that was asked for is what the viewers zoom to."""
        viewer, outcome = self._after.viewer, self._after.outcome
        if self._region and outcome and not outcome.region and (sizes := viewer.about.get("sizes")):
            viewer.focus({axis: (0, sizes[axis]) for axis in "YX"} | dict(self._region))

    def _redraw(self, _change: object) -> None:
        for side in (self._before, self._after):
            side.draw(self._node, self._backdrop)

    def _drop_trial(self) -> None:
        if self._trial:
            self._trial.close()
        self._trial = None

    def _on_row(self, change: Any) -> None:
        self._row = change.new
        self._prepare(may_drop_region=True)

    def _on_apply(self) -> None:
        try:
            self.apply()
        except ValueError as error:
            self._apply.disabled, self._message.html = True, note(str(error), "warning")

    def _snapshot(self) -> list[object]:
        """Objects that an edit of the node, or of anything upstream, replaces."""
        holder, is_nested, _ = self._name.partition("/")
        outermost = self._workflow.nodes.get(holder, self._node) if is_nested else self._node
        nodes = in_order([outermost], skip=lambda node: node._is_removed)
        return [shown_inputs(self._workflow), *_editable_parts(nodes)]

    def _is_outdated(self) -> bool:
        if self._is_edited():
            return True
        if self._trial and self._doubts_results:
            try:
                self._doubts_results = not self._trial.fits(Rows(self._node, shown_inputs(self._workflow)))
            except Exception:  # The next trial shows it.
                return True
            return self._doubts_results
        return False

    def _is_edited(self) -> bool:
        now = self._snapshot()
        is_edited = len(now) != len(self._graph) or any(a is not b for a, b in zip(now, self._graph, strict=True))
        return is_edited or _stamps([self._original, *(self._trial.images if self._trial else ())]) != self._stamps

    def _on_news(self, news: News) -> None:
        # Nothing runs here: a cell that edits the workflow should not wait for a trial.
        self._doubts_results |= isinstance(news, str)
        if news == "edited" and self._is_edited():
            self._apply.disabled = True
            self._message.html = note("The workflow has changed. Try a value, or press Reset.", "warning")

    def _open_chooser(self) -> None:
        self._chooser.show(self._whole_image)
        self._pair.layout.display, self._choosing.layout.display = "none", None

    def _use_view(self) -> None:
        region = quick_region(Scene(self._whole_image), self._chooser.position, self._chooser.region)
        self.choose(region=region, whole=self._whole)


def _stamps(images: Iterable[Source | None]) -> list[object]:
    places = (each for image in images if image for each in image.storage)
    paths = [each for each in places if isinstance(each, str) and os.path.exists(each)]
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, paths)]


def _editable_parts(nodes: Iterable[Node]) -> Iterator[object]:
    for node in nodes:
        yield from (node.constants, node.bindings, node.enabled)
        yield from _editable_parts(node.workflow.nodes.values()) if isinstance(node, WorkflowNode) else [node.tool]


def _bar(*controls: ipywidgets.Widget) -> ipywidgets.HBox:
    return ipywidgets.HBox(controls, _dom_classes=["bifv-bar"])
