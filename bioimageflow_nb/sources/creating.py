"""Make a new, empty array on disk."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.sources import ome_zarr
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.indexing import Shape
from bioimageflow_nb.sources.metadata import ATTRIBUTE, Metadata, default_axes
from bioimageflow_nb.sources.opening import PathLike, open_source

_BLOSC = {"cname": "zstd", "clevel": 1}


@dataclass(frozen=True)
class _Layout:
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Shape
    shards: Shape | None
    metadata: Metadata


def create_source(
    path: PathLike,
    shape: Sequence[int],
    dtype: DTypeLike,
    chunks: Sequence[int] | None = None,
    shards: Sequence[int] | None = None,
    *,
    axes: str | None = None,
    pixel_size: Mapping[str, float] | None = None,
    channel_names: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Source:
    """Create a compressed array of zeros on disk, and open it for writing."""
    from bioimageflow_nb.sources.chunked import open_store

    target = Path(path)
    size = tuple(map(int, shape))
    ome = target.name.endswith(".ome.zarr")
    metadata = Metadata.checked(size, axes or (default_axes(len(size)) if ome else None), pixel_size, channel_names)
    edge = 64 if len(size) > 2 else 512
    layout = _Layout(
        size,
        np.dtype(dtype).newbyteorder("="),
        tuple(map(int, chunks or [max(1, min(edge, n)) for n in size])),
        tuple(map(int, shards)) if shards else None,
        metadata,
    )
    if ome:
        group = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": ome_zarr.image_attributes(metadata, layout.dtype),
        }
    open_store(
        "zarr3",
        str(target / "0" if ome else target),
        create=True,
        delete_existing=overwrite,
        metadata=_zarr_metadata(layout),
    )
    if ome:
        (target / "zarr.json").write_text(json.dumps(group))
    return open_source(target, mode="r+")


def _zarr_metadata(layout: _Layout) -> dict[str, Any]:
    blosc = {**_BLOSC, "shuffle": "shuffle", "typesize": layout.dtype.itemsize}
    codecs: list[dict[str, Any]] = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": blosc},
    ]
    if layout.shards:
        codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": layout.chunks, "codecs": codecs}}]
    metadata = {
        "shape": layout.shape,
        "data_type": layout.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": layout.shards or layout.chunks}},
        "codecs": codecs,
    }
    if axes := layout.metadata.axes:
        metadata |= {"dimension_names": list(axes.lower()), "attributes": {ATTRIBUTE: layout.metadata.to_attribute()}}
    return metadata
