"""Train small Cellpose and StarDist models, and run them through the built-in tools in their real environments.

    python benchmarks/networks.py FOLDER [--only cellpose stardist cellpose-sam] [--seconds 100]

The environments take about 15 GB and need the internet. FOLDER keeps the models, so a second run trains nothing. Each
model segments a synthetic image in one piece and in small tiles. Cellpose-SAM is too large to train on a CPU, so
`--only cellpose-sam` runs it with random weights, which shows only that the call is right.
The exit status is 1 if the tiles cut an object, or if a score is below its target.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np

from bioimageflow_nb import Workflow, open_source, samples, tool
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import SegmentCellpose, SegmentCellposeSAM, SegmentStarDist

RADIUS, TILE, OVERLAP = 7, 96, 32
LEAST_F1, LEAST_AGREEMENT = 0.8, 0.97


@tool(environment=SegmentCellpose.environment)
def train_cellpose(data: Path, target: str, seconds: float) -> float:
    """Cellpose's own loop cannot stop on time, so this one feeds its network the flows that it would."""
    import time

    import torch
    from cellpose import dynamics, models

    torch.set_num_threads(1)
    torch.manual_seed(0)
    with np.load(data) as stored:
        image, truth = stored["image"], stored["truth"]
    pixels = torch.tensor(np.stack([image, 0 * image]))
    wanted = torch.tensor(np.concatenate([5 * dynamics.masks_to_flows(truth.astype(int)), [truth > 0]])).float()
    net = models.CellposeModel(pretrained_model=False, mkldnn=False, diam_mean=2 * RADIUS).net
    optimizer, rng, start = torch.optim.AdamW(net.parameters()), np.random.default_rng(0), time.process_time()
    net.train()
    while (share := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 0.003 * (1 - share)
        boxes = [np.s_[:, y : y + 48, x : x + 48] for y, x in rng.integers(0, len(image) - 48, (3, 2))]
        given, right = (torch.stack([each[box] for box in boxes]) for each in (pixels, wanted))
        got = net(given)[0]
        loss = (got[:, :2] - right[:, :2]).square().mean() / 2
        loss = loss + torch.nn.functional.binary_cross_entropy_with_logits(got[:, 2], right[:, 2])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    net.save_model(target)
    return time.process_time() - start


@tool(environment=SegmentStarDist.environment)
def train_stardist(data: Path, target: str, seconds: float) -> float:
    import time

    import keras
    import tensorflow as tf
    from stardist import models

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)
    with np.load(data) as stored:
        image, truth = stored["image"], stored["truth"].astype("int32")
    start = time.process_time()
    config = models.Config2D(
        n_rays=16,
        grid=(2, 2),
        unet_n_depth=1,
        unet_n_filter_base=8,
        net_conv_after_unet=32,
        train_patch_size=(64, 64),
        train_batch_size=2,
        train_learning_rate=0.003,
        train_tensorboard=False,
    )
    model = models.StarDist2D(config, Path(target).name, Path(target).parent)
    model.prepare_for_training()

    def stop_on_time(*_):
        model.keras_model.stop_training = time.process_time() - start > seconds

    model.callbacks.append(keras.callbacks.LambdaCallback(on_epoch_end=stop_on_time))
    model.train([image], [truth], validation_data=([image], [truth]), epochs=200, steps_per_epoch=50)
    return time.process_time() - start


@tool(environment=SegmentCellposeSAM.environment)
def random_cellpose_sam(data: Path, target: str, seconds: float) -> float:
    from cellpose.vit_sam import Transformer

    Transformer().save_model(target)
    return 0.0


# The trainer, its share of the seconds, the tool, and the image's shape and number of nuclei.
CASES = {
    "cellpose": (train_cellpose, 1.0, SegmentCellpose, (288, 288), 150),
    "stardist": (train_stardist, 0.4, SegmentStarDist, (480, 480), 420),
    "cellpose-sam": (random_cellpose_sam, 0, SegmentCellposeSAM, (64, 64), 5),
}


def f1(first, second, iou):
    pairs = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(pairs, (first.ravel(), second.ravel()), 1)
    unions = pairs.sum(0) + pairs.sum(1, keepdims=True) - pairs
    return 2 * (pairs > iou * unions)[1:, 1:].sum() / max(1, len(np.unique(first)) + len(np.unique(second)) - 2)


def cut_objects(tiled, whole):
    """Those that end at a seam, where the untiled result goes on, with less than two thirds of that object."""
    cut = set()
    for axis in range(tiled.ndim):
        for seam in range(TILE, tiled.shape[axis], TILE):
            left, right, one, other = (each.take(at, axis) for each in (tiled, whole) for at in (seam - 1, seam))
            for side in left, right:
                ends = (side > 0) & (left != right) & (one > 0) & (one == other)
                cut |= set(zip(side[ends], one[ends], strict=True))
    return sum(3 * ((tiled == part) & (whole == own)).sum() < 2 * (whole == own).sum() for part, own in cut)


def run(name, folder, seconds):
    trainer, share, segmenter, shape, count = CASES[name]
    model, path = folder / name, folder / f"{name}.tif"
    lesson, test = (samples.nuclei(shape, count, radius=RADIUS, gap=-2, seed=seed) for seed in (1, 2))
    with Workflow(folder / "results", keep_workers=True) as wf:
        if not model.exists():
            low, high = np.percentile(lesson.image, (1, 99 if "cellpose" in name else 99.8))
            image = ((lesson.image - low) / (high - low)).astype("float32")
            np.savez(data := folder / f"{name}.npz", image=image, truth=lesson.truth)
            spent = trainer(data=data, target=str(model), seconds=seconds * share).compute().iloc[0, -1]
            print(f"{name}: trained for {spent:.0f} s of CPU", flush=True)
        write_tiff(path, test.image, axes="YX")
        tilings = [{}] if name == "cellpose-sam" else [{}, {"tile_size": TILE, "overlap": OVERLAP}]
        nodes = [segmenter()(image=path, model=model, **tiling) for tiling in tilings]
    whole, *tiled = (np.asarray(open_source(wf.compute(node)["labels"].item())) for node in nodes)
    wf.close()
    if not tiled:
        print(f"{name}: gave labels of the shape {whole.shape} for an image of {shape}")
        return whole.shape == shape
    scores = [f1(each, test.truth, 0.5) for each in (whole, *tiled)]
    agreement, cut = f1(tiled[0], whole, 0.8), cut_objects(tiled[0], whole)
    print(
        f"{name}: {count} nuclei, F1 {scores[0]:.3f} whole and {scores[1]:.3f} in tiles; the two agree on "
        f"{agreement:.1%} of the objects (IoU above 0.8), and {cut} are cut",
        flush=True,
    )
    return min(scores) >= LEAST_F1 and agreement >= LEAST_AGREEMENT and not cut


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=["cellpose", "stardist"])
    parser.add_argument("--seconds", type=float, default=100, help="of CPU for training Cellpose; StarDist gets less")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(options.folder / "results", ignore_errors=True)
    passed = [run(name, options.folder.absolute(), options.seconds) for name in options.only]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
