"""What the benchmarks share: clocks, a memory gauge (Linux only), fresh processes and Markdown tables."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

OURS = "bioimageflow-nb"


@dataclass(frozen=True)
class Result:
    """How one contender did one piece of work. Times are seconds, and memory is MB."""

    data: str
    work: str
    contender: str
    cpu: float
    wall: float
    peak: float
    added: float
    agrees: bool = True
    remark: str = ""


def megabytes(field="VmHWM"):
    """By default the most that this process has held. Unlike getrusage, that does not count the parent's."""
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def timed(function, *, runs=1, seconds=3):
    """The result of `function`, and its figures: the least times of up to `runs` calls that start within `seconds`."""
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    before, times = megabytes("VmRSS"), []
    while len(times) < runs and sum(wall for _, wall in times) < seconds:
        cpu, wall = time.process_time(), time.perf_counter()
        result = function()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = map(min, zip(*times, strict=True))
    return result, {"cpu": cpu, "wall": wall, "peak": megabytes(), "added": megabytes() - before}


def in_fresh_process(script, *arguments, python=sys.executable):
    """Run a script of this folder, and return the JSON on the last line that it prints."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{command} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def python_with(packages, environment):
    """The Python of a peer's own environment, which uv makes with these packages unless it exists."""
    python = environment / "bin" / "python"
    if not environment.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, environment], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, *packages], check=True)
    return python


def print_table(header, rows):
    """Print each row as soon as it exists."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
