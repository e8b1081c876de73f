"""The control for one input of a tool."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from bioimageflow_nb.core.gui import GUIMeta, PathPicker
from bioimageflow_nb.core.model import Field
from bioimageflow_nb.graph.schema import choices_of
from bioimageflow_nb.widgets.forms.path_picker import PathBrowser
from bioimageflow_nb.widgets.static.value_text import from_text, plain, to_text

type OnEdit = Callable[[Callable[[], Any]], None]


class Editor(ipywidgets.VBox):
    """Shows a value. For each that the user enters, it hands `on_edit` a function that reads it, and may refuse it."""

    def __init__(self, field: Field, on_edit: OnEdit) -> None:
        super().__init__(_dom_classes=["flow-editor"])
        self._field = field
        self._gui = field.gui or GUIMeta()
        self._on_edit = on_edit
        self._is_showing = False
        self.children = self._controls()

    def show(self, value: Any) -> None:
        self._is_showing = True
        try:
            self._show(value)
        finally:
            self._is_showing = False

    def _controls(self) -> list[ipywidgets.Widget]:
        raise NotImplementedError

    def _show(self, value: Any) -> None:
        raise NotImplementedError

    def _watch(self, control: ipywidgets.Widget, read: Callable[[Any], Any] = lambda value: value) -> Any:
        control.observe(lambda change: self._is_showing or self._on_edit(lambda: read(change.new)), "value")
        return control


class Switch(Editor):
    def _controls(self) -> list[ipywidgets.Widget]:
        self._box = self._watch(ipywidgets.Checkbox(indent=False))
        return [self._box]

    def _show(self, value: Any) -> None:
        self._box.value = bool(value)


class Menu(Editor):
    def _controls(self) -> list[ipywidgets.Widget]:
        self._choices = [None] * self._field.nullable + (choices_of(self._field) or [True, False])
        options = [(str(choice), choice) for choice in self._choices]
        self._menu = self._watch(ipywidgets.Dropdown(options=options))
        return [self._menu]

    def _show(self, value: Any) -> None:
        self._menu.index = self._choices.index(plain(value)) if plain(value) in self._choices else None


class TextBox(Editor):
    """Numbers are typed as text too: a number box cannot hold None or a tuple, and makes up bounds of its own."""

    def _controls(self) -> list[ipywidgets.Widget]:
        text = ipywidgets.Text(continuous_update=False, placeholder="None" if self._field.nullable else "")
        self._text = self._watch(text, lambda text: from_text(self._field, text))
        return [self._text]

    def _show(self, value: Any) -> None:
        self._text.value = to_text(self._field, value)


class SliderBox(TextBox):
    def _controls(self) -> list[ipywidgets.Widget]:
        low, high, step = self._gui.min or 0, self._gui.max or 0, self._gui.step
        options = {"min": low, "max": high, "readout": False}
        if float in self._field.types:
            slider = ipywidgets.FloatSlider(step=step or (high - low) / 100, **options)
        else:
            slider = ipywidgets.IntSlider(step=step or 1, **options)
        self._slider = slider
        slider.observe(self._on_slide, "value")
        return [ipywidgets.HBox([self._slider, *super()._controls()], _dom_classes=["flow-slider"])]

    def _on_slide(self, change: Any) -> None:
        # Steps of 0.1 add up to 0.30000000000000004, and the page rounds them in its own way.
        if not self._is_showing and abs(change.new - change.old) > self._slider.step / 100:
            self._on_edit(lambda: change.new if isinstance(change.new, int) else float(f"{change.new:.12g}"))

    def _show(self, value: Any) -> None:
        super()._show(value)
        is_number = isinstance(value, int | float)
        low, step = self._slider.min, self._slider.step
        # The page moves a handle to the nearest step, and would report that as an edit.
        steps = round((min(max(low, value), self._slider.max) - low) / step) if is_number else 0
        self._slider.value = low + steps * step
        (self._slider.remove_class if is_number else self._slider.add_class)("flow-unused")


class PathBox(TextBox):
    def _controls(self) -> list[ipywidgets.Widget]:
        browser = PathBrowser(self._gui.path_picker or PathPicker.BOTH, lambda path: self._on_edit(lambda: path))
        browse = ipywidgets.Button(icon="folder-open", tooltip="Browse")
        browse.on_click(lambda _: browser.toggle(self._text.value))
        return [ipywidgets.HBox([*super()._controls(), browse]), browser]


def editor_for(field: Field, on_edit: OnEdit, *, continuous: bool = False) -> Editor:
    """With `continuous`, a slider reports while it is dragged, and not only when it is let go."""
    gui = field.gui or GUIMeta()
    if field.types == (bool,):
        return (Menu if field.nullable else Switch)(field, on_edit)
    if field.types and all(choices_of(Field("", each)) for each in field.types):
        return Menu(field, on_edit)
    if field.is_path:
        return PathBox(field, on_edit)
    has_range = gui.min is not None and gui.max is not None and 0 < gui.max - gui.min < float("inf")
    is_number = int in field.types or float in field.types
    if not (is_number and has_range):
        return TextBox(field, on_edit)
    editor = SliderBox(field, on_edit)
    editor._slider.continuous_update = continuous
    return editor
