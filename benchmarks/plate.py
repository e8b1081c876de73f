"""Smooth, Otsu, split and measure on 1080² images, beside a scikit-image loop that stores nothing.

python plate.py [IMAGES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from main_job import PROPERTIES
from meters import timed

SHAPE, SIGMA, MIN_DISTANCE = (1080, 1080), 2.0, 7
GOALS = {3: 4, 1000: 6}  # By the number of nuclei in an image, how many times as fast as the loop.


def write_images(folder, count, nuclei):
    """One scene in which some nuclei touch, shifted so that no two files are equal."""
    from bioimageflow_nb import samples

    folder.mkdir()
    scene = samples.nuclei(SHAPE, nuclei, radius=10, gap=-5, seed=0).image
    for number in range(count):
        tifffile.imwrite(folder / f"{number:04}.tif", np.roll(scene, number, axis=0))
    return folder


def plain_loop(images):
    from scipy import ndimage
    from skimage import feature, filters, measure, segmentation

    tables = []
    for path in sorted(images.iterdir()):
        image = tifffile.imread(path)
        smooth = filters.gaussian(image.astype(np.float32), SIGMA, mode="mirror", truncate=3)
        mask = smooth > filters.threshold_otsu(smooth)
        distances = ndimage.distance_transform_edt(mask)
        peaks = feature.peak_local_max(distances, min_distance=MIN_DISTANCE, labels=mask, exclude_border=False)
        seeds = np.zeros(mask.shape, np.int32)
        seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
        labels = segmentation.watershed(-distances, seeds, mask=mask)
        tables.append(pd.DataFrame(measure.regionprops_table(labels, image, PROPERTIES)))
    return pd.concat(tables)


def workflow(images):
    from bioimageflow_nb import Workflow
    from bioimageflow_nb.tools import Files, GaussianSmooth, MeasureObjects, SplitTouching, Threshold

    with Workflow(images.with_suffix(".store")):
        raw = Files()(path=images, pattern="*.tif")
        smooth = GaussianSmooth()(image=raw["path"], sigma=SIGMA)
        mask = Threshold()(image=smooth["image"], method="otsu")
        nuclei = SplitTouching()(mask=mask["mask"], min_distance=MIN_DISTANCE)
        return MeasureObjects()(labels=nuclei["labels"], image=raw["path"]).compute()


def bytes_in(folder):
    return sum({each.st_ino: each.st_size for each in map(Path.lstat, folder.rglob("*"))}.values())


def compare(scratch, count, nuclei):
    first, images = (write_images(scratch / name, size, nuclei) for name, size in [("first", 1), ("images", count)])
    plain_loop(first), workflow(first)  # Imports are not timed.
    theirs, loop = timed(lambda: plain_loop(images))
    ours, job = timed(lambda: workflow(images))
    print(
        f"| {nuclei} | {len(theirs) / count:.0f}, {len(ours) / count:.0f} "
        f"| {1000 * loop['cpu'] / count:.0f} | {1000 * job['cpu'] / count:.0f} "
        f"| {loop['cpu'] / job['cpu']:.1f}× (goal {GOALS[nuclei]}×) "
        f"| {bytes_in(images.with_suffix('.store')) / bytes_in(images):.2f}× (goal 2.3×) |"
    )


if __name__ == "__main__":
    print("| Nuclei | Found by each | Loop, CPU ms an image | Ours | Speed | Store against inputs |")
    print("|---|---|---|---|---|---|")
    for nuclei in GOALS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30, nuclei)
