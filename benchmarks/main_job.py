"""Time the main job, cold and with every output stored: python main_job.py CONTENDER IMAGES FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from importing import build_main_job
from meters import OURS, timed

SHAPE, NUCLEI = (520, 696), 60  # A microscope camera with its pixels binned.
PROPERTIES = ["label", "area", "centroid", "bbox", "axis_major_length", "axis_minor_length"]
PROPERTIES += [f"intensity_{name}" for name in ("mean", "min", "max", "std")]


def write_images(folder, count):
    """Ten scenes, each shifted by many different amounts, so that no two files are equal."""
    from bioimageflow_nb import samples

    folder.mkdir()
    scenes = [samples.nuclei(SHAPE, NUCLEI, radius=14, seed=seed).image for seed in range(10)]
    for number in range(count):
        tifffile.imwrite(folder / f"{number:04}.tif", np.roll(scenes[number % 10], number, axis=0))


def plain_loop(images, folder):
    from skimage import filters, measure

    tables = []
    for path in sorted(images.iterdir()):
        image = tifffile.imread(path)
        smooth = filters.gaussian(image.astype(np.float32), 2.0, mode="mirror", truncate=3)
        mask = smooth > filters.threshold_otsu(smooth)
        labels = measure.label(mask)
        for name, array in {"smooth": smooth, "mask": mask.view(np.uint8), "labels": labels.astype(np.uint16)}.items():
            tifffile.imwrite(folder / f"{path.stem}_{name}.tif", array)
        columns = measure.regionprops_table(labels, image, PROPERTIES)
        tables.append(pd.DataFrame(columns).rename(columns={"intensity_mean": "mean_intensity"}))
    pd.concat(tables).to_parquet(folder / "table.parquet")


def workflow(images, folder):
    build_main_job(images, folder / "store").compute().to_parquet(folder / "table.parquet")


if __name__ == "__main__":
    job = workflow if sys.argv[1] == OURS else plain_loop
    print(json.dumps(timed(lambda: job(*map(Path, sys.argv[2:])))[1]))
