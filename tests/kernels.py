"""Run a command that may start a Jupyter kernel."""

import subprocess


def run_with_kernel(command, **options):
    """Jupyter picks a kernel's ports before the kernel binds them, and another test may take one in between.

    Such a kernel has run no cell, so it is started once more.
    """
    for _ in range(2):
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        if "Kernel died before replying to kernel_info" not in done.stdout + done.stderr:
            break
    return done
