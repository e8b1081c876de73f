"""The base of sources that transform another source as it is read."""

import copy
from typing import Any

from numpy.typing import DTypeLike

from bioimageflow_nb.sources.base import Source, SourceSpec, Storage
from bioimageflow_nb.sources.opening import SourceLike, as_source


class WrapperSource(Source):
    """A read-only view of `source`, with its shape, chunks and description unless a subclass assigns others.

    A subclass implements `_getitem`, reading from `self.source`, and `_parameters`. The value that it gives to a
    voxel must not depend on the region that is read.
    """

    def __init__(self, source: SourceLike, dtype: DTypeLike | None = None) -> None:
        self.source = inner = as_source(source)
        super().__init__(
            inner.shape,
            inner.dtype if dtype is None else dtype,
            chunks=inner.chunks,
            shards=inner.shards,
            metadata=inner.info,
        )

    def _parameters(self) -> dict[str, Any]:
        """The keyword arguments, besides `source`, that build this wrapper again."""
        return {}

    @property
    def storage(self) -> Storage:
        return self.source.storage

    def cached(self, nbytes: int) -> Source:
        twin = copy.copy(self)
        twin.source = self.source.cached(nbytes)
        return twin

    def to_spec(self) -> SourceSpec:
        return SourceSpec(type(self), {"source": self.source.to_spec(), **self._parameters()})
