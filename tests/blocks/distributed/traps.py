"""A source that counts its reads across processes, and springs a trap at a chosen one. Workers import this."""

import sys
import time
from pathlib import Path

import psutil

from bioimageflow_nb.sources import WrapperSource


class Trapped(WrapperSource):
    def __init__(self, source, folder):
        super().__init__(source)
        self.folder = Path(folder)

    def set_trap(self, kind, after_reads):
        (self.folder / f"trap-{self.reads + after_reads}").write_text(kind)

    @property
    def reads(self):
        return len(list(self.folder.glob("read-*")))

    def _getitem(self, roi):
        number = self._count_read()
        if (trap := self.folder / f"trap-{number}").exists():
            self._spring(trap.read_text())
        return self.source[roi]

    def _count_read(self):
        for number in range(self.reads, sys.maxsize):
            try:
                (self.folder / f"read-{number}").touch(exist_ok=False)
                return number
            except FileExistsError:
                continue
        raise AssertionError

    def _spring(self, kind):
        if kind == "kill":
            psutil.Process().kill()
        if kind == "raise":
            raise OSError("a damaged chunk")
        (self.folder / "held").touch()
        while not (self.folder / "released").exists():
            time.sleep(0.02)
