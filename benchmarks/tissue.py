"""Time the multicut beside bioimage-py's on one graph, and all of SegmentBoundaries' stages at two sizes. Linux only.

    python benchmarks/tissue.py [--small] [--environment FOLDER]

Both libraries call bioimage-cpp's solvers, so a ratio near 1 is what to expect.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from meters import in_fresh_process, print_table, python_with, timed

PEER = "bioimage-py==0.2.2"
SOLVERS = "multicut_gaec", "multicut_kernighan_lin", "multicut_decomposition"
NOISE = 1.1  # Two runs of one solver differ by this much.
CELL, PIECE = 24, (48, 192, 192)


def write_tissue(path, shape):
    """Noisy walls around random cells, repeated by mirroring."""
    from scipy import ndimage

    from bioimageflow_nb import blocks
    from bioimageflow_nb.sources import PadSource

    rng = np.random.default_rng(0)
    centres = rng.random(PIECE) < CELL**-3
    cells = np.ravel_multi_index(ndimage.distance_transform_edt(~centres, return_indices=True)[1], PIECE)
    walls = ndimage.gaussian_filter(1.0 * (ndimage.morphological_gradient(cells, 2) > 0), 0.7)
    piece = np.clip(0.1 + 1.2 * walls + rng.normal(0, 0.15, PIECE), 0, 1).astype("float32")
    return blocks.copy(PadSource(piece, np.subtract(shape, PIECE), "symmetric"), path)


def solve(library, problem):
    """Each solver's figures, with the cost of its cut."""
    import importlib

    from bioimage_cpp.graph import UndirectedGraph

    segmentation, stored = importlib.import_module(library).segmentation, np.load(problem)
    edges, costs = stored["edges"].astype("uint64"), stored["costs"]
    graph, results = UndirectedGraph.from_unique_edges(int(edges.max()) + 1, edges), {}
    for name in SOLVERS:
        parts, figures = timed(lambda name=name: getattr(segmentation, name)(graph, costs), runs=5, seconds=4)
        results[name] = figures | {"cost": float(costs @ np.not_equal(*parts[edges].T))}
    return results


def compare(boundaries, problem, python):
    from bioimageflow_nb.blocks import segmentation

    graph = segmentation.region_graph(segmentation.find_fragments(boundaries), boundaries)
    costs = segmentation.compute_edge_costs(graph.strengths, graph.edge_sizes, weighting_scheme="all")
    np.savez(problem, edges=graph.edges, costs=costs)
    ours = in_fresh_process("tissue.py", "--solve", "bioimageflow_nb.blocks", problem)
    theirs = in_fresh_process("tissue.py", "--solve", "bioimage_py", problem, python=python)
    for name in SOLVERS:
        own, other = ours[name], theirs[name]
        agrees = own["cost"] <= other["cost"] + 1e-6 * abs(other["cost"])
        met = agrees and own["cpu"] <= NOISE * other["cpu"]
        times = f"{own['cpu']:.3f}", f"{other['cpu']:.3f}", f"{other['cpu'] / own['cpu']:.2f}×"
        yield name, f"{len(costs):,}", *times, "yes" if agrees else "NO", "yes" if met else "NO"


def segment(path):
    from bioimageflow_nb.blocks import segmentation, stats

    labels, figures = timed(lambda: segmentation.segment_boundaries(path, f"{path}.cells.zarr", num_workers=2))
    return figures | {"cells": int(stats.max(labels)), "voxels": labels.size}


def whole_chain(path, shape):
    write_tissue(path, shape)
    run = in_fresh_process("tissue.py", "--segment", path)
    return shape, run["cells"], f"{run['cpu']:.1f}", f"{run['cpu'] / run['voxels'] * 1e6:.2f}", f"{run['peak']:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="use smaller volumes")
    parser.add_argument("--environment", type=Path, help="where uv makes the peer's environment, to keep it")
    parser.add_argument("--solve", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--segment", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.solve or arguments.segment:
        return print(json.dumps(solve(*arguments.solve) if arguments.solve else segment(arguments.segment)))
    shapes = [PIECE, (48, 384, 384)] if arguments.small else [(96, 384, 384), (96, 768, 768)]
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        folder = Path(scratch)
        python = python_with([PEER], arguments.environment or folder / "peer")
        rows = list(compare(write_tissue(None, shapes[0]), folder / "problem.npz", python))
        print_table(["Solver", "Edges", "CPU s", "bioimage-py", "Ratio", "As cheap a cut", "Met"], rows)
        chains = (whole_chain(folder / f"{number}.zarr", shape) for number, shape in enumerate(shapes))
        print_table(["From zarr to zarr", "Cells", "CPU s", "CPU s for 10⁶ voxels", "Peak MB"], chains)
    return int(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
