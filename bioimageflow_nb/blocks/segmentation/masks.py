"""Tell a mask from a label image that holds one object."""

import numpy as np

from bioimageflow_nb.blocks.grid import choose_block_shape, make_blocking, to_roi
from bioimageflow_nb.sources import Source


def mask_value(source: Source) -> int | None:
    """The foreground of an image that holds, beside 0, only a value that masks are saved with.

    Those are 1, and the highest of 8 bits or more, such as 255, 4095 or 65535. The search ends at the first block that
    shows anything else, which for labels is nearly always the first with an object.

    >>> from bioimageflow_nb.sources import as_source
    >>> [mask_value(as_source(np.array(row))) for row in ([0, 255, 255], [0, 1, 2], [0, 7], [0, 0])]
    [255, None, None, None]
    """
    found = None
    blocking = make_blocking(source.shape, choose_block_shape(source))
    for number in range(blocking.number_of_blocks):
        values = source[to_roi(blocking.get_block(number))]
        if not (value := int(values.max()) or int(values.min())):
            continue
        is_all_ones = value & (value + 1) == 0 and not 1 < value < 255
        if not is_all_ones or found not in (None, value):
            return None
        if np.count_nonzero(values == value) < np.count_nonzero(values):
            return None
        found = value
    return found
