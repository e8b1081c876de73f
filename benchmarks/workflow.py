"""Time the workflow engine on trivial tools, side by side with bioimageflow 0.9.6, on Linux.

    python benchmarks/workflow.py [--peer ENVIRONMENT] [--quick]

Every answer is checked. A second table shows how our cost per row changes from 1,000 to 100,000 rows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import python_with

CASES = [
    ("rows", 1000, "{:,} rows × 3 nodes"),
    ("rows", 3000, "{:,} rows × 3 nodes"),
    ("chain", 100, "chain of {} nodes"),
    ("files", 1000, "{:,} files × 3 nodes"),
]


def measure(python, library, case, size):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        command = [python, Path(__file__).with_name("workflow_cases.py"), library, case, str(size), folder]
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def compare(peer, scale):
    print("| Work | Stage | Our CPU s | Peer's CPU s | Ratio | Our new inodes | Peer's |\n" + "|---" * 7 + "|")
    for case, size, title in CASES:
        ours = measure(sys.executable, "bioimageflow_nb", case, size // scale)
        theirs = measure(peer, "bioimageflow", case, size // scale)
        for stage, our in ours.items():
            their = theirs[stage]
            print(
                f"| {title.format(size // scale)} | {stage} | {our['cpu']:.3f} | {their['cpu']:.2f} "
                f"| {their['cpu'] / our['cpu']:.0f}× | {our['inodes']:,} | {their['inodes']:,} |",
                flush=True,
            )


def show_scaling(scale):
    print("\n| Rows × 3 nodes | Cold, µs per row and node | Cached | Peak MB |\n" + "|---" * 4 + "|")
    for rows in (1000 // scale, 10_000 // scale, 100_000 // scale):
        ours = measure(sys.executable, "bioimageflow_nb", "rows", rows)
        cold, cached = (ours[stage]["cpu"] / rows / 3 * 1e6 for stage in ("cold", "cached"))
        print(f"| {rows:,} | {cold:.1f} | {cached:.2f} | {ours['cached']['peak']:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", type=Path, help="an environment with bioimageflow 0.9.6; uv makes it if absent")
    parser.add_argument("--quick", action="store_true", help="a tenth of each size")
    arguments = parser.parse_args()
    scale = 10 if arguments.quick else 1
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        compare(python_with(["bioimageflow==0.9.6"], arguments.peer or Path(scratch, "peer")), scale)
    show_scaling(scale)


if __name__ == "__main__":
    main()
