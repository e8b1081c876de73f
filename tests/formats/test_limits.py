"""Input past a limit of docs/limits.md is refused by a process that has little memory to spare."""

import json
import subprocess
import sys
import zipfile

import pytest

from bioimageflow_nb import Workflow, deserialize_constant, serialize_constant
from bioimageflow_nb.toolcode.transport.sources import bundle_source

LOAD_EACH = """
import resource, sys
import psutil
from bioimageflow_nb import Workflow

Workflow.from_dict(Workflow().to_dict())
cap = psutil.Process().memory_info().vms + 250 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for file in sys.argv[1:]:
    try:
        print(Workflow.load(file))
    except ValueError as error:
        print(error)
"""


def nested(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


def with_default(constant):
    given = {"id": "a", "name": "a", "kind": "field", "default": constant, "targets": []}
    return json.dumps(Workflow().to_dict() | {"interface": {"inputs": [given], "outputs": []}})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_workflows_are_refused_in_little_memory(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2**33)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("workflow.json", bytes(300 * 2**20))
    # The archive's directory has the unpacked size 24 bytes into its entry.
    lying = bytearray((tmp_path / "bomb.zip").read_bytes())
    at = lying.rindex(b"PK\1\2") + 24
    lying[at : at + 4] = (100).to_bytes(4, "little")
    (tmp_path / "lying.zip").write_bytes(lying)
    with zipfile.ZipFile(tmp_path / "other.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("workflow.json", "{}")
    (tmp_path / "deep.json").write_text("[" * 10**6)
    (tmp_path / "constant.json").write_text(with_default({"__type__": "list", "value": nested(600, lambda x: [x])}))
    (tmp_path / "faults.json").write_text(json.dumps(Workflow().to_dict() | {"nodes": [0] * 2_000_000}))
    messages = {
        "huge.json": "at most 64 MiB",
        "bomb.zip": "at most 64 MiB",
        "lying.zip": "Bad CRC",
        "other.zip": "Unpack it",
        "deep.json": "cannot be read",
        "constant.json": "nest at most 32 deep",
        "faults.json": "workflow.nodes[0]",
    }

    result = subprocess.run([sys.executable, "-c", LOAD_EACH, *messages], cwd=tmp_path, capture_output=True, text=True)

    assert result.stderr == ""
    for line, message in zip(result.stdout.splitlines(), messages.values(), strict=True):
        assert message in line


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {1: inner}])
def test_the_deepest_constant_that_is_saved_comes_back(wrap):
    assert deserialize_constant(serialize_constant(nested(32, wrap))) == nested(32, wrap)
    with pytest.raises(ValueError, match="nest at most 32 deep"):
        serialize_constant(nested(33, wrap))


@pytest.mark.parametrize(("sizes", "message"), [([2**33], "0.bin is over 5 MiB"), ([5 * 2**20] * 7, "is over 32 MiB")])
def test_a_tools_folder_with_data_in_it_is_refused(tmp_path, sizes, message):
    for number, size in enumerate(sizes):
        with (tmp_path / f"{number}.bin").open("wb") as file:
            file.truncate(size)

    with pytest.raises(ValueError, match=message):
        bundle_source("tools.mine", tmp_path)
