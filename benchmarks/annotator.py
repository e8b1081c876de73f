"""Time the Annotator from a stroke to its prediction, in JupyterLab and chromium. Exits with 1 if a target is missed.

    python benchmarks/annotator.py [--quick]

The view is 512 × 512 pixels. The clock is in the page, and runs from the release of the mouse button. The baseline is
scikit-image's trainable segmentation on the same strokes, with its features computed beforehand and as many trees.
"""

import argparse
import statistics

from widgets import report

SETUP = """
import time
import numpy as np
from skimage import feature, future
from sklearn.ensemble import RandomForestClassifier
from bioimageflow_nb import samples
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.widgets import Annotator

scenes = [samples.nuclei((512, 512), 80, seed=seed) for seed in range(8)]
for number, scene in enumerate(scenes):
    write_tiff(f"{number}.tif", scene.image, axes="YX")

def painted(images):
    "A view with twenty dabs on nuclei and four strokes across the background in each image."
    view = Annotator([f"{number}.tif" for number in range(images)], folder=f"notes {images}", height=512)
    view.show_prediction = False
    for view.row in range(images):
        truth = scenes[view.row].truth
        for y in (2, 170, 340, 500):
            view.draw("brush", [(y, 100), (y, 400)], "background")
        for label in range(1, 21):
            view.draw("brush", np.argwhere(truth == label).mean(0) + [(-3, -3), (3, 3)], "object")
    view.show_prediction = True
    return view

def baseline():
    features = feature.multiscale_basic_features(scenes[0].image, sigma_min=0.7, sigma_max=12, num_sigma=5, workers=1)
    start = time.process_time()
    forest = future.fit_segmenter(view._editor.scribbles[...], features, RandomForestClassifier(40))
    future.predict_segmenter(features, forest)
    return time.process_time() - start
"""
# Notes when each stroke ends, and when the page says that it is saved and that the prediction is up to date.
STOPWATCH = """view => {
    const times = (window.times = {released: [], saved: [], predicted: []});
    view.addEventListener("pointerup", () => times.released.push(performance.now()), true);
    for (const [name, part, done] of [["saved", ".bifa-saved", /Saved$/], ["predicted", ".bifa-note", /^Learnt/]]) {
        const element = view.querySelector(part);
        let wasDone = true;
        new MutationObserver(() => {
            const isDone = done.test(element.textContent);
            if (isDone && !wasDone) times[name].push(performance.now());
            wasDone = isDone;
        }).observe(element, {childList: true});
    }
}"""
LAST = "name => times[name].at(-1) > times.released.at(-1) && (times[name].at(-1) - times.released.at(-1)) / 1000"


def time_strokes(notebook, images, repeats):
    page, view = notebook.page, notebook.run(f"(view := painted({images}))").locator(".bifa-annotator")
    view.get_by_text("Learnt from").wait_for()
    view.locator(".bifv-canvas").scroll_into_view_if_needed()
    box = view.locator(".bifv-canvas").bounding_box()
    view.evaluate(STOPWATCH)

    def stroke(y):
        page.mouse.move(box["x"] + box["width"] / 2 - 40, box["y"] + y)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2 + 40, box["y"] + y, steps=10)
        page.mouse.up()

    def seconds_until(name):
        return page.wait_for_function(LAST, arg=name, polling=100).json_value()

    waits, work, saves = [], [], []
    for number in range(repeats):
        before = notebook.value("time.process_time()")
        stroke(60 + 30 * number)
        waits.append(seconds_until("predicted"))
        work.append(notebook.value("time.process_time()") - before)
        stroke(70 + 30 * number)
        stroke(80 + 30 * number)
        saves.append(seconds_until("saved"))
        seconds_until("predicted")
    assert notebook.value("view.region") == {"Y": (0, 512), "X": (0, 512)}
    title = f"with {images} painted image{'s' * (images > 1)}"
    yield f"Stroke to prediction {title}, s", statistics.median(waits), 2
    yield "… the kernel's CPU time, s", statistics.median(work), None
    yield "… stroke to saved, while a prediction runs, s", statistics.median(saves), None
    if images == 1:
        yield "… scikit-image's CPU time, s", notebook.value("baseline()"), None


def measure(notebook, quick):
    notebook.run(SETUP)
    for images in (1, 4 if quick else 8):
        yield from time_strokes(notebook, images, 1 if quick else 7)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one stroke each, to check that it runs")
    report(measure, parser.parse_args().quick)


if __name__ == "__main__":
    main()
