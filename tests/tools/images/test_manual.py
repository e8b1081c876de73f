import re
from pathlib import Path

from bioimageflow_nb import tools
from bioimageflow_nb.core.model import fields_of


def test_the_examples_run(manual):
    names = manual("tools").run()

    assert Path(names["picture"]).is_file()
    assert Path(names["folder"], "labels/nuclei/zarr.json").is_file()


def test_the_table_lists_each_tools_inputs_and_defaults(manual):
    signatures = re.findall(r"^\| `(\w+)\((.*?)\)`", manual("tools").text, re.MULTILINE)

    assert len(signatures) == 30
    for name, inputs in signatures:
        listed = [each.partition("=") for each in inputs.split(", ")]
        fields = fields_of(getattr(tools, name).Inputs).values()
        assert [(key, eval(default or "...")) for key, _, default in listed] == [
            (field.name, ... if field.required else field.default) for field in fields
        ]
