import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[3] / "docs" / "cluster.md"


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}

    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)), names)

    assert names["scaled"].shape == (64, 64)
    assert names["where"]["job_type"] == "slurm"
