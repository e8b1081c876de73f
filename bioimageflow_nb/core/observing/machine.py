"""The files and variables that only describe the machine, and so must not keep a result from being used on another."""

from __future__ import annotations

import os
import re
import sys

_HOME = os.path.expanduser("~")
_SYSTEM = ["/proc", "/sys", "/dev", "/run", "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share"]
_SYSTEM += ["/var/cache", "/System", "/Library", "/private/etc"]
# Not the whole of a prefix: people make an environment of their project's own folder.
_OF_PYTHON = [
    os.path.join(prefix, part)
    for prefix in (sys.prefix, sys.base_prefix)
    for part in ("lib", "lib64", "Lib", "DLLs", "Library", "share", "etc", "ssl", "pyvenv.cfg")
]
# Lists of fonts, and logins.
_IN_HOME = [".cache/matplotlib", ".cache/fontconfig", ".matplotlib", ".fonts", ".local/share/fonts", ".aws", ".netrc"]
_IN_HOME += ["Library/Fonts", "AppData/Local/matplotlib", "AppData/Local/Microsoft/Windows/Fonts", "_netrc"]
_FOLDERS = tuple(
    os.path.normcase(os.path.normpath(folder) + os.sep)
    for folder in (
        *_SYSTEM,
        *_OF_PYTHON,
        *(os.path.join(_HOME, each) for each in _IN_HOME),
        os.environ.get("SYSTEMROOT", "/proc"),
        os.path.abspath(os.devnull),
        os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))),
    )
)
# What lies in a package counts by that package's build.
_OF_PACKAGES = re.compile(r"[/\\](site-packages|dist-packages|__pycache__)([/\\]|$)")
_VARIABLES = re.compile(
    r"""
    _ | PATH | PATHEXT | HOME | USER | USERNAME | LOGNAME | USERPROFILE | (LOCAL)?APPDATA | HOSTNAME | SHELL | SHLVL
    | (OLD)?PWD | TMP | TEMP | TMPDIR | TERM | COLORTERM | (NO|FORCE)_COLOR | COLUMNS | LINES | DISPLAY | LANG(UAGE)?
    | SYSTEMROOT | WINDIR | COMSPEC | COMPUTERNAME | HOMEDRIVE | HOMEPATH | PROGRAM(DATA|FILES.*) | PROCESSOR_.*
    | NUMBER_OF_PROCESSORS | NODEFAULTCURRENTDIRECTORYINEXEPATH | __CF.*
    | ENVIRONMENT | VIRTUAL_ENV | MPLBACKEND | MPLCONFIGDIR | JAVA_HOME | MODULEPATH | LOADEDMODULES
    | (LC|LD|DYLD|XDG|SSH|SSL|SLURM|SLURMD|SBATCH|SRUN|PBS|LMOD|CONDA|PIXI|JPY|JUPYTER|JUPYTERHUB|VSCODE|PYTEST)_.*
    | (OMP|KMP|MKL|OPENBLAS|NUMEXPR|CUDA|DASK|TQDM|AWS)_.* | PYTHON.* | .*_THREADS | .*_VISIBLE_DEVICES | .*_PROXY
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_machine_file(path: str) -> bool:
    if path.startswith(("/run/media/", "/dev/shm/")):  # A plugged-in drive, and a folder in memory.
        return False
    return os.path.normcase(path + os.sep).startswith(_FOLDERS) or _OF_PACKAGES.search(path) is not None


def is_machine_variable(name: str) -> bool:
    """
    >>> [is_machine_variable(name) for name in ("SLURM_JOB_ID", "OMP_NUM_THREADS", "MODEL_DIR")]
    [True, True, False]
    """
    return _VARIABLES.fullmatch(name) is not None
