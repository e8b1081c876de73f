"""Check that smooth → threshold → label → measure on a 1024³ uint16 zarr stays under 1 GB with two workers, on Linux.

    python benchmarks/blocks_memory.py [--size 1024]

At full size it needs about 2 GB in the temporary folder. The exit status is 1 if it takes more memory, or if it does
not find each nucleus.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from contenders import Ours
from meters import timed
from volumes import Nuclei

LIMIT_MEGABYTES = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=1024, help="the side of the volume")
    size = parser.parse_args().size
    nuclei = Nuclei((size,) * 3, (64,) * 3)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        # Another process draws the volume, so that its memory does not count.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(nuclei.write, Path(scratch), ["image"]).result()
        areas, figures = timed(Ours(Path(scratch), nuclei.threshold).pipeline)
    cost = "{cpu:.1f} CPU s and {wall:.1f} s, peak {peak:.0f} MB".format(**figures)
    print(f"{size}³ voxels: {len(areas)} of {nuclei.count} nuclei in {cost}")
    return 0 if len(areas) == nuclei.count and figures["peak"] < LIMIT_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
