"""Each peer runs in an environment of its own."""

import subprocess
import sys


def python_with(packages, environment):
    """The Python of an environment, which uv makes with these packages unless it exists."""
    python = environment / "bin" / "python"
    if not environment.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, environment], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, *packages], check=True)
    return python
