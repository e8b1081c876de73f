"""Edit the inputs of a node."""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets

from bioimageflow_nb.core.gui import GUIMeta
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.graph.errors import GraphError
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.parameters import checked_constant
from bioimageflow_nb.widgets.base.model_view import ModelView, Panel, discard, note
from bioimageflow_nb.widgets.forms.editors import Editor, editor_for
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.reprs import column_text, node_html, purpose
from bioimageflow_nb.widgets.static.titles import Titles, title_of
from bioimageflow_nb.widgets.static.value_text import brief, is_literal, python_line

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class ParameterForm(ModelView):
    """The inputs of a node. Each edit is checked and applied at once, and the same edit is shown as Python.

    Args:
        node: The node to edit; or a workflow, to edit whichever of its nodes is selected.
        on_change: Makes the form a draft, which leaves the node as it is. It is called with `changes` on each edit.

    Attributes:
        changes: The checked values that were entered in a draft.
    """

    def __init__(self, node: "Node | Workflow", *, on_change: Callable[[dict[str, Any]], None] | None = None) -> None:
        self._name: str | None
        workflow, self._name = scope_of(node) if isinstance(node, Node) else (node, None)
        # An automatic name may change when the node's cell is run again.
        self._own = node if isinstance(node, Node) and node._owner is workflow else None
        super().__init__(workflow, "flow-form")  # type: ignore[arg-type]
        self.changes: dict[str, Any] = {}
        self._on_change = on_change
        self._heading, self._error, self._code = Panel(), Panel(), Panel()
        self._fields = ipywidgets.VBox(_dom_classes=["flow-fields"])
        self._enabled = ipywidgets.Checkbox(True, description="Enabled", indent=False)
        self._enabled.observe(self._on_enabled, "value")
        self._editors: dict[str, Editor] = {}
        self._seen_disabled: set[Node] = set()
        self._structure: object = ()
        self._shown: tuple[object, ...] = ()
        self._follow(ipywidgets.HBox([self._heading, self._enabled]), self._fields, self._error, self._code)

    def reset(self) -> None:
        """Drop the changes of a draft, and show the node's own values."""
        self.changes = {}
        self._model.redraw()

    @property
    def _node(self) -> Node | None:
        return self._model.node(self._own.name if self._own else self._name or self.selected)

    def _draw(self) -> None:
        node = self._node
        # Edits replace these objects. While none is replaced, what the user is typing must be left alone.
        facts = (node, node and node.constants, node and node.enabled, self.changes)
        if self._shown and all(map(operator.is_, facts, self._shown)):
            return
        self._shown = facts
        structure = node and (node, type(node.tool), _fixed_inputs(node), [each.name for each in node.tables])
        if structure != self._structure:
            self._structure = structure
            self.changes.clear()
            self._rebuild(node)
        self._show_values(node)

    def _show_values(self, node: Node | None) -> None:
        is_applied = node is not None and self._on_change is None
        if node and not node.enabled:
            self._seen_disabled.add(node)
        self._code.html = python_html(node, was_disabled=node in self._seen_disabled) if node and is_applied else ""
        self._error.html = ""
        self._enabled.layout.display = None if is_applied else "none"
        if node:
            self._enabled.value = node.enabled
            for name, editor in self._editors.items():
                editor.show(self.changes.get(name, _value(node, fields_of(node.tool.Inputs)[name])))

    def _rebuild(self, node: Node | None) -> None:
        former, self._editors = self._fields.children, {}
        if node is None:
            self._heading.html = note("Select a node to see its parameters.", "hint")
        else:
            # Errors and `wf.nodes` know a node by its own name.
            kind = type(node.tool).__name__ if title_of(node) == node.name else node.name
            title = tag("div", tag("b", title_of(node)), tag("span", kind), class_="flow-title")
            self._heading.html = join([title, tag("div", purpose(node.tool), class_="flow-muted")])
        self._fields.children = self._rows(node) if node else []
        discard(*former)

    def _rows(self, node: Node) -> list[ipywidgets.Widget]:
        """The cells of a grid of two columns. Inputs without a group come first."""
        fixed = _fixed_inputs(node)
        groups: dict[str | None, list[ipywidgets.Widget]] = {None: []}
        for upstream in node.tables:
            groups[None] += [_label("Table"), _label(f"← {title_of(upstream)}", kind="flow-fixed")]
        for name, field in fields_of(node.tool.Inputs).items():
            gui = field.gui or GUIMeta()
            if name not in fixed:
                on_edit = functools.partial(self._on_edit, node, field)
                self._editors[name] = editor_for(field, on_edit, continuous=self._on_change is not None)
            control = _label(fixed[name], kind="flow-fixed") if name in fixed else self._editors[name]
            if gui.group not in groups:
                groups[gui.group] = [_label(gui.group, kind="flow-group")]
            groups[gui.group] += [_label(gui.display_name or name), control]
            if gui.description and name not in fixed:
                groups[gui.group].append(_label(gui.description, kind="flow-help"))
        return [cell for cells in groups.values() for cell in cells]

    def _on_edit(self, node: Node, field: Field, read: Callable[[], Any]) -> None:
        try:
            _check_range(field, value := read())
            if self._on_change is None:
                node.update(**{field.name: value})
            else:
                checked = checked_constant(type(node.tool), field.name, value, f"node '{node.name}'")
                self.changes = self.changes | {field.name: checked}
        except (GraphError, ValueError) as error:
            self._error.html = note(f"{error} It stays {brief(self.changes.get(field.name, _value(node, field)))}.")
            return
        self._model.redraw()
        if self._on_change is not None:
            self._on_change(self.changes)

    def _on_enabled(self, change: Any) -> None:
        if (node := self._node) and node.enabled != change.new:
            node.enabled = change.new
            self._model.redraw()

    def _still(self) -> Markup:
        return node_html(node) if (node := self._node) else Markup()


def python_html(node: Node, *, was_disabled: bool = False) -> Markup:
    line = python_line(node, was_disabled=was_disabled)
    return tag("code", line, class_="flow-code", title="The same, in Python") if line else Markup()


def _label(text: str | None, kind: str = "flow-label") -> ipywidgets.HTML:
    """Not a `Label`, which would typeset what lies between two dollar signs."""
    return ipywidgets.HTML(join([text]), _dom_classes=[kind])


def _value(node: Node, field: Field) -> Any:
    return node.constants.get(field.name, None if field.required else field.default)


def _fixed_inputs(node: Node) -> dict[str, str]:
    """The inputs that a form cannot edit, as text: columns, and objects that cannot be typed."""
    values = {name: _value(node, field) for name, field in fields_of(node.tool.Inputs).items()}
    objects = {name: value for name, value in values.items() if not (isinstance(value, float) or is_literal(value))}
    columns = {name: f"← {column_text(column, Titles.of(node._owner))}" for name, column in node.bindings.items()}
    ports = {str(port): f"← input {name}" for port, name in node.ports.items()}
    return {name: brief(value) for name, value in objects.items()} | columns | ports


def _check_range(field: Field, value: Any) -> None:
    """A `Range` is checked by the node, as in code, and a `GUIMeta` beside it gives only the ends of the slider."""
    if field.range:
        return
    gui = field.gui or GUIMeta()
    for number in value if isinstance(value, tuple | list) else [value]:
        if not isinstance(number, int | float):
            continue
        if gui.min is not None and number < gui.min:
            raise ValueError(f"The form takes no {field.name} below {gui.min:g}; got {number}.")
        if gui.max is not None and number > gui.max:
            raise ValueError(f"The form takes no {field.name} above {gui.max:g}; got {number}.")
