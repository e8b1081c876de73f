"""Add up a run's events into how far each node is."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bioimageflow_nb.engine.events import ProgressEvent

FAILURES_KEPT = 20


class Failure(NamedTuple):
    row: str | None
    message: str
    traceback: str


@dataclass
class NodeProgress:
    """How far one node is.

    Attributes:
        status: "queued", "running", "completed", "cached", "failed", "cancelled" or "not run".
        done: The finished rows, cached ones included.
        done_before: Those that were finished when the timing began.
        steps: The last report from within each row that is at work.
        failures: The first of the `failed` rows, or the error of the node as a whole.
    """

    status: str = "queued"
    total: int = 0
    done: int = 0
    done_before: int = 0
    failed: int = 0
    started: float | None = None
    updated: float = 0
    steps: dict[int, ProgressEvent] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    def count(self, event: ProgressEvent) -> None:
        """Take the numbers of an event, even of one that is older than the last."""
        if self.started is None:
            self.status, self.started, self.done_before = "running", event.timestamp, event.rows_done
        self.updated = max(self.updated, event.timestamp)
        self.total = event.total_rows or self.total
        self.done = max(self.done, event.rows_done)

    def add(self, event: ProgressEvent) -> None:
        self.count(event)
        if event.status == "row_progress":
            # With no row it is about the whole node: its environment, or its tasks on a cluster.
            self.status, self.steps[-1 if event.row_index is None else event.row] = "running", event
        elif event.status == "started" or event.row_index is not None:
            self.status = "running"
            self.steps.pop(event.row, None)
        else:
            self.end(event.status)
        if event.status == "failed" and event.traceback:
            self.fail(Failure(event.row_index, event.message or "", event.traceback))

    def fail(self, failure: Failure) -> None:
        self.failed += failure.row is not None
        if len(self.failures) < FAILURES_KEPT:
            self.failures.append(failure)

    def end(self, status: str) -> None:
        self.status = status
        self.steps.clear()

    @property
    def fraction(self) -> float:
        """Rows at work count in part, so that the bar of one huge image moves too."""
        if self.status in ("completed", "cached"):
            return 1
        return min(1, (self.done + self._partial_rows) / self.total) if self.total else 0

    @property
    def seconds(self) -> float:
        return 0 if self.started is None else self.updated - self.started

    @property
    def rate(self) -> float | None:
        """Rows per second. Cached rows took no time, and do not count."""
        worked = self.done - self.done_before + self.failed + self._partial_rows
        return worked / self.seconds if worked > 0 and self.seconds > 0 else None

    @property
    def seconds_left(self) -> float | None:
        rate = self.rate
        return max(0, self.total - self.done - self.failed - self._partial_rows) / rate if rate else None

    @property
    def _partial_rows(self) -> float:
        return sum(min(1, (step.current or 0) / step.maximum) for step in self.steps.values() if step.maximum)
