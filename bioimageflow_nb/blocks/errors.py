"""The error of a run whose blocks did not all finish."""

from collections.abc import Sequence
from pathlib import Path

MAX_FAILURES = 10
"""A few damaged chunks leave the other blocks to finish; a broken function ends the run soon."""


class RunnerError(RuntimeError):
    """Some blocks failed. The error of the first one is the `__cause__`.

    Attributes:
        failed_block_ids: Every block that did not finish. Pass them as `block_ids` to run just these again.
        tmp_folder: Where the finished work is kept, unless the blocks ran on threads. Pass it as `resume_from`.
    """

    def __init__(self, message: str, failed_block_ids: Sequence[int] = (), tmp_folder: Path | None = None) -> None:
        super().__init__(message)
        self.failed_block_ids = list(failed_block_ids)
        self.tmp_folder = tmp_folder
