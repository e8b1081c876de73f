"""Start Jupyter kernels.

Jupyter picks a kernel's ports before the kernel binds them, and another test may take one in between. Such a kernel has
run no cell, so it is started once more.
"""

import subprocess

from jupyter_client.manager import start_new_kernel

_NEVER_RAN = "Kernel died before replying to kernel_info"


def run_with_kernel(command, **options):
    """Run a command that may start a kernel."""
    for _ in range(2):
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        if _NEVER_RAN not in done.stdout + done.stderr:
            break
    return done


def start_kernel(**options):
    try:
        return start_new_kernel(**options)
    except RuntimeError as error:
        if _NEVER_RAN not in str(error):
            raise
    return start_new_kernel(**options)
