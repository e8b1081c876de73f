"""Check that a million blocks of a no-op function keep the orchestrator under 500 MB, with files for tasks only.

    python benchmarks/orchestrator.py [--blocks 1000000] [--tasks 16]

The exit status is 1 if it takes more memory, if a block's value is lost, or if there are more files than tasks explain.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from meters import megabytes

from bioimageflow_nb import RunnerConfig, blocks, create_source

LIMIT_MEGABYTES = 500
FILES_PER_TASK, FILES_PER_RUN = 3, 10
WORKERS = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blocks", type=int, default=1_000_000)
    parser.add_argument("--tasks", type=int, default=16)
    count, tasks = vars(parser.parse_args()).values()
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        volume = create_source(Path(scratch, "empty.zarr"), (count, 64, 64), "uint8", (1, 64, 64))
        runs, sizes, total = Path(scratch, "runs"), [], 0

        def add(block_id, value):
            nonlocal total
            total += value
            if block_id == count - 1:  # The run's folder is at its fullest, and about to be removed.
                sizes.extend(path.stat().st_size for path in runs.rglob("*") if path.is_file())

        config = RunnerConfig(tmp_root=runs, tasks_per_worker=max(1, tasks // WORKERS))
        started, cpu = time.perf_counter(), time.process_time()
        blocks.get_runner("subprocess", config).run(
            lambda *_: 1, [volume], block_shape=(1, 64, 64), num_workers=WORKERS, on_result=add
        )
        wall, cpu, peak = time.perf_counter() - started, time.process_time() - cpu, megabytes()
    print(
        f"{total} of {count} blocks in {tasks} tasks took {wall:.1f} s. The orchestrator: {cpu:.1f} CPU s, "
        f"peak {peak:.0f} MB. The run's folder: {len(sizes)} files, {sum(sizes) / 1e6:.1f} MB."
    )
    return (
        0 if total == count and peak < LIMIT_MEGABYTES and len(sizes) <= FILES_PER_TASK * tasks + FILES_PER_RUN else 1
    )


if __name__ == "__main__":
    sys.exit(main())
