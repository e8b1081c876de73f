"""Track 1,000 frames of 1,000 cells from their labels, and a tenth as many frames beside laptrack alone. Linux only.

    python benchmarks/tracking.py [--small]

Each runs in a fresh process. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from meters import in_fresh_process, print_table, timed

ACROSS, DOWN, PITCH, MAX_DISTANCE = 40, 25, 12, 5
MOST_MB, MOST_GROWTH, LEAST_RIGHT = 1000, 1.3, 0.999


def cells(frames):
    """Each frame's cells and their places. Each trembles about a place of its own, and is missed in 0.2% of frames."""
    random, homes = np.random.default_rng(0), np.argwhere(np.ones((DOWN, ACROSS))) * PITCH + PITCH // 2
    was_seen = np.ones(len(homes), bool)
    for _ in range(frames):
        was_seen = (random.random(len(homes)) > 0.002) | ~was_seen
        seen = random.permutation(np.flatnonzero(was_seen))  # So that an id says nothing of the cell.
        yield homes[seen] + random.integers(-1, 2, (len(seen), 2))


def write_labels(path, frames):
    from bioimageflow_nb.sources import create_source

    shape = DOWN * PITCH, ACROSS * PITCH
    movie = create_source(path, (frames, *shape), "uint16", (1, *shape), axes="TYX")
    for time, places in enumerate(cells(frames)):
        frame = np.zeros(shape, "uint16")
        for step in np.argwhere(np.ones((5, 5))) - 2:
            frame[tuple((places + step).T)] = np.arange(1, len(places) + 1)
        movie[time] = frame


def ours(path):
    import laptrack  # noqa: F401  A long movie and a short one pay the same for it.

    from bioimageflow_nb import Workflow
    from bioimageflow_nb.tools import TrackObjects

    with Workflow(path.with_suffix(".results")) as workflow:
        tracks = TrackObjects()(labels=path, max_distance=MAX_DISTANCE)
    table, figures = timed(lambda: workflow.compute(tracks))
    homes = table["centroid_y"] // PITCH * ACROSS + table["centroid_x"] // PITCH
    is_right = table["track"] == table["track"].groupby(homes).transform("first")
    return figures | {"right": is_right.mean() * (table["track"].nunique() >= ACROSS * DOWN)}


def laptrack_alone(frames):
    from laptrack import LapTrack

    cutoff, points = MAX_DISTANCE**2, [places.astype(float) for places in cells(frames)]
    tracker = LapTrack(cutoff=cutoff, gap_closing_cutoff=cutoff, splitting_cutoff=cutoff)
    return timed(lambda: tracker.predict(points))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="use 100 frames, and 10")
    parser.add_argument("--ours", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.ours or arguments.alone:
        return print(json.dumps(ours(arguments.ours) if arguments.ours else laptrack_alone(arguments.alone)))
    counts, runs = (10, 100) if arguments.small else (100, 1000), []
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        for frames in counts:
            write_labels(path := Path(scratch, f"{frames}.zarr"), frames)
            runs.append(("TrackObjects, from labels", frames, in_fresh_process("tracking.py", "--ours", path)))
    runs.append(("laptrack alone, from points", counts[0], in_fresh_process("tracking.py", "--alone", counts[0])))
    print_table(
        ["1,000 cells", "Frames", "CPU s", "ms a frame", "Peak MB", "On the right track"],
        [
            (
                name,
                frames,
                f"{run['cpu']:.1f}",
                f"{1000 * run['cpu'] / frames:.0f}",
                f"{run['peak']:.0f}",
                f"{run['right']:.2%}" if "right" in run else "",
            )
            for name, frames, run in runs
        ],
    )
    short, long = runs[0][2], runs[1][2]
    growth = long["cpu"] / 10 / short["cpu"]
    met = growth <= MOST_GROWTH and long["peak"] < MOST_MB and long["right"] >= LEAST_RIGHT
    print(f"\nAt ten times the frames, each costs {growth:.2f} times as much. Targets met: {'yes' if met else 'NO'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
