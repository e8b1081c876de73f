import re
from pathlib import Path

from bioimageflow_nb import tools
from bioimageflow_nb.core.model import fields_of

MANUAL = (Path(__file__).parents[3] / "docs/tools.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}

    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names)

    assert Path(names["picture"]).is_file()
    assert Path(names["folder"], "labels/nuclei/zarr.json").is_file()


def test_the_table_lists_each_tools_inputs_and_defaults():
    signatures = re.findall(r"^\| `(\w+)\((.*?)\)`", MANUAL, re.MULTILINE)

    assert len(signatures) == 16
    for name, inputs in signatures:
        listed = [each.partition("=") for each in inputs.split(", ")]
        fields = fields_of(getattr(tools, name).Inputs).values()
        assert [(key, eval(default or "...")) for key, _, default in listed] == [
            (field.name, ... if field.required else field.default) for field in fields
        ]
