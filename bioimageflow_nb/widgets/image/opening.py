"""What a viewer shows of an image at first: a place where there is something to see, and the file's own labels."""

import itertools
import math
import os
import re

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source
from bioimageflow_nb.sources.chunked import ChunkedSource
from bioimageflow_nb.widgets.image.scene import Camera, Effort, Scene, Screen

# Noise alone stays within this many typical steps from one pixel to the next, even among a million.
_NOISE = 7
# The middle plane is given up for one that is this many times as bright.
_BRIGHTER = 4
_FILES_LISTED = 10_000
_LARGEST_FILE = 2**26  # Voxels.


def first_place(scene: Scene, camera: Camera, screen: Screen, effort: Effort) -> dict[str, int]:
    """The middle plane, unless it is empty. Then a bright voxel, if one is quickly found."""
    pyramid, middle = scene.image or scene.labels, scene.middle()
    assert pyramid is not None
    if "Z" not in middle and camera == scene.fit(screen):
        return middle
    camera = camera._replace(zoom=min(1, camera.zoom))  # No pixel is to count twice.
    values = _finite(scene.plane(pyramid, 0, middle, camera, screen)).ravel()
    level = np.median(values[::7])
    height, grid = values.max() - level, scene.grid(camera, screen)
    if height > _NOISE * np.median(abs(np.diff(values, append=level)[::7])):
        return middle
    if "Z" in middle and pyramid.work(grid, projected=True) <= effort.voxels:
        brightest, depths = pyramid.project(middle, 0, grid)
        y, x = np.unravel_index(_finite(brightest).argmax(), brightest.shape)
        if brightest[y, x] - level > _BRIGHTER * height:
            return middle | {"Z": int(depths[y, x]), "Y": int(grid.rows[y]), "X": int(grid.columns[x])}
    voxel = () if height else _stored_voxel(pyramid.source)
    return middle | {axis: at for axis, at in zip(pyramid.axes, voxel, strict=False) if axis in scene.sizes}


def own_labels(source: Source) -> dict[str, str]:
    """The name and the path of each label image that an OME-Zarr image holds."""
    from bioimageflow_nb.sources.formats.folders import ome_attributes

    if not isinstance(source, ChunkedSource) or not source.axes:
        return {}
    folder = str(source.storage[0]).replace(os.sep, "/")
    for _ in range(2):  # A level is named like "0" or like "scale0/image".
        folder = folder.rpartition("/")[0]
        try:
            if ome_attributes(folder).get("multiscales"):
                names = ome_attributes(f"{folder}/labels").get("labels", ())
                return {name: f"{folder}/labels/{name}" for name in map(str, names) if ".." not in name.split("/")}
        except OSError:  # What lies above an array need not be readable.
            break
    return {}


def _stored_voxel(source: Source) -> tuple[int, ...]:
    """The brightest voxel of one chunk that has a file, as the empty chunks of a zarr or N5 have none."""
    piece = source.shards or source.chunks
    if not (isinstance(source, ChunkedSource) and piece and math.prod(piece) <= _LARGEST_FILE):
        return ()
    root = path = str(source.storage[0])
    while os.path.isdir(path):
        with os.scandir(path) as entries:
            listed = (entry.name for entry in itertools.islice(entries, _FILES_LISTED))
            names = sorted((name for name in listed if re.fullmatch(r"c|(c\.)?\d[\d.]*", name)), key=_numbers)
        if not names:
            return ()
        path = os.path.join(path, names[len(names) // 2])
    index = _numbers(path.removeprefix(root))
    if len(index) != source.ndim:
        return ()
    is_n5 = os.path.exists(os.path.join(root, "attributes.json"))
    corner = np.multiply(index[::-1] if is_n5 else index, piece)
    values = _finite(source[tuple(map(slice, corner.tolist(), (corner + piece).tolist()))])
    return tuple((corner + np.unravel_index(values.argmax(), values.shape)).tolist()) if values.size else ()


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _finite(values: Array) -> Array:
    return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0, copy=False)
