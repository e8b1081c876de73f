import re
from pathlib import Path


def test_the_examples_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/sources.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}

    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)

    assert names["projection"].sum() == 900 * 50 * 50
