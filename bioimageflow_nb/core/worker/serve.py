"""A worker's life: call what the kernel sends, one call at a time, and report back."""

from __future__ import annotations

import faulthandler
import functools
import io
import logging
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from bioimageflow_nb.core import aliases, shm
from bioimageflow_nb.core.monitor import Monitor, monitored
from bioimageflow_nb.core.observing import listening
from bioimageflow_nb.core.observing.folders import with_watched_paths
from bioimageflow_nb.core.observing.keeping import Keeper, begin_generation
from bioimageflow_nb.core.observing.resuming import tied_to_reads
from bioimageflow_nb.core.observing.settings import set_variables
from bioimageflow_nb.core.worker import rebuild, wire


def main() -> None:
    # The standard streams carry the messages, so what native code and child programs print goes to stderr instead.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Bytecode caches tell an edit by the second and the size, and would miss a quick one.
    sys.dont_write_bytecode = True
    faulthandler.enable(2, all_threads=False)
    if sys.platform == "win32":
        from bioimageflow_nb.core.worker.windows import take_children_along

        take_children_along()
    _Worker(incoming, outgoing).serve()


class _Worker:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.RLock()
        self._calls: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._objects: dict[str, tuple[Any, Keeper, Sequence[type]]] = {}
        self._copies: dict[str, dict[str, tuple[str, Any]]] = {}
        self.cancel = threading.Event()
        self.replies: queue.SimpleQueue[str] = queue.SimpleQueue()

    def tell(self, *message: Any) -> None:
        with self._sending:
            wire.send(self._outgoing, *message)

    def serve(self) -> None:
        sys.stdout, sys.stderr = _Stream(self, "stdout"), _Stream(self, "stderr")
        logging.getLogger().addHandler(_LogForwarder(self))
        shm.leave_segments_to(lambda name: self.tell("segment", name))
        aliases.install()
        threading.Thread(target=self._listen, daemon=True).start()
        self.tell("ready")
        with listening():
            while True:
                self._answer(*self._calls.get())

    def _listen(self) -> None:
        while (message := wire.receive(self._incoming)) is not None:
            if message[0] == "cancel":
                self.cancel.set()
            elif message[0] == "let_go":
                shm.let_go()
                self.tell("done")
            elif message[0] == "reply":
                self.replies.put(message[1])
            else:
                self.cancel.clear()
                self._calls.put(message[1:])
        os._exit(0)

    def _answer(self, name: str, code: bytes | None, method: str, values: bytes, settings: dict[str, Any]) -> None:
        classes: Sequence[type] = ()
        task = _Task(self)
        try:
            _adopt(settings)
            if code is not None:
                self._load(name, code)
            _, keeper, classes = self._objects[name]
            arguments, keywords = wire.load_value(values, classes)
            if settings["with_task"]:
                keywords["task"] = task
            target, monitor = self._copy(name, *settings["copy"]), Monitor(self.cancel, task.report, settings["cores"])
            try:
                with monitored(monitor), keeper.calling(target, settings["known"]) as reads:
                    arguments, keywords = with_watched_paths((arguments, keywords), reads.known, reads)
                    returned = getattr(target, method)(*arguments, **keywords) if method else None
                    returned = list(returned) if isinstance(returned, Iterator) else returned
            finally:
                if os.name == "nt":  # There nobody can move or delete a folder in which a process waits.
                    os.chdir(sys.prefix)
                if reads.stamps or reads.written:
                    self.tell("reads", reads)
            self.tell("done", wire.dump_value(None if task.gave_up else returned, classes), task.gave_up)
        except (Exception, SystemExit) as error:
            self.tell("error", name in self._objects, *_describe(error, classes))

    def _load(self, name: str, code: bytes) -> None:
        self._objects.pop(name, None)
        self._copies[name] = {}
        packages, data = pickle.loads(code)
        rebuild.provide_packages(packages)
        target, keeper, *_, classes = pickle.loads(data)
        self._objects[name] = target, keeper, classes

    def _copy(self, name: str, node: str, state: str) -> Any:
        """Each node has a copy of the tool, which lasts as long as all that it may have loaded a model from."""
        copies, (target, keeper, _) = self._copies[name], self._objects[name]
        if node not in copies or copies[node][0] != state:
            copies[node] = state, keeper.copy_of(target)
        return copies[node][1]


def _adopt(settings: dict[str, Any]) -> None:
    """Be as the kernel is now."""
    os.chdir(settings["cwd"])
    if logging.getLogger().level != settings["log_level"]:
        logging.getLogger().setLevel(settings["log_level"])
    set_variables(settings["variables"])
    if settings["path"]:
        sys.path[:] = settings["path"]
    begin_generation(settings["generation"])


def _describe(error: BaseException, classes: Sequence[type]) -> tuple[bytes | None, str, str]:
    """The exception itself where it can travel, its summary, and its traceback without this file's frames."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    try:
        data = wire.dump_value(error, classes) if isinstance(error, Exception) else None
    except Exception:
        data = None
    return data, f"{type(error).__name__}: {error}", text


class _Task:
    """The worker's side of `RowTask`."""

    def __init__(self, worker: _Worker) -> None:
        self._worker = worker
        self.gave_up = False

    def update(self, message: str | None = None, *, current: int | None = None, maximum: int | None = None) -> None:
        self.report(message, current, maximum)

    def report(self, message: str | None, current: int | None, maximum: int | None) -> None:
        counts = (None if count is None else int(count) for count in (current, maximum))
        self._worker.tell("progress", None if message is None else str(message), *counts)

    @functools.cached_property
    def checkpoint_dir(self) -> Path:
        self._worker.tell("checkpoint")
        return tied_to_reads(Path(self._worker.replies.get()))

    @property
    def cancel_requested(self) -> bool:
        self.gave_up = self.gave_up or self._worker.cancel.is_set()
        return self.gave_up

    def cancel(self) -> None:
        self.gave_up = True


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, worker: _Worker, name: str) -> None:
        self._worker, self._name = worker, name

    def write(self, text: str) -> int:
        self._worker.tell("print", self._name, str(text))
        return len(text)

    def fileno(self) -> int:
        return 2


class _LogForwarder(logging.Handler):
    def __init__(self, worker: _Worker) -> None:
        super().__init__()
        self._worker = worker

    def emit(self, record: logging.LogRecord) -> None:
        self._worker.tell("log", record.name, record.levelno, self.format(record))
