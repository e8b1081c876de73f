"""Results on disk: immutable records per node, a cache of rows beneath them, and views for people."""

from bioimageflow_nb.store.assets import Asset
from bioimageflow_nb.store.files import CacheCorruptionError, digest_of
from bioimageflow_nb.store.fingerprints import Fingerprints
from bioimageflow_nb.store.outputs.links import OutputView, OutputViewCapability
from bioimageflow_nb.store.records import InvalidatedSelection, Record
from bioimageflow_nb.store.rows import ReadSet, RowCache, RowResult
from bioimageflow_nb.store.storage import Storage
from bioimageflow_nb.store.table import Table

__all__ = [
    "Asset",
    "CacheCorruptionError",
    "Fingerprints",
    "InvalidatedSelection",
    "OutputView",
    "OutputViewCapability",
    "ReadSet",
    "Record",
    "RowCache",
    "RowResult",
    "Storage",
    "Table",
    "digest_of",
]
