"""Have tools forget what they hold in memory, such as a model, once a file that they may have read has changed."""

import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.store.stamps import last_change
from bioimageflow_nb.toolcode import ToolIdentity


class Memory:
    """Which tool has kept what of which file is not known, so any change begins a new era for all of them."""

    def __init__(self) -> None:
        self._era = unique_name()
        self._fingerprints: dict[str, object] = {}
        self._times: dict[str, object] = {}
        self._filled_under: weakref.WeakKeyDictionary[Any, tuple[str, str]] = weakref.WeakKeyDictionary()

    def refresh(self, identity: ToolIdentity, files: Mapping[str, str], constants: Iterable[str] = ()) -> str:
        """Before a tool runs, empty its `functools.cache` helpers if another era or other code filled them.

        Args:
            files: The fingerprints of what it reads.
            constants: Paths that count by their times too, since a tuner's trial takes no fingerprints.

        Returns:
            The era, which whatever else keeps a model must not outlive.
        """
        times = {path: last_change(path) for path in constants}
        if _differ(self._fingerprints, files) or _differ(self._times, times):
            self.distrust()
        self._fingerprints.update(files)
        self._times.update(times)
        era = self._era
        for memo, code in identity.memos.items():
            if self._filled_under.get(memo) != (era, code):
                memo.cache_clear()
                self._filled_under[memo] = era, code
        return era

    def distrust(self) -> None:
        self._era = unique_name()


def _differ(known: Mapping[str, object], present: Mapping[str, object]) -> bool:
    return any(known.get(path, now) != now for path, now in present.items())


MEMORY = Memory()
