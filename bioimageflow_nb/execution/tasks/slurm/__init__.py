"""The Slurm backend: its job arrays, what the reasons for a wait mean, and how its commands are run."""

from bioimageflow_nb.execution.tasks.slurm.arrays import Slurm

__all__ = ["Slurm"]
