"""How each library does each piece of work. `blocks.py` runs this file once per measurement, in a fresh process.

A contender has one method for each kind of work that it can do. Arrays go from zarr to zarr, all through one codec.
Each imports its library only when used, since the peers live in another environment.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from volumes import CHUNK, SIGMA, THRESHOLD, create_array, open_array, peak_megabytes, timed


@dataclass
class Contender:
    folder: Path
    workers: int
    block_shape: tuple[int, ...] | None = None
    reader: str = "tensorstore"

    def path(self, name):
        return self.folder / f"{name}.zarr"

    def read(self, name):
        if self.reader == "zarr":
            import zarr

            return zarr.open_array(self.path(name), mode="r+")
        return TensorArray(open_array(self.path(name)))

    def create(self, dtype, name="output"):
        create_array(self.path(name), open_array(self.path("image")).shape, dtype)
        return self.read(name)


class TensorArray:
    """NumPy indexing over tensorstore, so that the peers may use the fastest reader too."""

    def __init__(self, store):
        self.store, self.shape, self.ndim, self.dtype = store, store.shape, store.ndim, store.dtype.numpy_dtype

    def __getitem__(self, roi):
        return self.store[roi].read().result()

    def __setitem__(self, roi, values):
        self.store[roi] = np.asarray(values, self.dtype)


class Ours(Contender):
    """bioimageflow-nb with its defaults."""

    def __init__(self, *arguments, **settings):
        from bioimageflow_nb import blocks, sources

        super().__init__(*arguments, **settings)
        self.blocks, self.sources, self.options = blocks, sources, {"num_workers": self.workers}

    def read(self, name):
        return self.sources.open_source(self.path(name), mode="r+")

    def max(self):
        return self.blocks.stats.max(self.read("image"), **self.options)

    def mean_and_std(self):
        return self.blocks.stats.mean_and_std(self.read("image"), **self.options)

    def gaussian(self):
        self.blocks.filters.gaussian_smoothing(self.read("image"), SIGMA, self.create("float32"), **self.options)

    def label(self):
        self.blocks.segmentation.label(self.read("mask"), self.create("uint32"), **self.options)

    def watershed(self):
        heights, seeds = self.read("heights"), self.read("seeds")
        self.blocks.segmentation.watershed(heights, seeds, self.create("uint32"), **self.options)

    def measure(self):
        return self.blocks.morphology.measure(self.read("labels"), **self.options)[["area", "centroid_x"]]

    def variation_of_information(self):
        return self.blocks.evaluation.variation_of_information(self.read("rival"), self.read("labels"), **self.options)

    def matching(self):
        return self.blocks.evaluation.matching(self.read("rival"), self.read("labels"), **self.options)["f1"]

    def pipeline(self):
        smooth = self.sources.FilterSource(self.read("image"), "gaussian_smoothing", SIGMA)
        labels = self.blocks.segmentation.label(smooth, self.create("uint32"), THRESHOLD, **self.options)
        return np.sort(self.blocks.morphology.measure(labels, **self.options)["area"])


class BioimagePy(Contender):
    """It labels blocks with face connectivity only, which is less work and gives the same nuclei here."""

    def __init__(self, *arguments, **settings):
        import bioimage_py

        super().__init__(*arguments, **settings)
        self.peer, self.options = bioimage_py, {"num_workers": self.workers, "block_shape": tuple(self.block_shape)}

    def read(self, name):
        array = super().read(name)
        if self.reader == "zarr":
            return array

        class TensorSource(self.peer.sources.Source):
            shape, dtype, chunks, to_spec = array.shape, array.dtype, (CHUNK,) * 3, None
            _getitem, _setitem = array.__getitem__, array.__setitem__

        return TensorSource()

    def max(self):
        return self.peer.stats.max(self.read("image"), **self.options)

    def mean_and_std(self):
        return self.peer.stats.mean_and_std(self.read("image"), **self.options)

    def gaussian(self, name="output"):
        self.peer.filters.gaussian_smoothing(self.read("image"), SIGMA, self.create("float32", name), **self.options)

    def label(self):
        self.peer.segmentation.label(self.read("mask"), self.create("uint64"), **self.options)

    def watershed(self):
        heights, seeds = self.read("heights"), self.read("seeds")
        self.peer.segmentation.watershed(heights, seeds, self.create("uint32"), halo=(16, 16, 16), **self.options)

    def measure(self):
        return self.peer.morphology.morphology(self.read("labels"), **self.options)[["size", "com_x"]]

    def variation_of_information(self):
        return self.peer.evaluation.variation_of_information(self.read("rival"), self.read("labels"), **self.options)

    def matching(self):
        return self.peer.evaluation.matching(self.read("rival"), self.read("labels"), **self.options)["f1"]

    def pipeline(self):
        self.gaussian("smooth")
        labels = self.create("uint64")
        self.peer.segmentation.label(self.read("smooth"), labels, threshold=THRESHOLD, **self.options)
        return np.sort(self.peer.morphology.morphology(labels, **self.options)["size"])


class DaskImage(Contender):
    """Its measurements make a task for each object and chunk, so the pipeline counts areas with plain dask."""

    def __init__(self, *arguments, **settings):
        import dask.array
        from dask_image import ndfilters, ndmeasure

        super().__init__(*arguments, **settings)
        dask.config.set(scheduler="threads", num_workers=self.workers)
        self.dask, self.ndfilters, self.ndmeasure = dask, ndfilters, ndmeasure

    def lazy(self, name):
        array = self.read(name)
        meta = np.empty((0, 0, 0), array.dtype)
        return self.dask.array.from_array(array, tuple(self.block_shape), name=False, fancy=False, meta=meta)

    def max(self):
        return self.lazy("image").max().compute()

    def mean_and_std(self):
        image = self.lazy("image")
        return self.dask.compute(image.mean(), image.std())

    def gaussian(self):
        self._smooth().store(self.create("float32"), lock=False)

    def label(self):
        self._label(self.lazy("mask"))

    def pipeline(self):
        self._label(self._smooth() > THRESHOLD)
        return np.sort(self.dask.array.bincount(self.lazy("output").ravel()).compute()[1:])

    def _smooth(self):
        return self.ndfilters.gaussian_filter(self.lazy("image").astype("float32"), SIGMA, mode="mirror", truncate=3)

    def _label(self, mask):
        self.ndmeasure.label(mask, np.ones((3, 3, 3), bool))[0].store(self.create("int32"), lock=False)


class WholeArray(Contender):
    """NumPy, SciPy and scikit-image with everything in memory. Its answers are the reference."""

    def __init__(self, *arguments, **settings):
        import skimage
        from scipy import ndimage

        super().__init__(*arguments, **settings)
        self.ndimage, self.skimage = ndimage, skimage

    def load(self, name):
        return self.read(name)[...]

    def max(self):
        return self.load("image").max()

    def mean_and_std(self):
        image = self.load("image")
        return image.mean(), image.std()

    def gaussian(self):
        self.create("float32")[...] = self._smooth()

    def label(self):
        self._label(self.load("mask"))

    def watershed(self):
        self.create("uint32")[...] = self.skimage.segmentation.watershed(self.load("heights"), self.load("seeds"))

    def measure(self):
        table = self.skimage.measure.regionprops_table(self.load("labels"), properties=["area", "centroid", "bbox"])
        return np.column_stack([table["area"], table["centroid-2"]])

    def variation_of_information(self):
        return self.skimage.metrics.variation_of_information(self.load("labels"), self.load("rival"))

    def matching(self):
        rival, labels = self.load("rival"), self.load("labels")
        # A nucleus has one id in both images and overlaps no other.
        shared, union = np.bincount(np.minimum(rival, labels).ravel()), np.bincount(np.maximum(rival, labels).ravel())
        return np.mean(2 * shared[1:] >= union[1:])

    def pipeline(self):
        labels = self._label(self._smooth() > THRESHOLD)
        return np.sort(self.skimage.measure.regionprops_table(labels, properties=["area", "centroid", "bbox"])["area"])

    def _smooth(self):
        return self.ndimage.gaussian_filter(self.load("image"), SIGMA, output="float32", mode="mirror", truncate=3)

    def _label(self, mask):
        self.create("int32")[...] = labels = self.ndimage.label(mask, np.ones((3, 3, 3)))[0]
        return labels


CONTENDERS = {"whole array": WholeArray, "bioimageflow-nb": Ours, "bioimage-py": BioimagePy, "dask-image": DaskImage}


def measure(contender, work, folder, repeats, **settings):
    """Time one piece of work, print its best figures, and leave its answer in `answer.npy`."""
    folder = Path(folder)
    getattr(CONTENDERS[contender](folder / "warm-up", **settings), work)()  # Imports are not what is measured.
    run = getattr(CONTENDERS[contender](folder, **settings), work)
    answers, cpu, wall = zip(*(timed(run) for _ in range(repeats)), strict=True)
    print(json.dumps({"cpu": min(cpu), "wall": min(wall), "peak": peak_megabytes()}))
    written = answers[0] is None
    np.save(folder / "answer.npy", open_array(folder / "output.zarr").read().result() if written else answers[0])


if __name__ == "__main__":
    measure(**json.loads(sys.argv[1]))
