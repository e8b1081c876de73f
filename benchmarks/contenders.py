"""How each library does each piece of work. `blocks.py` runs this file in a fresh process for each of them.

A contender has one method for each kind of work that it can do. Arrays go from zarr to zarr, all through one codec.
Each imports its library only when used, since the peers live in another environment.
"""

import functools
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from meters import OURS, serve, timed
from volumes import SIGMA, create_array, open_array, regions


@dataclass
class Contender:
    folder: Path
    threshold: float
    workers: int = 2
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
        like = self.read("image")
        create_array(self.path(name), like.shape, like.chunks, dtype)
        return self.read(name)


class TensorArray:
    """NumPy indexing over tensorstore, so that the peers may use the fastest reader too."""

    def __init__(self, store):
        self.store, self.shape, self.ndim, self.dtype = store, store.shape, store.ndim, store.dtype.numpy_dtype
        self.chunks = store.chunk_layout.read_chunk.shape

    def __getitem__(self, roi):
        return self.store[roi].read().result()

    def __setitem__(self, roi, values):
        self.store[roi] = np.asarray(values, self.dtype)


class Floor(Contender):
    """Only decodes the inputs, and encodes an output that it was given beforehand."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.answer = self.read("reference")[...] if self.path("reference").exists() else None

    def _pass_over(self, *names, dtype=None):
        inputs, output = [self.read(name) for name in names], dtype and self.create(dtype)

        def visit(roi):
            for array in inputs:
                array[roi]
            if output:
                output.store[roi].write(
                    self.answer[roi].view(dtype), can_reference_source_data_indefinitely=True
                ).result()

        with ThreadPoolExecutor(self.workers) as pool:
            return len(list(pool.map(visit, regions(inputs[0].shape, self.block_shape))))

    max = mean_and_std = functools.partialmethod(_pass_over, "image")
    gaussian = functools.partialmethod(_pass_over, "image", dtype="float32")
    label = functools.partialmethod(_pass_over, "mask", dtype="uint32")
    measure = functools.partialmethod(_pass_over, "labels")
    variation_of_information = matching = functools.partialmethod(_pass_over, "rival", "labels")
    pipeline = functools.partialmethod(_pass_over, "image", dtype="uint32")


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
        labels = self.blocks.segmentation.label(smooth, self.create("uint32"), self.threshold, **self.options)
        return np.sort(self.blocks.morphology.measure(labels, **self.options)["area"])


class BioimagePy(Contender):
    """It labels blocks with face connectivity only, which is less work."""

    def __init__(self, *arguments, **settings):
        import bioimage_py

        super().__init__(*arguments, **settings)
        self.peer, self.options = bioimage_py, {"num_workers": self.workers, "block_shape": tuple(self.block_shape)}

    def read(self, name):
        array = super().read(name)
        if self.reader == "zarr":
            return array

        class TensorSource(self.peer.sources.Source):
            shape, dtype, chunks, to_spec = array.shape, array.dtype, array.chunks, None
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
        halo = (16,) * len(self.block_shape)
        self.peer.segmentation.watershed(heights, seeds, self.create("uint32"), halo=halo, **self.options)

    def measure(self):
        return self.peer.morphology.morphology(self.read("labels"), **self.options)[["size", "com_x"]]

    def variation_of_information(self):
        return self.peer.evaluation.variation_of_information(self.read("rival"), self.read("labels"), **self.options)

    def matching(self):
        return self.peer.evaluation.matching(self.read("rival"), self.read("labels"), **self.options)["f1"]

    def pipeline(self):
        self.gaussian("smooth")
        labels = self.create("uint64")
        self.peer.segmentation.label(self.read("smooth"), labels, threshold=self.threshold, **self.options)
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
        meta = np.empty((0,) * array.ndim, array.dtype)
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
        self._label(self._smooth() > self.threshold)
        return np.sort(self.dask.array.bincount(self.lazy("output").ravel()).compute()[1:])

    def _smooth(self):
        return self.ndfilters.gaussian_filter(self.lazy("image").astype("float32"), SIGMA, mode="mirror", truncate=3)

    def _label(self, mask):
        self.ndmeasure.label(mask, np.ones((3,) * mask.ndim, bool))[0].store(self.create("int32"), lock=False)


class WholeArray(Contender):
    """NumPy, SciPy and scikit-image with everything in memory. Its answers are the reference."""

    def __init__(self, *arguments, faces_only=False, **settings):
        import skimage
        from scipy import ndimage

        super().__init__(*arguments, **settings)
        self.ndimage, self.skimage, self.faces_only = ndimage, skimage, faces_only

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
        labels, like_ours = self.load("labels"), ["area", "centroid", "bbox", "axis_major_length", "axis_minor_length"]
        table = self.skimage.measure.regionprops_table(labels, properties=like_ours)
        return np.column_stack([table["area"], table[f"centroid-{labels.ndim - 1}"]])

    def variation_of_information(self):
        return self.skimage.metrics.variation_of_information(self.load("labels"), self.load("rival"))

    def matching(self):
        rival, labels = self.load("rival"), self.load("labels")
        # A nucleus has one id in both images and overlaps no other.
        shared, union = np.bincount(np.minimum(rival, labels).ravel()), np.bincount(np.maximum(rival, labels).ravel())
        return np.mean(2 * shared[1:] >= union[1:])

    def pipeline(self):
        labels = self._label(self._smooth() > self.threshold)
        return np.sort(self.skimage.measure.regionprops_table(labels, properties=["area", "centroid", "bbox"])["area"])

    def _smooth(self):
        return self.ndimage.gaussian_filter(self.load("image"), SIGMA, output="float32", mode="mirror", truncate=3)

    def _label(self, mask):
        structure = None if self.faces_only else np.ones((3,) * mask.ndim)
        self.create("int32")[...] = labels = self.ndimage.label(mask, structure)[0]
        return labels


CONTENDERS = {"whole array": WholeArray, "floor": Floor, OURS: Ours, "bioimage-py": BioimagePy, "dask-image": DaskImage}


def prepare(contender, work, folder, **settings):
    """The work as a function, after a first call on a tiny image: imports are not what is measured."""
    kind = CONTENDERS[contender]
    if kind is not Floor:
        getattr(kind(folder / "warm-up", **settings), work)()
    return getattr(kind(folder, **settings), work)


def best_settings(block_shapes, work, **request):
    """The quickest block shape with tensorstore, then the quicker reader for that shape."""
    # The blocks of a matching only count overlaps, so it is tuned on that, at a twentieth of the cost.
    work = "variation_of_information" if work == "matching" else work

    if request["contender"] == "dask-image" and work in ("label", "pipeline"):
        return {"block_shape": block_shapes[-1]}  # It is quickest with the fewest blocks. With many, it takes minutes.

    @functools.cache
    def cpu(block_shape, reader="tensorstore"):
        run = prepare(work=work, **request, block_shape=block_shape, reader=reader)
        return timed(run, runs=3, seconds=0.3)[1]["cpu"]

    shape = min(map(tuple, block_shapes), key=cpu)
    is_zarr_quicker = request["contender"] != "floor" and cpu(shape, "zarr") < cpu(shape)
    return {"block_shape": shape, "reader": "zarr" if is_zarr_quicker else "tensorstore"}


def main(folder, block_shapes=None, **request):
    """Time one piece of work each time that `blocks.py` asks. The first time, leave its answer in `answer.npy`."""
    folder = Path(folder)
    settings = best_settings(block_shapes, folder=folder, **request) if block_shapes else {}
    work, turns = prepare(folder=folder, **request, **settings), itertools.count()

    def take_turn():
        answer, figures = timed(work)
        if next(turns) == 0:
            answer = open_array(folder / "output.zarr").read().result() if answer is None else answer
            np.save(folder / "answer.npy", answer)
        return figures | {"remark": ", ".join(map(str, settings.values()))}

    serve(take_turn)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
