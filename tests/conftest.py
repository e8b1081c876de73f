import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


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
