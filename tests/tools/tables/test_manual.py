import re
from pathlib import Path

import pandas as pd


def test_the_examples_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/tables.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)

    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})

    saved = pd.read_excel("conditions.xlsx")
    assert saved[["drug", "image_count", "count", "area_mean"]].to_numpy().tolist() == [
        ["DMSO", 2, 5, 16],
        ["taxol", 2, 1, 16],
    ]
