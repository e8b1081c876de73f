"""StarDist, for nuclei and other roundish objects."""

import json
import math
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.core import EnvironmentSpec, GUIMeta, Image, Labels, Range
from bioimageflow_nb.sources import ImageInfo
from bioimageflow_nb.tools.networks.tiles import (
    Limits,
    Overlap,
    Pair,
    Percentiles,
    TileSize,
    limits_of,
    network,
    scaled,
    state_of,
)

_TENSORFLOW = "tensorflow[and-cuda]" if sys.platform == "linux" else "tensorflow"  # Its GPU build is only for Linux.
_PACKAGES = ["stardist==0.9.2", "csbdeep==0.8.2", f"{_TENSORFLOW}==2.20.0", "filelock==3.20.0"]
STARDIST = EnvironmentSpec("stardist-0.9", {"python": "3.12", "pip": _PACKAGES})
_PASS_SIDES = {2: 1280, 3: 128}  # The most that goes through the network at once, for the sake of a GPU's memory.


@network(STARDIST, scaling=limits_of)
def SegmentStarDist(
    image: Image,
    info: ImageInfo,
    scaling: list[Pair],
    model: Annotated[
        str | Path, GUIMeta("Model", "The name of one of StarDist's, or the folder of your own.")
    ] = "2D_versatile_fluo",
    scale: Annotated[
        float, Range(0.01, 10), GUIMeta("Scale", "Below 1 for objects that are too large for the model.", step=0.1)
    ] = 1.0,
    prob_thresh: Annotated[
        float | None, Range(0, 1), GUIMeta("Probability threshold", "Lower finds more objects.", step=0.05)
    ] = None,
    nms_thresh: Annotated[
        float | None, Range(0, 1), GUIMeta("Overlap threshold", "Higher lets objects lie closer.", step=0.05)
    ] = None,
    percentiles: Percentiles = (1, 99.8),
    limits: Limits = None,
    tile_size: TileSize = None,
    overlap: Overlap = None,
) -> Labels:
    """Find nuclei with a StarDist model, in images and volumes of any size.

    The thresholds are the model's own unless they are given. Each time point is segmented by itself. The first run
    installs StarDist and TensorFlow in an environment of their own.
    """
    loaded, stains = _model(model), scaled(image, info.axes, scaling)
    *shape, channels = stains.shape
    if loaded.config.n_dim != len(shape):
        advice = "Flatten it with Project, or take a 3D model." if len(shape) == 3 else "Take a 2D model."
        raise ValueError(f"The model '{model}' is {loaded.config.n_dim}D, and the image is {len(shape)}D. {advice}")
    if loaded.config.n_channel_in != channels:
        advice = " Choose one by number or name, as in channel=0." * (loaded.config.n_channel_in == 1)
        raise ValueError(
            f"The model '{model}' takes {loaded.config.n_channel_in} channel(s), and the image has {channels}.{advice}"
        )
    return loaded.predict_instances(
        stains,
        axes="ZYXC"[-stains.ndim :],
        scale=None if scale == 1 else (*[scale] * len(shape), 1),
        prob_thresh=prob_thresh,
        nms_thresh=nms_thresh,
        n_tiles=(*(math.ceil(size * scale / _PASS_SIDES[len(shape)]) for size in shape), 1),
        show_tile_progress=False,
    )[0]


def _model(model: str | Path) -> Any:
    """StarDist takes random weights where a folder has none, so it gets no such folder."""
    names = _published()
    folder = _downloaded(names[str(model)], str(model)) if model in names else Path(model).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"The model '{model}' is neither a folder nor one of StarDist's: {', '.join(names)}.")
    files = [each for each in folder.iterdir() if each.suffix in (".json", ".h5", ".hdf5")]
    if folder / "config.json" not in files or all(each.suffix == ".json" for each in files):
        raise FileNotFoundError(f"{folder} is no StarDist model, which has a config.json and weights in an .h5 file.")
    return _load(str(folder), state_of(files))


def _published() -> dict[str, type]:
    """The names of the models that StarDist can download, each with its class."""
    from csbdeep.models.pretrained import get_registered_models
    from stardist.models import StarDist2D, StarDist3D

    kinds = StarDist2D, StarDist3D
    return {name: kind for kind in kinds for name in get_registered_models(kind, return_aliases=False)}


def _downloaded(kind: type, name: str) -> Path:
    """StarDist's `from_pretrained` unpacks a model anew each time, over the files that another worker is reading."""
    from csbdeep.models.pretrained import get_model_folder
    from filelock import FileLock

    home = Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser()
    folder = home / "models" / kind.__name__ / name / name  # It appears once all is unpacked.
    if not folder.is_dir():
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "stardist.lock"):
            return folder if folder.is_dir() else Path(get_model_folder(kind, name))
    return folder


@lru_cache(maxsize=4)
def _load(folder: str, _state: object) -> Any:
    import tensorflow as tf
    from stardist.models import StarDist2D, StarDist3D

    for gpu in tf.config.list_physical_devices("GPU"):
        if not tf.config.experimental.get_memory_growth(gpu):  # Or the first worker takes all of a GPU's memory.
            tf.config.experimental.set_memory_growth(gpu, True)
    kind = StarDist2D if json.loads(Path(folder, "config.json").read_bytes())["n_dim"] == 2 else StarDist3D
    return kind(None, name=Path(folder).name, basedir=str(Path(folder).parent))
