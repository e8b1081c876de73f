"""The benchmarks of the views borrow this folder's harness, so a change to it must leave them able to run."""

import shutil
import subprocess
import sys
from pathlib import Path


def test_a_benchmark_drives_a_notebook_to_its_last_figure(require):
    require(shutil.which("chromium"), "chromium is not installed")
    script = Path(__file__).parents[2] / "benchmarks" / "exploring.py"
    # The exit status tells of speed, which is not tested.
    run = subprocess.run([sys.executable, script, "--rows", "2000"], capture_output=True, text=True)
    assert "| Rows on which the two differ | 0 |" in run.stdout, run.stderr
    assert "| Well to its sites and cells" in run.stdout, run.stderr
