"""What the benchmarks share: clocks, a memory gauge (Linux only), fresh processes and Markdown tables."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

OURS = "bioimageflow-nb"
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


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


class Process:
    """A script of this folder that answers with one line of JSON each time that it is asked. See `serve`."""

    def __init__(self, script, *arguments, python=sys.executable):
        command = _command(python, script, arguments)
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            command, env=_ENVIRONMENT, stdin=PIPE, stdout=PIPE, stderr=self._log, text=True, bufsize=1
        )
        self._read()  # It is ready.

    def ask(self):
        self._process.stdin.write("\n")
        return self._read()

    def close(self):
        self._process.communicate()
        self._log.close()

    def _read(self):
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        sys.exit(f"{self._process.args} failed:\n{self._log.read()}")


def serve(function):
    """Answer a `Process`."""
    print("null", flush=True)
    for _ in sys.stdin:
        with contextlib.redirect_stdout(sys.stderr):
            answer = function()
        print(json.dumps(answer), flush=True)


def in_turns(contenders, *, rounds, seconds):
    """The median figures of each of some functions, which take turns so that all meet the same noise.

    One that has used up its `seconds` drops out.
    """
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            if sum(figures["wall"] for figures in runs[name]) < seconds:
                runs[name].append(run())
    return {name: median_of(figures) for name, figures in runs.items()}


def median_of(runs):
    times = {name: statistics.median(run[name] for run in runs) for name in ("cpu", "wall")}
    return runs[0] | times | {"peak": max(run["peak"] for run in runs)}


def in_fresh_process(script, *arguments, python=sys.executable):
    """Run a script of this folder, and return the JSON on the last line that it prints."""
    process = subprocess.run(_command(python, script, arguments), env=_ENVIRONMENT, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{process.args} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def _command(python, script, arguments):
    return [python, Path(__file__).with_name(script), *map(str, arguments)]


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
