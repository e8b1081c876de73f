import enum
import json
from pathlib import Path
from typing import Annotated, Literal

import pytest

from bioimageflow_nb import (
    ColumnNotFoundError,
    Connectable,
    DataFrameTool,
    GUIMeta,
    ImageShared,
    ImageSpec,
    IOModel,
    Layout,
    Passthrough,
    PathPicker,
    ProcessingTool,
    SchemaSerializationError,
    Semantic,
    Template,
    get_inputs_schema,
    serialize_image_spec,
    serialize_input_schema,
    serialize_output_schema,
    serialize_resolved_outputs,
    serialize_tool_metadata,
)
from bioimageflow_nb.tools import CrossJoin, Files, Generate
from tests.toys import table_tool

SPEC = ImageSpec({Semantic.LABEL, Semantic.BINARY}, {Layout.PLANAR})
SPEC_AS_JSON = {"semantics": ["binary", "label"], "layouts": ["YX"], "dtypes": [], "formats": []}


class Speed(enum.Enum):
    FAST = "fast"
    SLOW = "slow"


class Rich(ProcessingTool):
    class Inputs(IOModel):
        image: Annotated[Path, SPEC, GUIMeta(connectable=Connectable.BY_DEFAULT, path_picker=PathPicker.FILE)]
        sigma: Annotated[float, GUIMeta("Sigma", "Width", min=0.1, max=50, step=0.1, group="advanced")] = 1.0
        channel: int | None
        order: Literal[1, 3] = 1
        speed: Speed = Speed.FAST
        sizes: tuple[int, ...] = (1, 2)
        model: Path = Path("model.pt")
        video: ImageShared(Semantic.INTENSITY) | None = None

    class Outputs(IOModel):
        mask: Annotated[Path, SPEC] = Template("{image.stem}.png")
        count: Annotated[int, GUIMeta("Count")]

    def process_row(self, arguments):
        return []


class Flag(DataFrameTool):
    class Outputs(Passthrough):
        flag: bool


def test_an_input_has_exactly_the_documented_keys():
    assert serialize_input_schema(Rich)["sigma"] == {
        "type": "float",
        "required": False,
        "nullable": False,
        "connectable": "not_by_default",
        "default": 1.0,
        "display_name": "Sigma",
        "description": "Width",
        "group": "advanced",
        "min": 0.1,
        "max": 50,
        "step": 0.1,
        "path_picker": None,
        "choices": None,
        "image_spec": None,
    }


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        (
            "image",
            {"type": "ImageFile", "connectable": "by_default", "path_picker": "file", "image_spec": SPEC_AS_JSON},
        ),
        ("channel", {"type": "int", "required": True, "nullable": True}),
        ("order", {"type": "int", "choices": [1, 3]}),
        ("speed", {"type": "str", "choices": ["fast", "slow"], "default": "fast"}),
        ("sizes", {"type": "tuple", "default": [1, 2]}),
        ("model", {"type": "Path", "default": "model.pt"}),
        ("video", {"type": "ImageShared", "required": False, "nullable": True}),
    ],
)
def test_inputs_are_described_as_json(name, entry):
    assert json.loads(json.dumps(serialize_input_schema(Rich)))[name].items() >= entry.items()


def test_outputs_carry_their_template_and_labels():
    schema = json.loads(json.dumps(serialize_output_schema(Rich)))

    assert (schema["mask"]["template"], schema["mask"]["image_spec"]) == ("{image.stem}.png", SPEC_AS_JSON)
    assert (schema["count"]["display_name"], "template" in schema["count"]) == ("Count", False)


def test_a_tool_with_no_declarations_has_empty_schemas():
    assert serialize_input_schema(DataFrameTool) == serialize_output_schema(DataFrameTool) == {}
    assert serialize_image_spec(None) is None


def test_the_python_facing_schema_keeps_objects():
    entry = get_inputs_schema(Rich())["image"]

    assert (entry["type"], entry["connectable"], entry["image_spec"]) == (Path, Connectable.BY_DEFAULT, SPEC)
    assert entry["image_spec_serialized"] == SPEC_AS_JSON


@pytest.mark.parametrize(
    ("tool", "facts"),
    [
        (Rich, ["ProcessingTool", True, False, True]),
        (Flag, ["DataFrameTool", True, False, True]),
        (Generate, ["DataFrameTool", False, True, True]),
        (CrossJoin, ["DataFrameTool", True, True, True]),
    ],
)
def test_tool_metadata(tool, facts):
    keys = ["tool_type", "accepts_upstream", "dynamic_outputs", "dataframe_output"]

    assert serialize_tool_metadata(tool) == dict(zip(keys, facts, strict=True))


def test_a_passthrough_has_its_inputs_columns_and_its_own():
    flagged = Flag()(Generate()(column_name="x", values=[1]))

    assert serialize_output_schema(Flag) == {"_passthrough": True}
    assert list(serialize_resolved_outputs(flagged)["columns"]) == ["x", "flag"]


def test_an_edit_upstream_reaches_the_schema_downstream():
    source = Generate()(column_name="x", values=[1])
    flagged = Flag()(source)
    assert flagged["x"].column == "x"

    source.update(column_name="y")

    with pytest.raises(ColumnNotFoundError, match="Available columns: y, flag"):
        flagged["x"]


def test_a_tool_without_outputs_leaves_everything_downstream_unresolved():
    node = Flag()(table_tool(lambda df: df)(Files()(path=".")))

    assert serialize_resolved_outputs(node) == {"resolved": False, "columns": {}}


def test_an_annotation_that_cannot_be_evaluated_names_its_tool():
    class Broken(DataFrameTool):
        class Inputs(IOModel):
            size: "Undefined"  # noqa: F821

    with pytest.raises(SchemaSerializationError, match="Inputs of Broken cannot be read: name 'Undefined'"):
        serialize_input_schema(Broken)
