"""Time the pixel classifier's answer to a stroke, and gauge its memory on a 512³ volume. Linux only.

    python benchmarks/classification.py [--small]

The baseline is scikit-image's trainable segmentation, with as many trees. The volume takes some minutes.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from meters import in_fresh_process, print_table, timed

from bioimageflow_nb import Workflow, open_source, samples, tools
from bioimageflow_nb.sources import create_source
from bioimageflow_nb.tools.classification.pixels import PixelClassifier

MOST_SECONDS, MOST_MB = 2, 1000


def strokes(objects):
    """Every 32nd row of a plane, with class 2 on the objects and class 1 between them."""
    painted = np.zeros(objects.shape, "uint8")
    painted[::32] = 1 + objects[::32]
    return painted


def with_scikit_image(image, painted):
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    features = multiscale_basic_features(image, sigma_min=0.7, sigma_max=12, num_sigma=5)
    forest = RandomForestClassifier(40, random_state=0).fit(features[painted > 0], painted[painted > 0])
    return forest.predict_proba(features.reshape(image.size, -1))[:, 1].reshape(image.shape)


def paint_volume(path):
    """Scribbles on the middle plane, where smoothing and a threshold tell the nuclei."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    volume = open_source(path)
    smooth = ndimage.gaussian_filter(volume[(middle := volume.shape[0] // 2)].astype(float), 1)
    painted = create_source(f"{path}.painted.zarr", volume.shape, "uint8", axes="ZYX")
    painted[middle] = strokes(objects := smooth > threshold_otsu(smooth))
    return volume, painted, middle, objects


def after_a_stroke(folder):
    image, labels = samples.nuclei((512, 512), 100)
    painted = strokes(labels > 0)
    volume, in_volume, middle, objects = paint_volume(samples.write_volume(folder / "stack.zarr", (40, 512, 512)))
    for name, answer, truth in [
        ("A 512² image", lambda: PixelClassifier.train([image], [painted]).probabilities(image)[1], labels > 0),
        ("The same with scikit-image", lambda: with_scikit_image(image, painted), labels > 0),
        (
            "A 512² plane of a stack",
            lambda: PixelClassifier.train([volume], [in_volume]).probabilities(volume)[1, middle],
            objects,
        ),
    ]:
        found, figures = timed(answer, runs=3, seconds=20)
        met = "" if "scikit" in name else "yes" if figures["cpu"] <= MOST_SECONDS else "NO"
        yield name, f"{figures['cpu']:.2f}", f"{np.mean((found > 0.5) == truth):.1%}", met


def classify(path):
    with Workflow(f"{path}.results") as workflow:
        model = tools.TrainPixelClassifier()(images=[path], scribbles=[f"{path}.painted.zarr"])
        found = tools.ClassifyPixels()(image=path, model=model["model"])
    return timed(lambda: workflow.compute(found))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="use a smaller volume")
    parser.add_argument("--classify", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.classify:
        return print(json.dumps(classify(arguments.classify)))
    shape = (128, 256, 256) if arguments.small else (512, 512, 512)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        rows = list(after_a_stroke(Path(scratch)))
        print_table(["Train and predict", "CPU s", "Pixels right", f"Within {MOST_SECONDS} s"], rows)
        paint_volume(path := samples.write_volume(Path(scratch) / "volume.zarr", shape))
        run = in_fresh_process("classification.py", "--classify", path)
    rows.append(
        (shape, *(f"{run[key]:.0f}" for key in ("cpu", "wall", "peak")), "NO" if run["peak"] > MOST_MB else "yes")
    )
    print_table(["Volume", "CPU s", "Wall s", "Peak MB", f"Under {MOST_MB} MB"], rows[-1:])
    return int(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
