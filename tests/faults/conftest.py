import json
import subprocess
import sys
from pathlib import Path

import pytest

from bioimageflow_nb import Storage
from tests.faults.scenes import build, streaming
from tests.toys import write


@pytest.fixture
def used_store(tmp_path):
    """A store in which `a` is finished, and `b` has changed since."""
    write(tmp_path, a=1, b=7)
    build(tmp_path / "store").compute()
    write(tmp_path, b=2)
    return tmp_path / "store"


@pytest.fixture(params=["flowing", "temporary", "made again"])
def stream(request, tmp_path):
    """A store with two rows left to flow, and whether its first node is temporary."""
    store, is_temporary = tmp_path / "store", request.param != "flowing"
    write(tmp_path, a=1, b=2)
    if request.param == "made again":
        streaming(store, offset=5).compute()
    else:
        Storage(store).create()
    return store, is_temporary


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Calls a function of `scenes` in another process. Gives what it returned, and the lines that it printed."""
    write(folder := tmp_path_factory.mktemp("warm"), a=1)
    command = [sys.executable, "-m", "tests.faults.scenes", folder / "store"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as server:

        def call(*request):
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            printed = []
            for line in server.stdout:
                if line.startswith("="):
                    return json.loads(line[1:]), printed
                printed.append(line.strip())
            raise AssertionError("The other process has ended.")

        yield call
