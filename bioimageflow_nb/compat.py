"""Run what was written for BioImageFlow: `require` gets a tool package, and `install` serves a script's imports."""

from bioimageflow_nb.core.aliases import install
from bioimageflow_nb.toolcode.packages.scripts import require

__all__ = ["install", "require"]
