"""Time the features of MeasureObjects beside cp-measure, at ten times the objects, and on a whole site. Linux only.

    python benchmarks/features.py [--small] [--environment FOLDER]

It needs CellProfiler's labels of its ExampleHuman images, in ../shared/data.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from meters import in_fresh_process, print_table, python_with, timed

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PEER = "cp-measure==0.4.2"
FAMILIES = ["shape", "intensity", "texture", "radial"]
LEAST_RATIO, MOST_GROWTH = 6, 1.3
SITES_PER_PLATE = 384 * 9
CHECKED = {
    "solidity": "Solidity",
    "max_feret_diameter": "MaxFeretDiameter",
    "zernike_9_3": "Zernike_9_3",
    "mass_displacement": "Intensity_MassDisplacement",
    "texture_entropy_01": "Entropy_3_01_256",
}


def read(compartment, side):
    """The labels, with ids from 1 and no gaps, and the three channels."""
    labels = tifffile.imread(DATA / "cellprofiler_reference" / f"{compartment}.tiff")[:side, :side]
    channels = [tifffile.imread(path)[:side, :side] for path in sorted((DATA / "cellprofiler_human").glob("*.tif"))]
    return np.unique(labels, return_inverse=True)[1].astype("int32"), channels


def peer(compartment, side):
    """Only what we measure too, so without granularity and the further moments."""
    from cp_measure.bulk import get_core_measurements

    labels, (image, *_) = read(compartment, side)
    functions, pixels = get_core_measurements(), image / 255
    work = {name: {} for name in ("zernike", "feret", "intensity", "texture", "radial_distribution", "radial_zernikes")}
    work["sizeshape"] = {"calculate_advanced": False, "new_features": False}
    tables, figures = timed(lambda: [functions[name](labels, pixels, **work[name]) for name in work], runs=2, seconds=8)
    return {name: table[name].tolist() for table in tables for name in CHECKED.values() if name in table} | figures


def ours(labels, image):
    from bioimageflow_nb.sources import as_source
    from bioimageflow_nb.tools.measuring.features.table import Request, measure_features

    return timed(
        lambda: measure_features(as_source(labels), {"": as_source(image)}, Request(FAMILIES, (1, 1)), {}), runs=4
    )


def compare(compartment, side, python):
    labels, (image, *_) = read(compartment, side)
    table, figures = ours(labels, image)
    theirs = in_fresh_process("features.py", "--peer", compartment, side, python=python)
    agrees = all(np.allclose(table[name], theirs[other], rtol=1e-4) for name, other in CHECKED.items())
    tenfold = np.vstack([np.where(labels > 0, labels + copy * labels.max(), 0) for copy in range(10)])
    growth = ours(tenfold, np.tile(image, (10, 1)))[1]["cpu"] / 10 / figures["cpu"]
    ratio = theirs["cpu"] / figures["cpu"]
    met = agrees and ratio >= LEAST_RATIO and growth <= MOST_GROWTH
    times = f"{figures['cpu']:.3f}", f"{theirs['cpu']:.3f}", f"{ratio:.1f}×", f"{growth:.2f}×"
    return compartment, labels.max(), *times, "yes" if agrees else "NO", "yes" if met else "NO"


def site(side, scratch):
    """A workflow from the files to the joined table. The cells are enlarged, and the channels made five and 16-bit."""
    from bioimageflow_nb import Workflow
    from bioimageflow_nb import tools as t
    from bioimageflow_nb.sources import write_tiff

    scratch.mkdir()
    enlarged = np.ix_(*[np.arange(side) * 512 // 1080] * 2)
    (nuclei, channels), (cells, _) = read("Nuclei", 512), read("Cells", 512)
    image = np.random.default_rng(0).poisson([200.0 * channels[each % 3][enlarged] for each in range(5)])
    write_tiff(scratch / "site.tif", image.astype("uint16"), axes="CYX")
    write_tiff(scratch / "cells.tif", cells[enlarged], axes="YX")
    write_tiff(scratch / "nuclei.tif", nuclei[enlarged], axes="YX")
    with Workflow(scratch / "store"):
        whole = t.Files()(path=scratch / "cells.tif")["path"]
        outer = t.SubtractObjects()(labels=whole, inner=scratch / "nuclei.tif")["labels"]
        inner = t.SubtractObjects()(labels=whole, inner=outer)
        compartments = {"cell": whole, "nucleus": inner["labels"], "cytoplasm": outer}
        tables = [
            t.MeasureObjects()(labels=each, image=scratch / "site.tif", features="all")
            for each in compartments.values()
        ]
        joined = t.JoinCompartments()(*tables, prefixes=list(compartments))
    inner.compute()
    table, figures = timed(joined.compute)
    return f"{side}²", *table.shape, f"{figures['cpu']:.2f}", f"{figures['cpu'] * SITES_PER_PLATE / 3600:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="use a corner of each image")
    parser.add_argument("--environment", type=Path, help="where uv makes the peer's environment, to keep it")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return print(json.dumps(peer(arguments.peer[0], int(arguments.peer[1]))))
    if not DATA.is_dir():
        return f"{DATA} is absent."
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        python = python_with([PEER], arguments.environment or Path(scratch) / "peer")
        rows = [compare(compartment, 200 if arguments.small else 512, python) for compartment in ("Nuclei", "Cells")]
        header = ["Objects", "Count", "CPU s", "cp-measure", "Ratio", "Each at 10× the count", "Agrees", "Met"]
        print_table(header, rows)
        header = ["Site of 5 channels and 3 compartments", "Cells", "Columns", "CPU s", "CPU hours for 384 × 9 sites"]
        site(100, Path(scratch) / "warm")  # A plate pays for the imports once, and not for each site.
        print_table(header, [site(270 if arguments.small else 1080, Path(scratch) / "site")])
    return int(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
