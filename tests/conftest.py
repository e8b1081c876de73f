import gc
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
if sys.platform != "linux":  # There pyplot would open windows. A notebook's kernel still chooses its own backend.
    os.environ["MATPLOTLIBRC"] = str(Path(__file__).with_name("matplotlibrc"))


# Few tests, and slow ones. Were they to start last, the other workers would wait for them.
FIRST = ("tests/test_notebooks.py", "tests/test_installation.py", "tests/browser/", "tests/cluster/", "tests/faults/")


def pytest_collection_modifyitems(items):
    items.sort(
        key=lambda item: next((rank for rank, name in enumerate(FIRST) if item.nodeid.startswith(name)), len(FIRST))
    )


def pytest_collection_finish():
    gc.freeze()  # Or each collection of garbage would walk through every imported library.


@pytest.fixture(scope="session")
def require():
    """Skip a test whose prerequisite is absent. In CI nothing may be absent, so there it fails."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def shared_data(require):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), "the public microscopy data (../shared/data) is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test touches the user's own environments and tool packages, nor lets Wetlands download pixi."""
    from bioimageflow_nb import configure_wetlands

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIOIMAGEFLOW_HOME", str(home := tmp_path_factory.mktemp("home")))
        configure_wetlands(pixi_executable=shutil.which("pixi") or home / "pixi-is-not-on-PATH")
        yield


class Manual:
    """A page of the docs. A block that cannot run in a test is marked `python notest`."""

    def __init__(self, page):
        self.text = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text(encoding="utf-8")
        self.examples = re.findall(r"```python\n(.*?)```", self.text, re.DOTALL)
        assert self.examples

    def run(self):
        """The names that the examples define."""
        names = {}
        exec("\n".join(self.examples), names)
        return names


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """`manual(page)`, whose examples run in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Manual
