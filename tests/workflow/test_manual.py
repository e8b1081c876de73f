import re
from pathlib import Path

import pytest


def run_examples(page):
    manual = (Path(__file__).parents[2] / f"docs/{page}.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    return manual, names


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_examples_of_workflows_run():
    _, names = run_examples("workflows")

    assert (names["run"].status, names["files"]["source"].nunique()) == ("completed", 3)


def test_the_examples_of_tools_run():
    assert run_examples("writing-tools")[1]["ranked"]["rank"].sum() == 1 + 2 + 3


def test_the_plan_in_the_page_on_the_cache_is_the_one_that_is_printed(capsys):
    manual, _ = run_examples("cache")

    assert f"```text\n{capsys.readouterr().out}```" in manual
