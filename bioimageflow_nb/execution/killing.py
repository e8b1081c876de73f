"""End a process together with the programs that it has started, and say how one has ended, on any system."""

import contextlib
import signal

# What Windows gives in place of a signal.
CRASHES = {0xC0000005: "an access violation", 0xC00000FD: "a stack overflow", 0xC0000409: "an abort"}


def ending_of(code: int) -> str:
    """
    >>> ending_of(-11), ending_of(0xC0000005), ending_of(3)
    ('was ended by SIGSEGV', 'was ended by an access violation', 'exited with status 3')
    """
    cause = signal.Signals(-code).name if -code in list(signal.Signals) else CRASHES.get(code)
    return f"was ended by {cause}" if cause else f"exited with status {code}"


def kill_with_children(pid: int) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
