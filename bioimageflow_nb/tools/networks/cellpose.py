"""Cellpose 3 and Cellpose-SAM, whose models do not fit each other's package."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from bioimageflow_nb.authoring import ImageSource, Length
from bioimageflow_nb.core import EnvironmentSpec, GUIMeta, Image, Labels, Range
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import ImageInfo
from bioimageflow_nb.tools.fields import MinSize
from bioimageflow_nb.tools.networks.tiles import (
    Limits,
    Overlap,
    Pair,
    Percentiles,
    TileSize,
    anisotropy_of,
    limits_of,
    network,
    scaled,
    state_of,
)

CELLPOSE = EnvironmentSpec("cellpose-3", {"python": "3.12", "pip": ["cellpose==3.1.1.3", "torch==2.8.0"]})
CELLPOSE_SAM = EnvironmentSpec(
    "cellpose-sam", {"python": "3.12", "pip": ["cellpose==4.0.9", "torch==2.8.0", "torchvision==0.23.0"]}
)

_Model = Annotated[str | Path, GUIMeta("Model", "The name of one of Cellpose's, or the file of your own.")]
_Nuclei = Annotated[Image | None, GUIMeta("Nuclei", "A nuclear stain that helps to find the cells.")]
_Diameter = Annotated[Length | None, Range(1), GUIMeta("Diameter", "Of a typical object, in pixels or as 12 µm.")]
_Flow = Annotated[float, Range(0), GUIMeta("Flow threshold", "Higher keeps odder shapes; 0 all.", max=3, step=0.1)]
_Probability = Annotated[
    float, GUIMeta("Cell probability threshold", "Lower finds more and larger objects.", min=-6, max=6, step=0.5)
]


def _limits_of_grey(
    image: ImageSource, nuclei: ImageSource | None, percentiles: Pair, limits: Pair | None
) -> list[Pair]:
    return _limits_of_stains(image, nuclei, percentiles, limits, most_channels=1)


def _limits_of_colours(
    image: ImageSource, nuclei: ImageSource | None, percentiles: Pair, limits: Pair | None
) -> list[Pair]:
    return _limits_of_stains(image, nuclei, percentiles, limits, most_channels=3 if nuclei is None else 2)


def _limits_of_stains(
    image: ImageSource, nuclei: ImageSource | None, percentiles: Pair, limits: Pair | None, most_channels: int
) -> list[Pair]:
    from bioimageflow_nb.authoring import channel_axis

    given = {"image": (image, most_channels)} | ({} if nuclei is None else {"nuclei": (nuclei, 1)})
    for name, (source, most) in given.items():
        if (axis := channel_axis(source.axes)) is not None and source.shape[axis] > most:
            example = "0" if nuclei is None else "{'image': 1, 'nuclei': 0}"
            raise ValueError(
                f"{name} has {source.shape[axis]} channels, and the model takes at most {most} there. "
                f"Choose by number or name, as in channel={example}."
            )
    return [pair for source, _ in given.values() for pair in limits_of(source, percentiles, limits)]


@network(CELLPOSE, scaling=_limits_of_grey)
def SegmentCellpose(
    image: Image,
    info: ImageInfo,
    scaling: list[Pair],
    nuclei: _Nuclei = None,
    model: _Model = "cyto3",
    diameter: _Diameter = None,
    flow_threshold: _Flow = 0.4,
    cellprob_threshold: _Probability = 0.0,
    min_size: MinSize = 15,
    percentiles: Percentiles = (1, 99),
    limits: Limits = None,
    tile_size: TileSize = None,
    overlap: Overlap = None,
) -> Labels:
    """Find cells or nuclei with a model of Cellpose 3, in images and volumes of any size.

    Without a `diameter`, objects are taken to be as large as those that the model was trained on. Each time point is
    segmented by itself. The first run installs Cellpose and PyTorch in an environment of their own.
    """
    settings = {"flow_threshold": flow_threshold, "cellprob_threshold": cellprob_threshold, "min_size": min_size}
    channels = [0, 0] if nuclei is None else [1, 2]
    loaded = _model(model, named_by="model_type")  # As a `pretrained_model`, "nuclei" would mean a folder of that name.
    return _segment(loaded, _stains(image, nuclei, info, scaling), info, diameter, channels=channels, **settings)


@network(CELLPOSE_SAM, scaling=_limits_of_colours)
def SegmentCellposeSAM(
    image: Image,
    info: ImageInfo,
    scaling: list[Pair],
    nuclei: _Nuclei = None,
    model: _Model = "cpsam",
    diameter: _Diameter = None,
    flow_threshold: _Flow = 0.4,
    cellprob_threshold: _Probability = 0.0,
    min_size: MinSize = 15,
    percentiles: Percentiles = (1, 99),
    limits: Limits = None,
    tile_size: TileSize = None,
    overlap: Overlap = None,
) -> Labels:
    """Like `SegmentCellpose`, with a model of Cellpose 4. It takes up to three channels, and is slow without a GPU."""
    settings = {"flow_threshold": flow_threshold, "cellprob_threshold": cellprob_threshold, "min_size": min_size}
    return _segment(_model(model), _stains(image, nuclei, info, scaling), info, diameter, **settings)


def _stains(image: Array, nuclei: Array | None, info: ImageInfo, scaling: list[Pair]) -> Array:
    if nuclei is None:
        return scaled(image, info.axes, scaling)
    return np.concatenate([scaled(image, info.axes, scaling[:-1]), scaled(nuclei, None, scaling[-1:])], axis=-1)


def _segment(model: Any, stains: Array, info: ImageInfo, diameter: float | None, **settings: Any) -> Array:
    if stains.ndim == 4:
        settings |= {"do_3D": True, "z_axis": 0, "anisotropy": anisotropy_of(info)}
    # Left to itself, Cellpose scales each tile anew, and drops an object that fills much of one.
    settings |= {"normalize": False, "max_size_fraction": 1.0}
    labels = model.eval(stains, channel_axis=stains.ndim - 1, diameter=diameter, **settings)[0]
    return labels.reshape(stains.shape[:-1])


def _model(model: str | Path, named_by: str = "pretrained_model") -> Any:
    """Cellpose takes its default model in place of one that it cannot find, so it gets none that is not there."""
    from cellpose import models

    if model in models.MODEL_NAMES:
        return _load(named_by, model, None)
    path = Path(model).expanduser()
    if not path.exists() and model in models.get_user_models():
        path = Path(models.MODEL_DIR, model)
    if path.is_dir():
        folder = path / "models" if (path / "models").is_dir() else path
        files = sorted(each for each in folder.iterdir() if each.is_file() and not each.name.startswith("."))
        if len(files) != 1:
            names = ", ".join(each.name for each in files[:8]) or "none"
            raise ValueError(f"{folder} must hold one file, the model, but holds: {names}. Pass the file itself.")
        path = files[0]
    if not path.is_file():
        names = ", ".join(dict.fromkeys(models.MODEL_NAMES))
        raise FileNotFoundError(f"The model '{model}' is neither a file nor one of this Cellpose's models: {names}.")
    return _load("pretrained_model", str(path), state_of([path]))


@lru_cache(maxsize=4)
def _load(keyword: str, model: str, _state: object) -> Any:
    from cellpose import models

    return models.CellposeModel(gpu=True, **{keyword: model})  # It takes the CPU where it finds no GPU.
