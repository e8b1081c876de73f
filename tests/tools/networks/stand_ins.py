"""Stand-ins for Cellpose and StarDist, which need neither PyTorch nor TensorFlow. They are no networks.

Each takes a level from its "weights", and labels what is brighter. Cellpose's scales a tile by itself unless told not
to, and both take other weights without a word where theirs are missing. benchmarks/networks.py runs the real ones.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import label


def note(**facts):
    log = os.open(Path(__file__).with_name("log"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, json.dumps({"pid": os.getpid(), **facts}).encode() + b"\n")
    os.close(log)


def unseen_level(file):
    """Weights are read from C, where the cache's hooks see nothing."""
    from bioimageflow_nb.core.observing import unobserved

    with unobserved():
        return float(Path(file).read_text()) if os.path.isfile(file) else 0.5


class CellposeModel:
    def __init__(self, gpu, pretrained_model="", model_type=None):
        if os.path.isdir(pretrained_model):  # Cellpose prefers a path to a name.
            raise IsADirectoryError(pretrained_model)
        self.level = unseen_level(pretrained_model)
        note(loaded=model_type or pretrained_model, gpu=gpu)

    def eval(self, x, channel_axis, normalize=True, **settings):
        note(shape=x.shape, means=x.reshape(-1, x.shape[channel_axis]).mean(0).tolist(), **settings)
        x = (x - x.min()) / np.ptp(x) if normalize else x
        return label(x.take(0, channel_axis) > self.level)[0], None, None


class StarDist2D:
    published = ("2D_versatile_fluo",)

    def __init__(self, config, name, basedir):
        self.level = unseen_level(Path(basedir, name, "weights_best.h5"))
        self.config = SimpleNamespace(**json.loads(Path(basedir, name, "config.json").read_text()))
        note(loaded=name, kind=type(self).__name__)

    def predict_instances(self, img, axes, **settings):
        note(shape=img.shape, axes=axes, **settings)
        return label(img.mean(axes.index("C")) > self.level)[0], {}


class StarDist3D(StarDist2D):
    published = ("3D_demo",)


MODEL_NAMES, MODEL_DIR = ["cyto3", "nuclei", "cpsam"], "."
config = SimpleNamespace(list_physical_devices=lambda kind: [])
models, FileLock = sys.modules[__name__], contextlib.nullcontext


def get_user_models():
    return []


def get_registered_models(kind, return_aliases):
    return kind.published


def get_model_folder(kind, name):
    note(downloaded=name)
    folder = Path(os.environ["KERAS_HOME"], "models", kind.__name__, name, name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text('{"n_dim": 2, "n_channel_in": 1}')
    (folder / "weights_best.h5").write_text("0.5")
    return folder
