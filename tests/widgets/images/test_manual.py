import re
from pathlib import Path

from ipywidgets.widgets.widget import _instances


def test_the_examples_run(tmp_path, monkeypatch, showing):
    manual = (Path(__file__).parents[3] / "docs/viewing.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names, before = {}, set(_instances)

    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)

    for key in set(_instances) - before:
        showing(_instances[key])
    assert names["smooth"].constants["sigma"] == 4
    assert names["bright"]["area"].min() > 150
