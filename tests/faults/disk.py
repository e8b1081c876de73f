"""A file system that shows each change to a function before it makes it."""

import builtins
import contextlib
import io
import os
import threading
from unittest import mock

_CHANGES = ("mkdir", "rmdir", "rename", "replace", "link", "symlink", "unlink", "remove", "chmod")


@contextlib.contextmanager
def intercepted(before):
    """Call `before(kind)` ahead of each change by this thread. It may raise, or end the process.

    The kind is the name of a function of `os`, "create" for opening a file, or "write" in the middle of some bytes.
    """
    thread, real_open = threading.current_thread(), io.open

    def wrapped(kind, function):
        def change(*arguments, **options):
            if threading.current_thread() is thread:
                before(kind)
            return function(*arguments, **options)

        return change

    class File(io.FileIO):
        is_torn = False

        def write(self, data):
            self.is_torn = not self.is_torn and len(data) > 1
            if self.is_torn:
                return super().write(data[: len(data) // 2])
            before("write")
            return super().write(data)

    def opened(path, mode="r", buffering=-1, encoding=None, *others, **options):
        if mode[0] == "r" or threading.current_thread() is not thread:
            return real_open(path, mode, buffering, encoding, *others, **options)
        before("create")
        file = io.BufferedWriter(File(path, mode))
        return file if "b" in mode else io.TextIOWrapper(file, encoding)

    functions = {kind: wrapped(kind, getattr(os, kind)) for kind in _CHANGES}
    with (
        mock.patch.multiple(os, **functions),
        mock.patch.object(io, "open", opened),
        mock.patch.object(builtins, "open", opened),
    ):
        yield


def refusing(code, *kinds):
    """These kinds of change, or all, fail with an error number."""

    def refuse(kind):
        if kind in kinds or not kinds:
            raise OSError(code, os.strerror(code))

    return intercepted(refuse)
