import enum
from pathlib import Path
from typing import Annotated, Literal

import ipywidgets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb import (
    BindingError,
    GUIMeta,
    Image,
    IOModel,
    Length,
    PathPicker,
    ProcessingTool,
    Range,
    Workflow,
    tool,
)
from bioimageflow_nb.core.model import Field
from bioimageflow_nb.tools import GaussianSmooth, Generate
from bioimageflow_nb.widgets import ParameterForm
from bioimageflow_nb.widgets.static.value_text import from_text, python_line, to_text


class Border(enum.Enum):
    WRAP = "wrap"
    MIRROR = "mirror"


class Everything(ProcessingTool):
    class Inputs(IOModel):
        x: int
        size: Annotated[int, GUIMeta(min=0)] = 5000
        floor: Annotated[int, GUIMeta(min=1000)] = 1000
        sigma: Annotated[float | tuple[float, ...], GUIMeta("Blur $s$", min=0, max=20, step=0.1, group="Look")] = 2.0
        depth: Annotated[int, GUIMeta(min=1000, max=2000)] = 1500
        method: Literal["otsu", "li"] | None = None
        border: Border = Border.WRAP
        invert: bool = False
        channel: int | str | None = None
        limit: float = float("inf")
        model: object = None
        folder: Annotated[Path | None, GUIMeta(path_picker=PathPicker.FOLDER)] = None
        file: Annotated[Path | None, GUIMeta(path_picker=PathPicker.FILE)] = None

    class Outputs(IOModel):
        y: int

    def process_row(self, arguments):
        return self.Outputs(y=arguments.x)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Workflow("results"):
        return Everything()(x=Generate()(column_name="x", values=[1], name="numbers")["x"], name="all")


@pytest.fixture
def form(node):
    form = ParameterForm(node)
    yield form
    form.close()


def control(form, name, kind=ipywidgets.Text):
    found = [form._editors[name]]
    while not isinstance(widget := found.pop(0), kind):
        found += getattr(widget, "children", ())
    return widget


def labels(form):
    return [cell.value for cell in form._fields.children if isinstance(cell, ipywidgets.HTML)]


def test_f16_a_missing_maximum_is_no_maximum(form, node):
    assert (control(form, "size").value, control(form, "floor").value) == ("5000", "1000")
    assert control(form, "depth", ipywidgets.IntSlider).value == 1500
    assert list(node.constants) == []
    control(form, "floor").value = "5000"
    assert node.constants == {"floor": 5000}


@pytest.mark.parametrize(
    ("name", "kind", "entered", "value"),
    [
        ("sigma", ipywidgets.Text, "1, 2.5", (1.0, 2.5)),
        ("sigma", ipywidgets.FloatSlider, 0.1 + 0.2, 0.3),
        ("depth", ipywidgets.IntSlider, 1001, 1001),
        ("method", ipywidgets.Dropdown, "li", "li"),
        ("border", ipywidgets.Dropdown, "mirror", Border.MIRROR),
        ("invert", ipywidgets.Checkbox, True, True),
        ("channel", ipywidgets.Text, "DAPI", "DAPI"),
        ("channel", ipywidgets.Text, "2", 2),
        ("limit", ipywidgets.Text, "-inf", float("-inf")),
    ],
)
def test_an_edit_reaches_the_node_and_its_line_of_python_does_the_same(form, node, name, kind, entered, value):
    control(form, name, kind).value = entered
    assert node.constants == {name: value}
    line, node.constants = python_line(node), {}
    assert line.replace("'", "&#x27;") in form._code.html
    eval(line, {"wf": node.workflow})
    assert node.constants == {name: value}


@pytest.mark.parametrize(
    ("name", "entered", "message"),
    [
        ("size", "2.5", "valid integer"),
        ("size", "", "valid integer"),
        ("size", "-1", "no size below 0"),
        ("sigma", "1, 21", "no sigma above 20"),
        ("sigma", "1,5", "Type 1.5 for one number, or 1, 5 with a space for two. It stays 2.0."),
        ("size", "<b>", "&lt;b&gt;"),
    ],
)
def test_a_faulty_edit_is_explained_and_changes_nothing(form, node, name, entered, message):
    control(form, name).value = entered
    assert message in form._error.html
    assert node.constants == {}
    control(form, name).value = "3"
    assert form._error.html == ""


def test_a_value_from_code_is_shown_and_never_clamped(form, node):
    node.update(sigma=50, method="li")
    form._model.redraw()
    assert (control(form, "sigma").value, control(form, "sigma", ipywidgets.FloatSlider).value) == ("50.0", 20)
    assert node.constants == {"sigma": 50, "method": "li"}
    control(form, "method", ipywidgets.Dropdown).index = 0
    assert node.constants["method"] is None


def test_columns_and_objects_are_shown_as_text_and_groups_come_last(form, node):
    node.update(model=object())
    form._model.redraw()
    assert {"x", "model"}.isdisjoint(form._editors)
    assert {"← numbers[&#x27;x&#x27;]", "&lt;object&gt;"} < set(labels(form))
    assert labels(form)[-2:] == ["Look", "Blur $s$"]


def test_the_checkbox_disables_the_node(form, node):
    form._enabled.value = False
    assert not node.enabled
    assert python_line(node) == "wf.nodes['all'].disable()"
    form._enabled.value = True
    assert "].enable()<" in form._code.html


@pytest.mark.parametrize("typed", ["nan", "inf", "1e999", "1e999 µm", "[]", "1, nan"])
def test_a_sigma_is_a_finite_length(node, showing, typed):
    smooth = GaussianSmooth()(image="a.tif", sigma=2, channel=node["y"])
    form = showing(ParameterForm(smooth))

    form._editors["sigma"]._text.value = typed

    assert smooth.constants["sigma"] == 2
    assert "It stays 2.0" in form._error.html


def test_paths_are_picked_by_walking_through_folders(form, node, tmp_path):
    (tmp_path / "plate" / "well").mkdir(parents=True)
    (tmp_path / "plate" / "a.tif").touch()

    def browse(name, *steps):
        control(form, name, ipywidgets.Button).click()
        entries = control(form, name, ipywidgets.Select)
        for step in steps:
            entries.label = step
        return [label for label, _ in entries.options]

    assert browse("file", "plate/", "a.tif") == ["../", "well/", "a.tif"]
    assert browse("folder", "plate/", "well/", "../") == ["../", "well/"]
    form._editors["folder"].children[1].children[-1].click()
    assert node.constants == {"file": tmp_path / "plate" / "a.tif", "folder": tmp_path / "plate"}
    assert control(form, "folder").value == "plate"


def test_a_path_is_taken_with_the_quotes_that_windows_copies(form, node, tmp_path):
    control(form, "folder").value = f'"{tmp_path / "plate 1"}"'
    assert node.constants == {"folder": tmp_path / "plate 1"}


@given(st.none() | st.integers() | st.text() | st.sampled_from(["1", "None", "'a'", " ", "[1]", "1e5", "1,5"]))
def test_a_text_box_gives_back_what_it_shows(value):
    field = Field("channel", int | float | str | None)
    assert from_text(field, to_text(field, value)) == value


def test_a_draft_checks_its_values_and_leaves_the_node_alone(node):
    heard = []
    draft = ParameterForm(node, on_change=heard.append)
    control(draft, "sigma").value = "3"
    control(draft, "size").value = "many"
    assert (heard, node.constants) == ([{"sigma": 3.0}], {})
    draft.reset()
    assert (control(draft, "sigma").value, control(draft, "size").value) == ("2.0", "5000")
    draft.close()


@tool
def widen(image: Image, radius: Annotated[Length, Range(1, 500), GUIMeta(max=20)] = 2.0) -> Image:
    return image


@pytest.mark.parametrize(
    ("typed", "given", "is_taken"),
    [("0.8 µm", "0.8 µm", True), ("300", 300, True), ("501", 501, False), ("0", 0, False), ("2 kg", "2 kg", False)],
)
def test_a_form_takes_the_lengths_that_code_takes(tmp_path, showing, typed, given, is_taken):
    with Workflow(tmp_path):
        node = widen(image="a.tif", radius=3)
    form = showing(ParameterForm(node))

    control(form, "radius").value = typed

    assert control(form, "radius", ipywidgets.FloatSlider).max == 20
    assert node.constants["radius"] == (given if is_taken else 3)
    assert bool(form._error.html) != is_taken
    if not is_taken:
        with pytest.raises(BindingError, match="radius"):
            node.update(radius=given)
