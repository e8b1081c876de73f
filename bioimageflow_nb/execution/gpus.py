"""Share the GPUs of this machine among workers."""

import functools
import itertools
import os
import re
import shutil
import subprocess

from bioimageflow_nb.core.observing import unobserved

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_DRIVER_SECONDS = 30


def gpu_variables(worker: int, each: int) -> dict[str, str]:
    """The environment variables that give a worker `each` GPUs, or as many as there are. Workers take turns at them.

    Where no GPU is known, nothing is set, so the worker sees whatever this process does.
    """
    if not each or not (gpus := _gpus()):
        return {}
    wanted = range(worker * each, (worker + 1) * each)
    return {VISIBLE_GPUS: ",".join(dict.fromkeys(gpus[number % len(gpus)] for number in wanted))}


def _gpus() -> list[str]:
    """Those that this process was given, which on a cluster need not start at 0, or else the machine's."""
    with unobserved():
        if VISIBLE_GPUS in os.environ:
            given = (each.strip() for each in os.environ[VISIBLE_GPUS].split(","))
            return list(itertools.takewhile(lambda each: each and each[0] != "-", given))  # CUDA stops there too.
        program = shutil.which("nvidia-smi")
        return _gpus_in(_listing(program)) if program else []


@functools.cache
def _listing(program: str) -> str:
    try:
        return subprocess.check_output([program, "-L"], stderr=subprocess.DEVNULL, text=True, timeout=_DRIVER_SECONDS)
    except (OSError, subprocess.SubprocessError):  # The program is there, and the driver is not.
        return ""


def _gpus_in(listing: str) -> list[str]:
    r"""The devices in what `nvidia-smi -L` prints. A card that is divided counts by its instances, which need names.

    >>> _gpus_in("GPU 0: T4 (UUID: GPU-a)\nGPU 1: T4 (UUID: GPU-b)")
    ['0', '1']
    >>> _gpus_in("GPU 0: A100 (UUID: GPU-a)\n  MIG 3g.20gb Device 0: (UUID: MIG-c)\nGPU 1: T4 (UUID: GPU-b)")
    ['MIG-c', 'GPU-b']
    """
    names = re.findall(r"\(UUID: ((?:GPU|MIG)-[^)]+)\)", listing)
    if not any(name.startswith("MIG") for name in names):
        return [str(number) for number in range(len(names))]
    return [name for name, after in itertools.pairwise([*names, ""]) if (name[:3], after[:3]) != ("GPU", "MIG")]
