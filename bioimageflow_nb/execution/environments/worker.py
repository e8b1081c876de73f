"""One worker process, as the kernel sees it."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from bioimageflow_nb.core.monitor import Cancelled
from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.observing.reads import VARIABLE, stamp_of
from bioimageflow_nb.core.observing.settings import given_variables
from bioimageflow_nb.core.shm import adopt_segment, take_over
from bioimageflow_nb.core.worker import wire
from bioimageflow_nb.execution.killing import ending_of, kill_with_children
from bioimageflow_nb.execution.tracebacks import WorkerTraceback

# Loads this very package by its place, so that none of the kernel's other packages become importable.
_START = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("bioimageflow_nb", sys.argv.pop())
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
from bioimageflow_nb.core.worker.serve import main
main()
"""
_PACKAGE = str(Path(__file__).parents[2] / "__init__.py")
_CANCEL_GRACE = 5.0
_POLL = 0.1


class WorkerError(RuntimeError):
    """A worker died, or raised an exception that exists only in its environment."""


class WorkerTimeoutError(WorkerError, TimeoutError):
    """A worker was silent for longer than its `worker_timeout`."""


@dataclass(frozen=True)
class Occasion:
    """What the calls of one node in one run have in common.

    Attributes:
        state: A worker's copy of the tool, with what that has loaded, lasts while this stays the same.
        generation: Its cached functions last while this does.
        cores: How many threads a call may use.
        variables: The caller's environment variables.
        path: Its `sys.path`, for a worker of the same environment.
    """

    node: str
    state: str
    generation: str
    cores: int | None = None
    variables: Mapping[str, str] = field(default_factory=given_variables, repr=False)
    path: Sequence[str] = ()


@dataclass(frozen=True)
class Caller:
    """Who waits for a call, and hears what happens during it."""

    occasion: Occasion
    cancel: threading.Event
    on_progress: Callable[[str | None, int | None, int | None], None]
    on_log: Callable[[str, int, str], None]
    on_segment: Callable[[str], None]
    claim_checkpoint: Callable[[], str]
    log_level: int


class Worker:
    """Runs one call at a time. After any end of a call but an answer it is stopped, and `is_alive` is False."""

    def __init__(self, title: str, python: str, variables: Mapping[str, str], timeout: float | None) -> None:
        # The guard ends its process group when told to, or when its input closes because the kernel was killed.
        self._guard = None
        group: dict[str, Any] = {}
        if os.name == "posix":
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
            )
            group["process_group"] = self._guard.pid
        else:  # Out of reach of the kernel's Ctrl-C.
            group["creationflags"] = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen([python, "-c", _START, _PACKAGE], env=variables, **pipes, **group)
        self._requests = cast(IO[bytes], self._process.stdin)
        self._title = f"{title} (process {self._process.pid})"
        self._timeout = timeout
        self._inherited: Mapping[str, str] = dict(os.environ)
        self._occasion: Occasion | None = None
        self._own_variables = _differences(self._inherited, variables).keys()
        self._is_ready = False
        self._segments: list[str] = []
        self._loaded: dict[str, str] = {}
        self._messages: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._last_words: deque[str] = deque(maxlen=20)
        self._readers = [
            threading.Thread(target=read, daemon=True) for read in (self._read_messages, self._read_output)
        ]
        for reader in self._readers:
            reader.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, shipment: wire.Shipment, method: str, arguments: Any, keywords: Any, caller: Caller, reads: Reads
    ) -> Any:
        """Call a method of the shipped object. A keyword `task` is replaced by the worker's own.

        With no method, the object is only loaded. `reads` gains what the call has read.
        """
        code = None if self._loaded.get(shipment.name) == shipment.digest else shipment.data
        settings = self._settings(caller) | {"with_task": "task" in keywords, "known": reads.known}
        keywords = {name: value for name, value in keywords.items() if name != "task"}
        values = wire.dump_value((arguments, keywords), shipment.classes)
        try:
            self._send("call", shipment.name, code, method, values, settings)
            kind, *answer = self._await_answer(caller, reads)
            self._take_segments(caller, reads)
        except BaseException:
            self.stop()
            raise
        is_loaded = kind == "done" or answer[0]
        self._loaded[shipment.name] = shipment.digest if is_loaded else ""
        if kind == "error":
            raise self._exception(shipment, *answer[1:])
        if answer[1]:
            raise Cancelled
        return wire.load_value(answer[0], shipment.classes)

    def stop(self) -> None:
        """End the worker, and every program that it has started."""
        if self._guard is None and self.is_alive:
            kill_with_children(self._process.pid)
        self._process.kill()
        with contextlib.suppress(OSError):
            self._requests.close()
        if guard := self._guard:
            self._guard = None
            guard.communicate(b"\n")  # Closing would not do while a fork of the kernel holds the pipe too.
        self._process.wait()
        for reader in self._readers:
            reader.join(1)

    def _settings(self, caller: Caller) -> dict[str, Any]:
        occasion = caller.occasion
        changed = {} if occasion.variables is self._inherited else _differences(self._inherited, occasion.variables)
        settings = {
            "cwd": os.getcwd(),
            "variables": {name: value for name, value in changed.items() if name not in self._own_variables},
            "path": occasion.path if occasion is not self._occasion else (),
            "log_level": caller.log_level,
            "copy": (occasion.node, occasion.state),
            "generation": occasion.generation,
            "cores": occasion.cores,
        }
        self._inherited, self._occasion = occasion.variables, occasion
        return settings

    def _send(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # Its death is noticed while waiting for its answer.
            wire.send(self._requests, *message)

    def _await_answer(self, caller: Caller, reads: Reads) -> tuple[Any, ...]:
        heard, cancelled = time.monotonic(), None
        while True:
            if caller.cancel.is_set() and cancelled is None:
                cancelled = time.monotonic()
                self._send("cancel")
            if cancelled is not None and time.monotonic() - cancelled > _CANCEL_GRACE:
                raise Cancelled
            try:
                message = self._messages.get(timeout=_POLL)
            except queue.Empty:
                self._check_on(heard)
                continue
            if message is None:
                raise self._death()
            if message[0] in ("done", "error"):
                return message
            self._pass_on(message, caller, reads)
            heard = time.monotonic()

    def _take_segments(self, caller: Caller, reads: Reads) -> None:
        """On Windows, a segment is freed only once the worker that made it has closed it too."""
        names, self._segments = self._segments, []
        if names and os.name == "nt":
            for name in names:
                take_over(name)
            self._send("let_go")
            self._await_answer(caller, reads)

    def _check_on(self, heard: float) -> None:
        # A child that the tool has forked keeps the pipes open, so a death need not show in them.
        if not self.is_alive and self._messages.empty():
            raise self._death()
        if self._is_ready and self._timeout is not None and time.monotonic() - heard > self._timeout:
            raise WorkerTimeoutError(
                f"{self._title} was silent for {self._timeout:g} s, and was stopped. If the row only needs more time, "
                f"raise worker_timeout, or report progress with task.update()."
            )

    def _pass_on(self, message: tuple[Any, ...], caller: Caller, reads: Reads) -> None:
        kind, *content = message
        if kind == "ready":
            self._is_ready = True
        elif kind == "checkpoint":
            self._send("reply", caller.claim_checkpoint())
        elif kind == "segment":
            adopt_segment(content[0])
            self._segments.append(content[0])
            caller.on_segment(content[0])
        elif kind == "reads":
            # What the environment or `worker_env` sets is a matter of where the tool runs.
            own = content[0].stamps.keys() & {(VARIABLE, name) for name in self._own_variables}
            content[0].stamps.update({each: stamp_of(*each) for each in own})
            reads.add(content[0])
        elif kind == "print":
            getattr(sys, content[0]).write(content[1])
        else:
            getattr(caller, f"on_{kind}")(*content)

    def _death(self) -> WorkerError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.stop()
        code = self._process.returncode
        hint = " That often means that the machine ran out of memory." if code == -9 else ""
        words = "".join(self._last_words).strip()
        return WorkerError(f"{self._title} {ending_of(code)}.{hint}" + (f" Its last output:\n{words}" if words else ""))

    def _exception(self, shipment: wire.Shipment, data: bytes | None, summary: str, traceback: str) -> Exception:
        error: Exception = WorkerError(summary)
        # Its class may not exist here.
        with contextlib.suppress(Exception):
            error = wire.load_value(data, shipment.classes) if data else error
        if isinstance(error, ImportError | SyntaxError):
            error.add_note("This is the tool's own environment: check its packages and its version of Python.")
        error.__cause__ = WorkerTraceback(f"{self._title}\n{traceback}")
        return error

    def _read_messages(self) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as stream:
                while (message := wire.receive(stream)) is not None:
                    self._messages.put(message)
        finally:
            self._messages.put(None)

    def _read_output(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stream:
            for line in stream:
                self._last_words.append(line.decode(errors="replace"))
                sys.stderr.write(self._last_words[-1])


def _differences(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str | None]:
    return {name: now.get(name) for name in {*before, *now} if before.get(name) != now.get(name)}
