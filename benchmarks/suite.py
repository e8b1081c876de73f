"""Run every comparison with a peer side by side, check that the answers agree, and draw the chart. Linux only.

    python benchmarks/suite.py [--data cube "100 nodes"] [--work label] [--environments FOLDER] [--chart FILE]

The whole suite takes about 20 minutes, 12 GB of memory (a peer's matching) and 10 GB in the temporary folder.
The exit status is 1 if an answer differs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import blocks
import workflow
from chart import draw
from meters import print_table
from targets import verdicts
from volumes import EMBRYO

DATA = [*blocks.DATA, *workflow.CASES, "1,000 images", "start"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--work", nargs="+", choices=blocks.AGREEMENT, help="only these block-wise operations")
    parser.add_argument("--environments", type=Path, help="where uv makes the peers' environments, to keep them")
    parser.add_argument("--chart", type=Path, default="performance.svg", help="the picture to write")
    return parser.parse_args()


def compare(data, work, scratch, environments):
    if data == "embryos" and not EMBRYO.exists():
        print(f"The embryos are left out, since {EMBRYO} is absent.", file=sys.stderr)
        return []
    if data in blocks.DATA:
        return blocks.compare(data, work, scratch, environments)
    if data in workflow.CASES:
        return workflow.compare_overhead(data, scratch, environments)
    return workflow.compare_import(data) if data == "start" else workflow.compare_main_job(data, scratch)


def main():
    arguments, results = parse_arguments(), []

    def rows(scratch):
        for data in arguments.data:
            for result in compare(data, arguments.work, scratch, arguments.environments or scratch):
                results.append(result)
                figures = f"{result.cpu:.3f}", f"{result.wall:.3f}", f"{result.peak:.0f}", f"{result.added:.0f}"
                yield data, result.work, result.contender, *figures, "yes" if result.agrees else "NO", result.remark

    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        header = ["Data", "Work", "Contender", "CPU s", "Wall s", "Peak MB", "Added MB", "Agrees", "Remark"]
        print_table(header, rows(Path(scratch)))
    judged = list(verdicts(results))
    print_table(["Data", "Work", "Against", "Ratio", "Target", "Ours over the floor", "Met"], map(describe, judged))
    draw(judged, arguments.chart)
    return 0 if all(result.agrees for result in results) else 1


def describe(verdict):
    floor = "" if verdict.over_floor is None else f"{verdict.over_floor:.2f}×"
    met = "yes" if verdict.reaches_ratio else "at the floor" if verdict.reaches_floor else "NO"
    return verdict.data, verdict.work, verdict.against, f"{verdict.ratio:.2f}×", f"{verdict.target:.3g}×", floor, met


if __name__ == "__main__":
    sys.exit(main())
