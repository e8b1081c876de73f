"""Time the main job, cold and with every output stored: python main_job.py CONTENDER IMAGES FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from importing import build_main_job
from meters import OURS, timed

SHAPE, NUCLEI = (1024, 1024), 100


def write_images(folder, count):
    """Ten scenes, each shifted by many different amounts, so that no two files are equal."""
    from bioimageflow_nb import samples

    folder.mkdir()
    scenes = [samples.nuclei(SHAPE, NUCLEI, radius=18, seed=seed).image for seed in range(10)]
    for number in range(count):
        tifffile.imwrite(folder / f"{number:04}.tif", np.roll(scenes[number % 10], number, axis=0))


def plain_loop(images, folder):
    """It measures only what is cheap. We also give axis lengths and four more statistics of the intensity."""
    from skimage import filters, measure

    tables = []
    for path in sorted(images.iterdir()):
        image = tifffile.imread(path)
        smooth = filters.gaussian(image.astype(np.float32), 2.0, mode="mirror", truncate=3)
        mask = smooth > filters.threshold_otsu(smooth)
        labels = measure.label(mask)
        for name, array in {"smooth": smooth, "mask": mask.view(np.uint8), "labels": labels.astype(np.uint16)}.items():
            tifffile.imwrite(folder / f"{path.stem}_{name}.tif", array)
        columns = measure.regionprops_table(labels, image, ["label", "area", "centroid", "bbox", "mean_intensity"])
        tables.append(pd.DataFrame(columns))
    pd.concat(tables).to_parquet(folder / "table.parquet")


def workflow(images, folder):
    build_main_job(images, folder / "store").compute().to_parquet(folder / "table.parquet")


if __name__ == "__main__":
    job = workflow if sys.argv[1] == OURS else plain_loop
    print(json.dumps(timed(lambda: job(*map(Path, sys.argv[2:])))[1]))
