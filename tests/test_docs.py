import re
from pathlib import Path

import numpy as np
import pytest

from bioimageflow_nb import open_source, samples

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


# The other pages are run beside the tests of their subjects, which also check what they print.
@pytest.mark.parametrize("page", ["blocks", "environments", "functions", "measurements", "metrics", "segmentation"])
def test_the_examples_run(manual, page):
    assert manual(page).run()


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")

    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.write_nuclei(".", 1)
    example = re.findall(r"```python\n(.*?)wf.show", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)

    exec(example[0], names := {})

    assert len(names["table"]) == np.asarray(open_source("truth/nuclei_1.tif")).max()
