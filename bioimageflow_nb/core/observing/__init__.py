"""Record what a tool reads as it runs, as a compiler writes a dependency file. It works alike in every process."""

from bioimageflow_nb.core.observing.hooks import listening, observing
from bioimageflow_nb.core.observing.reads import Reads, current_reads, unobserved

__all__ = ["Reads", "current_reads", "listening", "observing", "unobserved"]
