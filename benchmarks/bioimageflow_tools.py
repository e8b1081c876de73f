"""Compare the tables that BioImageFlow's published tools give here with those that they give under BioImageFlow.

    uv venv peer && uv pip install --python peer $(python benchmarks/bioimageflow_tools.py --requirements)
    python benchmarks/bioimageflow_tools.py --peer peer/bin/python

One workflow is built from the same lines on both sides. Values, column names and the order of rows must be equal, and
so must the pixels and the names of the files. Row labels and the types that hold the values may differ.
"""

import argparse
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import tifffile

VERSIONS = dict.fromkeys(["io", "measurement", "restoration", "sairpico", "spot"], "0.2.2")
VERSIONS |= dict.fromkeys(["segmentation", "tracking"], "0.3.2")
PACKAGES = [f"bioimageflow-{name}-tools=={version}" for name, version in VERSIONS.items()]
PEER = ["bioimageflow==0.9.6", "bioimageflow-common-tools==0.2.2", "scikit-image", "laptrack"]
BIOIO = ["bioio", "bioio-ome-tiff", "bioio-ome-zarr", "bioio-tifffile", "bioio-imageio"]
NOT_RUN = {
    "trained weights": "CAREamicsPredict Cellpose3 CellposeSAM InstanSegSegment Nagini3DSegment StarDistSegmenter",
    "an outside program": "AtlasSpotDetection CImgDenoising GaussianPSF GibsonLanniPSF HotspotDetection "
    "MedianDenoising RichardsonLucyDeconvolution SpitfireDeconvolution WienerDeconvolution",
}


def write_images(folder):
    """Three fields of blobs, the last one empty, and their masks; two movies of labels; a stack with five axes."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:48, :48]
    for name in "fields", "masks", "movies", "stacks":
        (folder / name).mkdir()

    def blobs(centres):
        return [np.exp(-((y - row) ** 2 + (x - column) ** 2) / 12) for row, column in centres]

    for name, centres in ("a", [(9, 9), (30, 12), (20, 34), (26, 38)]), ("b", [(12, 30), (36, 20)]), ("c", []):
        image = sum(blobs(centres), random.random(y.shape) * 0.05)
        tifffile.imwrite(folder / "fields" / f"{name}.tif", image.astype("float32"))
        tifffile.imwrite(folder / "masks" / f"{name}.tif", (image > 0.5).astype("uint8"))
    for name, step in ("a", 1), ("b", 2):
        frames = [blobs([(10 + step * frame, 10), (30, 36 - step * frame)]) for frame in range(5)]
        labels = np.array([(one > 0.5) + 2 * (other > 0.5) for one, other in frames], "uint16")
        tifffile.imwrite(folder / "movies" / f"{name}.tif", labels, metadata={"axes": "TYX"})
    stack = random.integers(0, 999, (2, 2, 5, 8, 8), dtype="uint16")
    tifffile.imwrite(folder / "stacks" / "a.tif", stack, metadata={"axes": "TCZYX"})


def build(tools, files, folder, with_bioio):
    """The nodes, by the name of their tool and, after a space, of their case."""
    nodes = {}

    def add(case, *tables, **inputs):
        nodes[case] = getattr(tools, case.split()[0])()(*tables, **inputs)
        return nodes[case]

    def columns(node, names):
        return {name: node[name] for name in names.split()}

    image, movie, stack = (files()(path=str(folder / name))["path"] for name in ("fields", "movies", "stacks"))
    add("ReadImageMetadata", input_image=stack)
    add("SelectScene", input_image=stack)
    add("ConvertImageFormat", input_image=image)
    for name in ["ConvertToOmeTiff", *["ConvertToOmeZarr", "BioIOConvertImage"] * with_bioio]:
        add(name, input_image=stack)
    for name, inputs in [
        ("ValidateImageLayout", {"required_axes": "ZYX"}),
        ("SelectChannel", {"channel": 1}),
        ("SelectTimepoint", {"timepoint": 1}),
        ("SelectZRange", {"start_z": 1, "stop_z": 3}),
        ("SelectDimensions", {"channel": 1, "z": 2}),
    ]:
        add(name, input_image=stack, layout="TCZYX", **inputs)

    for name in (
        *("BackgroundSubtract", "BilateralDenoise", "GaussianDenoise", "MedianDenoise", "RichardsonLucyRestoration"),
        *("TotalVariationDenoise", "UnsharpMask", "DistanceWatershedSegment", "LocalThresholdSegment"),
        *("OtsuThresholdSegment", "ThresholdSegment", "WatershedSegment"),
    ):
        add(name, input_image=image)
    degraded, restored = nodes["UnsharpMask"]["output_image"], nodes["MedianDenoise"]["output_image"]
    add("RestorationMetrics", clean_image=image, degraded_image=degraded, restored_image=restored)
    labels, other = nodes["ThresholdSegment"]["labels"], nodes["DistanceWatershedSegment"]["labels"]
    add("FilterLabels", labels=labels, min_area=10, intensity_image=image, min_mean_intensity=0.1)
    add("PostprocessLabels", labels=labels, min_size=30)
    add("SplitTouchingObjects", labels=labels, min_distance=2)

    for name in "CountLabels", "RegionProperties", "ShapeProperties":
        add(name, label_image=labels)
    add("IntensityProperties", label_image=labels, intensity_image=image)
    for name in "DiceIoU", "LabelBenchmark", "ObjectMatchingMetrics":
        add(name, predicted_label_image=other, reference_label_image=labels)
    add("AggregatePerImage", nodes["RegionProperties"], group_by="label", columns="area")
    add("NormalizeFeatures", nodes["RegionProperties"], columns="area,centroid_x")
    add("SummarizeTable", nodes["RegionProperties"], columns="area")

    add("HotspotToSpots", hotspot_image=image, threshold=0.5)
    spots = add("DetectSpots", input_image=image, threshold=0.03)
    none = add("DetectSpots of nothing", input_image=image, threshold=9.0)
    assigned = add("AssignSpotsToLabels", label_image=labels, **columns(spots, "spot_id y x intensity score"))
    add("SpotSummary", assigned)
    add("SpotColocalization", spots, add("FilterSpots", spots, min_intensity=1.01))
    add("SpotQualityMetrics", spots, image=folder / "fields" / "a.tif")
    add("MaskToLabels", mask_image=files()(path=str(folder / "masks"))["path"])
    for case, found in ("", spots), (" of nothing", none):
        add(f"RenderSpots{case}", image_shape="48,48", radius=1, **columns(found, "spot_id y x"))
        named = {"output_image": "{reference_image.stem}_spots.tif"}
        references = {"reference_image": image, "output_templates": named}
        add(f"RenderSpots on references{case}", **references, **columns(found, "spot_id y x"))
    one = add("DetectSpots in one", input_image=folder / "fields" / "a.tif", threshold=0.03)
    add("SpotsToLabels", image_shape="48,48", radius=1, **columns(one, "spot_id y x"))
    add("SpotsToLabels of nothing", image_shape="48,48", **columns(none, "spot_id y x"))

    objects = add("LabelsToObjects", label_image=movie)
    add("LapTrackLink", **columns(objects, "source_label_image frame label y x area"))
    add("FilterObjects", objects, min_frame=1)
    tracks = add("NearestNeighborLink", objects)
    for name in "TrackMetrics", "TrackQualityMetrics", "TrackTableValidate":
        add(name, tracks)
    add("TracksToLabels", label_image=tracks["source_label_image"], **columns(tracks, "track_id frame label"))
    add("TracksToLabels on references", label_image=movie, **columns(tracks, "track_id frame label"))
    return nodes


def comparable(value):
    """A file by its name and pixels, and any other value as Python's own."""
    if isinstance(value, str | Path) and os.path.isabs(value):
        if os.path.isdir(value):
            files = sorted(each for each in Path(value).rglob("*") if each.is_file())
            return Path(value).name, [(each.name, each.read_bytes()) for each in files]
        pixels = tifffile.imread(value)
        return Path(value).name, str(pixels.dtype), pixels.tolist()
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [comparable(item) for item in value]
    return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value


def tables(folder, store, with_bioio):
    """Each case's columns, or its error, under whichever library has BioImageFlow's names."""
    from bioimageflow import Workflow
    from bioimageflow_common_tools import Files

    modules = [importlib.import_module(f"bioimageflow_{name}_tools") for name in VERSIONS]
    tools = SimpleNamespace(**{name: getattr(module, name) for module in modules for name in module.__all__})
    found, started = {}, time.process_time()
    with Workflow(storage_path=folder / store, engine="direct") as workflow:
        for case, node in build(tools, Files, folder, with_bioio).items():
            try:
                table = workflow.compute(node)
                found[case] = {name: list(map(comparable, table[name])) for name in table.columns}
            except Exception as error:
                found[case] = f"{type(error).__name__}: {error}"
    return set(vars(tools)), found, time.process_time() - started


def difference(ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        here, there = (each if isinstance(each, str) else "a table" for each in (ours, theirs))
        return f"here {here:.400}; there {there:.400}"
    if list(ours) != list(theirs):
        return f"the columns are {list(ours)} here, and {list(theirs)} there"
    unequal = (name for name in ours if ours[name] != theirs[name])
    return "; ".join(f"{name} is {ours[name]!r:.150} here, and {theirs[name]!r:.150} there" for name in unequal)


def compare(peer, with_bioio):
    from bioimageflow_nb import compat

    for package in PACKAGES:
        compat.require(package)
    with tempfile.TemporaryDirectory() as temporary:
        write_images(folder := Path(temporary))
        subprocess.run([peer, __file__, "--as-peer", folder, *["--bioio"] * with_bioio], check=True)
        _, theirs, their_seconds = pickle.loads((folder / "peer.pickle").read_bytes())
        names, ours, seconds = tables(folder, "ours", with_bioio)
    # These tools copy the labels of rows into a column. `Files` labels a row by its file here, and by a number there.
    for case in "SpotSummary", "SpotColocalization":
        print(f"{case}: `group` holds {set(ours[case]['group'])} here, and {set(theirs[case]['group'])} there.")
        theirs[case]["group"] = [f"{'abc'[int(number)]}.tif" for number in theirs[case]["group"]]
    differences = {case: text for case in ours if (text := difference(ours[case], theirs[case]))}
    ran = {case.split()[0] for case in ours}
    print(f"{len(names)} names import. {len(ran)} tools ran in {len(ours)} cases. {len(differences)} others differ.")
    print(f"CPU time: {seconds:.1f} s here, and {their_seconds:.1f} s under BioImageFlow.")
    for case, text in differences.items():
        print(f"{case}: {text}")
    for need, listed in NOT_RUN.items():
        print(f"Not run, for want of {need}: {listed}")
    if others := names - ran - set(" ".join(NOT_RUN.values()).split()):
        print(f"Not run without --bioio: {' '.join(sorted(others))}")
    return bool(differences)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--peer", help="the Python that has BioImageFlow")
    task.add_argument("--requirements", action="store_true", help="list what that Python needs")
    task.add_argument("--as-peer", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--bioio", action="store_true", help=f"two more tools, if both sides have {' '.join(BIOIO)}")
    options = parser.parse_args()
    if options.requirements:
        print(*PEER, *PACKAGES, *BIOIO * options.bioio)
    elif options.as_peer:
        (options.as_peer / "peer.pickle").write_bytes(pickle.dumps(tables(options.as_peer, "theirs", options.bioio)))
    else:
        sys.exit(compare(options.peer, options.bioio))
