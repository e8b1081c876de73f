"""Rows on several threads may be the first to import a package, all at once.

`from package.module import name` locks the module and then waits for the package. If another thread is importing the
package, and that needs the module, Python breaks the deadlock by handing one of them a half-made module.
"""

import ast
from pathlib import Path

import pytest

import bioimageflow_nb

ROOT = Path(bioimageflow_nb.__file__).parent
# Each imports modules of its own, and none is loaded before a row runs.
PACKAGES = ["bioimage_cpp", *(f"bioimageflow_nb.blocks.{name}" for name in ("morphology", "segmentation", "stats"))]


@pytest.mark.parametrize("folder", ["blocks", "tools"])
def test_a_function_imports_a_package_before_its_modules(folder):
    risky = [
        f"{path.name}:{statement.lineno}"
        for path in (ROOT / folder).rglob("*.py")
        for function in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(function, ast.FunctionDef)
        for statement in ast.walk(function)
        if isinstance(statement, ast.ImportFrom) and statement.module.rpartition(".")[0] in PACKAGES
    ]

    assert not risky
