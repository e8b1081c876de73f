import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb.sources import as_source
from bioimageflow_nb.tools.measuring.features.table import Request, measure_features


@pytest.fixture(scope="session")
def features():
    """The table of some families, given as one text, for arrays. Channels go by name."""

    def measure(families, labels, channels=None, spacing=None, block_shape=None, **settings):
        labels = np.asarray(labels)
        named = {f"_{name}" if name else "": as_source(np.asarray(each)) for name, each in (channels or {}).items()}
        request = Request(families.split(), spacing or (1,) * labels.ndim, **settings)
        return pd.DataFrame(measure_features(as_source(labels), named, request, {"block_shape": block_shape}))

    return measure
