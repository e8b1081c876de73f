"""The values that a statistic is taken over: those inside the mask, less any that it leaves out."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from bioimageflow_nb.blocks.common import is_direct, reduce_blocks
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike, as_source

_PIECE = 2**17


class Values:
    """An input that can be passed over several times. A small one is read only once."""

    def __init__(
        self, input: SourceLike, name: str, options: RunOptions, skip: Literal["nan", "non-finite"] | None = None
    ) -> None:
        source = as_source(input)
        if source.dtype.kind not in "biuf":
            raise TypeError(f"{name} needs real numbers; got {source!r}.")
        self.dtype = source.dtype
        self._source = as_source(np.asarray(source)) if is_direct(source, options) else source
        self._name = name
        self._options = options
        self._skip = skip if source.dtype.kind == "f" else None

    def fold[Total, Part](
        self, function: Callable[[Array], Part], merge: Callable[[Total, Part], Total], initial: Total
    ) -> Total:
        """Merge `function` of each block's values, of which there is at least one, into `initial`."""
        skip = self._skip

        def summarize(block: Array) -> Part | None:
            if skip is not None:
                keep = ~np.isnan(block) if skip == "nan" else np.isfinite(block)
                block = block if keep.all() else block[keep]
            return function(block) if block.size else None

        return reduce_blocks(summarize, self._source, merge=merge, initial=initial, name=self._name, **self._options)

    def reduce[Part](self, function: Callable[[Array], Part], merge: Callable[[Part, Part], Part]) -> Part:
        """As `fold`, for a statistic that needs a value."""
        nothing: Any = None
        total = self.fold(function, lambda total, part: part if total is None else merge(total, part), nothing)
        if total is None:
            raise self.empty_error()
        return total

    def extremes(self) -> tuple[Any, Any]:
        """The smallest and the largest value, as NumPy scalars."""
        return self.reduce(
            lambda block: (block.min(), block.max()), lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))
        )

    def empty_error(self) -> ValueError:
        where = "the input" if self._options.get("mask") is None else "the mask"
        kind = {None: "values", "nan": "values other than NaN", "non-finite": "finite values"}[self._skip]
        return ValueError(f"{self._name} needs at least one value, but there are no {kind} within {where}.")


def pieces(block: Array) -> Iterator[Array]:
    """The values of `block` in flat runs so short that a wider copy stays in the processor's cache."""
    flat = block.reshape(-1)
    return (flat[start : start + _PIECE] for start in range(0, flat.size, _PIECE))
