"""Run one of Slurm's commands, without the user's variables that would change what it does or prints."""

import os
import re
import subprocess
from collections.abc import Sequence

from bioimageflow_nb.execution.tasks.backend import Unreachable

_SECONDS = 300
_PREFIXES = ("SLURM_", "SBATCH_", "SRUN_", "SQUEUE_", "SACCT_", "SCANCEL_", "SINFO_", "SCONTROL_")
# Where Slurm is, and a site's defaults for what a job gets and who pays. Any other, such as SBATCH_WAIT, SBATCH_ERROR,
# SBATCH_EXPORT or SBATCH_SIGNAL, could hold up sbatch, move the log, or change what the task sees or how it ends.
_KEPT = re.compile(
    r"""
    SLURM_(CONF | CONF_SERVER | JWT | CLUSTERS)
    | SBATCH_(
        ACCOUNT | QOS | WCKEY | PARTITION | RESERVATION | CLUSTERS | CLUSTER_CONSTRAINT | CONSTRAINT | TIMELIMIT
        | MEM_PER_(NODE | CPU | GPU) | GRES | GRES_FLAGS | GPUS | GPUS_PER_NODE | EXCLUSIVE | HINT | THREADS_PER_CORE
        | NETWORK | REQUEUE | NO_REQUEUE
    )
    """,
    re.VERBOSE,
)
_JOB_VARIABLES = {"TMPDIR", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}
_GPU_REQUESTS = {"SBATCH_GPUS", "SBATCH_GPUS_PER_NODE"}


def run(*command: str) -> str:
    """What the command prints."""
    try:
        done = subprocess.run(
            command, env=_environment(command), capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except FileNotFoundError:
        raise Unreachable(
            f"This machine has no {command[0]}. Run the notebook on the cluster, or use job_type='subprocess'."
        ) from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} did not answer within {_SECONDS} seconds.") from None
    if done.returncode:
        raise Unreachable(done.stderr.strip() or f"{command[0]} exited with code {done.returncode}.")
    return done.stdout


def _environment(command: Sequence[str]) -> dict[str, str]:
    """Also without what belongs to the job that this notebook may itself be."""
    dropped = set(_JOB_VARIABLES if "SLURM_JOB_ID" in os.environ else ())
    if any(word.startswith("--gres=gpu") for word in command):  # An option overrides only its own variable.
        dropped |= _GPU_REQUESTS
    return {
        name: value
        for name, value in os.environ.items()
        if name not in dropped and (_KEPT.fullmatch(name) or not name.startswith(_PREFIXES))
    }
