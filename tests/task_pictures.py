"""Draws the picture of each task from its page's own example. It runs only when named: pytest tests/task_pictures.py"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from bioimageflow_nb import open_source

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def pixels(names, node, column):
    return np.asarray(open_source(names["wf"].compute(names[node])[column].iloc[0]))


def figure_of(names, node):
    return np.asarray(Image.open(names["wf"].compute(names[node])["figure"].item()))


def coloured(image, labels):
    grey = np.clip((image - np.percentile(image, 1)) / np.ptp(np.percentile(image, [1, 99.8])), 0, 1)[..., None]
    colours = colormaps["hsv"](labels * 0.618 % 1)[..., :3]
    return np.where(labels[..., None] > 0, 0.45 * grey + 0.55 * colours, grey)


def panels(*pictures):
    """Side by side, at one height. Each is a title and its pixels."""
    widths = [picture.shape[1] / picture.shape[0] for _, picture in pictures]
    figure = Figure(figsize=(10, 10 / sum(widths) + 0.35), layout="constrained")
    axes = figure.subplots(1, len(pictures), width_ratios=widths, squeeze=False)[0]
    for each, (title, picture) in zip(axes, pictures, strict=True):
        each.imshow(picture, cmap="gray")
        each.set(title=title, xticks=[], yticks=[], frame_on=False)
    return figure, axes


def save(figure, name):
    figure.savefig(IMAGES / name, dpi=130, pil_kwargs={"quality": 80})


def test_nuclei(manual):
    names = manual("nuclei").run()
    image, mask, labels = pixels(names, "raw", "path"), pixels(names, "mask", "mask"), pixels(names, "nuclei", "labels")
    figure, _ = panels(("The image", image), ("Its mask", mask), (f"{labels.max()} nuclei", coloured(image, labels)))
    save(figure, "nuclei.webp")


def test_volume(manual):
    names = manual("volumes").run()
    image, labels = pixels(names, "raw", "path")[20], pixels(names, "nuclei", "labels")[20]
    figure, (axes,) = panels(("", coloured(image, labels)))
    lines = {"colors": "white", "linewidths": 0.8, "linestyles": "dashed"}
    axes.vlines(range(128, image.shape[1], 128), 0, image.shape[0] - 1, **lines)
    axes.hlines(range(128, image.shape[0], 128), 0, image.shape[1] - 1, **lines)
    figure.set_size_inches(7, 3.6)
    save(figure, "volume.webp")


def test_screen(manual):
    names = manual("screens").run()
    save(panels(("", figure_of(names, "heat_map")), ("", figure_of(names, "curves")))[0], "screen.webp")


def test_tracks(manual):
    names = manual("movies").run()
    last = coloured(pixels(names, "steady", "image")[-1, 0], pixels(names, "painted", "image")[-1])
    figure, (axes, _) = panels(("The last frame", last), ("", figure_of(names, "trees")))
    tracks, steady = (
        names["wf"].compute(names["tracks"]),
        open_source(names["wf"].compute(names["steady"])["image"].item()),
    )
    for _, track in tracks.groupby("track"):
        axes.plot(*(track[f"centroid_{each.lower()}"] / steady.pixel_size[each] for each in "XY"), "w", linewidth=1)
    save(figure, "tracks.webp")


def test_mosaic(manual):
    names = manual("mosaics").run()
    tiles = [np.asarray(open_source(path))[0] for path in names["wf"].compute(names["files"])["path"]]
    apart = [np.pad(tile, 6, constant_values=np.max(tiles)) for tile in tiles]
    mosaic = pixels(names, "mosaic", "image")[0]
    save(panels(("The tiles", np.block([apart[:3], apart[3:]])), ("The mosaic", mosaic))[0], "mosaic.webp")


def test_classifier(manual):
    names = manual("classifying").run()
    taught, other = (open_source(path)[...] for path in names["wf"].compute(names["raw"])["path"][1:])
    likely, labels = (
        open_source(names["wf"].compute(names[node])[column].iloc[2])[...]
        for node, column in (("likely", "image"), ("nuclei", "labels"))
    )
    strokes = np.maximum(names["strokes"], np.roll(names["strokes"], 1, axis=0))
    painted = np.where(strokes[..., None] > 0, colormaps["tab10"](strokes - 1)[..., :3], coloured(taught, 0 * strokes))
    pictures = ("Strokes on one image", painted), ("Nucleus, in another", likely[1])
    save(panels(*pictures, (f"{labels.max()} nuclei", coloured(other, labels)))[0], "classifier.webp")


def test_restoration(manual):
    exec(manual("packages").examples[0], names := {})
    made = "output_image"
    steps = ("The image", "raw", "path"), ("Denoised", "denoised", made), ("Deconvolved", "sharp", made)
    save(panels(*((title, pixels(names, *column)[:128, :128]) for title, *column in steps))[0], "restoration.webp")


def test_cluster(manual):
    exec(manual("cluster").examples[0], names := {})
    columns = names["wf"].compute(names["raw"])["path"], names["wf"].compute(names["nuclei"])["labels"]
    shown = [coloured(*(np.asarray(open_source(path)) for path in row)) for row in zip(*columns, strict=True)]
    axes = (figure := Figure(figsize=(10, 3.4))).add_axes((0, 0, 1, 1))
    box = {"boxstyle": "round,pad=0.9", "facecolor": "#e8f0fa", "edgecolor": "#4a6fa5"}
    arrow = {"arrowstyle": "-|>", "color": "#4a6fa5", "linewidth": 1.5}
    for x, text in (1.25, 'Your notebook\n\njob_type="slurm"'), (8.75, "The shared folder\n\nresults"):
        axes.text(x, 1.6, text, ha="center", va="center", size=12, bbox=box)
    for task, y in enumerate((1.85, 0.15)):
        axes.text(5, y + 1.25, f"Task {task + 1}, on a machine of the cluster", ha="center", size=12)
        for place, picture in enumerate(shown[3 * task : 3 * task + 3]):
            axes.imshow(picture, extent=(3.25 + 1.2 * place, 4.35 + 1.2 * place, y, y + 1.1))
        axes.annotate("", (3.15, y + 0.55), (2.25, 1.8 - 0.4 * task), arrowprops=arrow)
        axes.annotate("", (7.75, 1.8 - 0.4 * task), (6.85, y + 0.55), arrowprops=arrow)
    axes.set(xlim=(0, 10), ylim=(0, 3.4), xticks=[], yticks=[], frame_on=False)
    save(figure, "cluster.webp")
