"""Run tools and scripts that were written for BioImageFlow: call `install()` before their imports."""

from bioimageflow_nb.core.aliases import install

__all__ = ["install"]
