"""Run the block-wise operations side by side with bioimage-py, dask-image and whole-array SciPy, on Linux.

    python benchmarks/blocks.py [--size 256] [--work label gaussian] [--peers ENVIRONMENT]

We run with our defaults. Each peer is tried with several block shapes and readers, and its least CPU time is shown.
The exit status is 1 if an answer differs from the whole-array one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from contenders import CONTENDERS
from environments import python_with
from volumes import CELL, CHUNK, write_volumes

OURS, REFERENCE = "bioimageflow-nb", "whole array"
PEERS = ("bioimage-py", "dask-image")
PEER_PACKAGES = ("bioimage-py==0.2.2", "dask-image", "tensorstore", "zarr")
BLOCK_SHAPES = ((64, 64, 64), (128, 128, 128), (64, 128, 256), (128, 256, 256))


def close(rtol=1e-6, atol=0.0):
    return lambda answer, reference: np.allclose(answer, reference, rtol, atol)


def same_objects(answer, reference):
    pairs = np.unique(answer.astype(np.int64) << 32 | reference)
    return len(pairs) == len(np.unique(answer)) == len(np.unique(reference))


AGREEMENT = {
    "max": close(0),
    "mean_and_std": close(),
    "gaussian": close(0, 0.02),  # 1e-5 of the range of values.
    "label": same_objects,
    "watershed": lambda answer, reference: np.mean(answer == reference) > 0.95,  # Each breaks ties in its own way.
    "measure": close(),
    "variation_of_information": close(),
    "matching": close(),
    "pipeline": close(0, 2),  # Rounding may put a voxel on the other side of the threshold.
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=256, help="the side of the volumes")
    parser.add_argument("--work", nargs="+", choices=AGREEMENT, default=list(AGREEMENT))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    parser.add_argument(
        "--peers", type=Path, help=f"an environment with {', '.join(PEER_PACKAGES)}; uv makes it if absent"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if arguments.size < CELL or arguments.repeats < 1:
        parser.error(f"--size must be at least {CELL}, and --repeats at least 1")
    return arguments


def measure(python, **request):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [python, Path(__file__).with_name("contenders.py"), json.dumps(request, default=str)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{request['contender']} failed at {request['work']}:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def best_settings(python, size, **request):
    """The quickest block shape with tensorstore, then the quicker reader for that shape."""

    def quickest(candidates):
        return min(candidates, key=lambda settings: measure(python, **request | settings | {"repeats": 1})["cpu"])

    shapes = sorted({tuple(min(side, -(-size // CHUNK) * CHUNK) for side in shape) for shape in BLOCK_SHAPES})
    best = quickest([{"block_shape": shape} for shape in shapes])
    return quickest([best | {"reader": reader} for reader in ("tensorstore", "zarr")])


def compare(work, folder, peers, arguments):
    """One row of figures for each contender that can do `work`."""
    rows, answers = {}, {}
    for contender in (name for name, methods in CONTENDERS.items() if hasattr(methods, work)):
        request = {"contender": contender, "work": work, "folder": folder, "workers": arguments.workers}
        python = peers if contender in PEERS else sys.executable
        settings = best_settings(python, arguments.size, **request) if contender in PEERS else {}
        figures = measure(python, repeats=arguments.repeats, **request, **settings)
        answers[contender] = answer = np.load(folder / "answer.npy")
        agrees = answer.shape == answers[REFERENCE].shape and AGREEMENT[work](answer, answers[REFERENCE])
        rows[contender] = {
            "work": work,
            "contender": contender,
            **figures,
            "agrees": bool(agrees),
            "settings": settings,
        }
    return [row | {"ratio": row["cpu"] / rows[OURS]["cpu"]} for row in rows.values()]


def show(row):
    settings = ", ".join(map(str, row["settings"].values()))
    print(
        f"| {row['work']:24} | {row['contender']:15} | {row['cpu']:7.3f} | {row['wall']:7.3f} | {row['peak']:7.0f} "
        f"| {row['ratio']:6.2f} | {'yes' if row['agrees'] else 'NO':6} | {settings} |",
        flush=True,
    )


def main():
    arguments, rows = parse_arguments(), []
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        folder = Path(scratch)
        peers = python_with(PEER_PACKAGES, arguments.peers or folder / "peers")
        write_volumes(folder / "warm-up", 2 * CELL)
        nuclei = write_volumes(folder, arguments.size)
        print(f"{arguments.size}³ voxels, {nuclei} nuclei, {arguments.workers} workers. Ratio is CPU time over ours.\n")
        print(f"| {'Work':24} | {'Library':15} |   CPU s |  Wall s | Peak MB |  Ratio | Agrees | Settings |")
        print("|---" * 8 + "|")
        for work in arguments.work:
            for row in compare(work, folder, peers, arguments):
                rows.append(row)
                show(row)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    slower = sorted({row["work"] for row in rows if row["contender"] in PEERS and row["ratio"] < 1})
    print(f"\nSlower than a block-wise peer: {', '.join(slower) or 'nothing'}.")
    return 0 if all(row["agrees"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
