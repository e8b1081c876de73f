"""A package counts by the build that is loaded. Each kernel is a process, and a real installer does the installing."""

import base64
import hashlib
import re
import subprocess
import sys
import textwrap
import zipfile

import pytest
from uv import find_uv_bin

HEAD = """
import subprocess, sys
sys.path.insert(0, FOLDER := "site-packages")

def install(wheel):
    options = ["--quiet", "--offline", "--reinstall", "--no-deps", "--python", sys.executable]
    subprocess.run([UV, "pip", "install", *options, "--target", FOLDER, wheel], check=True)

def node(**options):
    from bioimageflow_nb import Workflow, tool

    @tool
    def value() -> int:
        import lab
        return lab.value()

    with Workflow("results", **options):
        return value(name="value")

def show(node):
    print(node.workflow.plan()["value"].reason, "->", node.compute()["value"].item())
"""


@pytest.fixture
def kernel(tmp_path):
    def run(code):
        script = f"UV = {find_uv_bin()!r}\n{HEAD}{textwrap.dedent(code)}"
        done = subprocess.run(
            [sys.executable, "-Xutf8", "-c", script], cwd=tmp_path, capture_output=True, encoding="utf-8"
        )
        return done.stdout.splitlines() + done.stderr.splitlines()[-1:]

    return run


@pytest.fixture
def wheel(tmp_path):
    def build(name, version, code, needs="", padding=0):
        path = tmp_path / str(len(list(tmp_path.iterdir()))) / f"{name}-{version}-py3-none-any.whl"
        path.parent.mkdir()
        about = f"{name}-{version}.dist-info"
        files = {f"{name}/__init__.py": code} | {f"{name}/part_{number}.py": "" for number in range(padding)}
        files[f"{about}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        files[f"{about}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        lines = [f"{file},sha256={_digest(text)},{len(text)}\n" for file, text in files.items()]
        with zipfile.ZipFile(path, "w") as archive:
            for file, text in {**files, f"{about}/RECORD": "".join(lines) + f"{about}/RECORD,,\n"}.items():
                archive.writestr(file, text)
        return repr(str(path))

    return build


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


@pytest.mark.parametrize("first", ["import lab", "import bioimageflow_nb.toolcode, lab", "import lab; show(node())"])
@pytest.mark.parametrize("code", ["def value(): return {}", "VALUE = {}\ndef value(): return VALUE"])
def test_an_upgrade_under_the_kernel_asks_for_a_restart_and_stores_nothing(kernel, wheel, first, code):
    old, new = wheel("lab", "1.0", code.format(1)), wheel("lab", "2.0", code.format(2))

    *_, error = kernel(f"install({old}); {first}; install({new}); node().compute()")

    assert "lab 2.0 was installed or edited after this kernel had imported it" in error
    assert error.endswith("Restart the kernel.")
    assert kernel("show(node())") == [f"{'lab: 1.0 → 2.0' if 'show' in first else 'never run'} -> 2"]


def test_a_package_that_was_installed_before_its_import_needs_no_restart(kernel, wheel):
    lab = wheel("lab", "1.0", "def value(): return 1")

    assert kernel(f"install({lab}); import lab; show(node())") == ["never run -> 1"]


@pytest.mark.parametrize("padding", [0, 150], ids=["small", "large"])
def test_another_build_of_one_version_reruns_and_the_same_build_does_not(kernel, wheel, padding):
    one, other = (wheel("lab", "1.0", f"def value(): return {number}", padding=padding) for number in (1, 2))

    shown = [line for each in (one, one, other) for line in kernel(f"install({each}); show(node())")]

    assert shown == ["never run -> 1", "None -> 1", "code changed -> 2"]


def test_a_package_that_another_one_needs_counts(kernel, wheel):
    lab = wheel("lab", "1.0", "from core_lab import value", "Requires-Dist: core-lab>=1\n")
    old, new = (wheel("core_lab", f"{number}.0", f"def value(): return {number}") for number in (1, 2))
    kernel(f"install({lab}); install({old}); show(node())")

    assert kernel(f"install({new}); show(node())") == ["code changed -> 2"]


def test_warm_workers_do_not_keep_a_build_that_the_kernel_never_imported(kernel, wheel):
    old, new = (wheel("lab", f"{number}.0", f"def value(): return {number}") for number in (1, 2))

    shown = kernel(f"install({old}); show(node(max_workers=2)); install({new}); show(node(max_workers=2))")

    assert shown == ["never run -> 1", "lab: 1.0 → 2.0 -> 2"]


def test_a_package_counts_by_its_build_in_a_folder_of_any_name(kernel, wheel):
    """As the user's own file, its private cache would be refused."""
    code = "CACHE = dict()\ndef value(): return CACHE.setdefault('value', {})"
    old, new = (wheel("lab", f"{number}.0", code.format(number), padding=200) for number in (1, 2))
    elsewhere = "sys.path[0] = FOLDER = 'libraries'"

    (first,) = kernel(f"{elsewhere}; install({old}); show(node())")
    (second,) = kernel(f"{elsewhere}; install({new}); show(node())")

    assert first.endswith("-> 1")
    assert re.fullmatch(r".*1\.0 → 2\.0 -> 2", second)
