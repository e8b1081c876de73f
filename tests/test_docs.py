import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if page.stem != "index"]
WITH_EXAMPLES = [page.stem for page in PAGES if "```python\n" in page.read_text(encoding="utf-8")]
# These are run beside the tests of their subjects, which also check what they give.
RUN_ELSEWHERE = {
    *("cache", "cluster", "command", "outputs", "packages", "sharing", "sources", "tables", "tools", "viewing"),
    *("file-formats", "movies", "screens", "widgets", "workflows", "writing-tools"),
}


@pytest.mark.parametrize("page", [page for page in WITH_EXAMPLES if page not in RUN_ELSEWHERE])
def test_the_examples_run(manual, page):
    assert manual(page).run()


def test_only_examples_that_need_an_environment_of_their_own_are_marked_notest():
    marked = {page.stem for page in PAGES if re.search(r"```py(?!thon\n)", page.read_text(encoding="utf-8"))}

    assert marked == {"environments", "networks"}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")

    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []
