"""Show the log on the console, as text or as JSON."""

import dataclasses
import json
import logging
import sys

from bioimageflow_nb.engine.events import LOGGER, ProgressEvent


class JsonFormatter(logging.Formatter):
    """One JSON object a line, with the fields of the `ProgressEvent` where a record has one."""

    def format(self, record: logging.LogRecord) -> str:
        event = getattr(record, "event", None)
        entry = dataclasses.asdict(event) if isinstance(event, ProgressEvent) else {}
        entry |= {"timestamp": record.created, "level": record.levelname, "logger": record.name}
        entry["message"] = record.getMessage()
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _ConsoleHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Ours, so that configuring again replaces it."""


def configure_logging(level: int | str = logging.INFO, *, formatter: logging.Formatter | None = None) -> None:
    """Print the log: warnings and errors to stderr, the rest to stdout. `logging.DEBUG` adds a line for each row."""
    LOGGER.setLevel(level)
    LOGGER.handlers = [handler for handler in LOGGER.handlers if not isinstance(handler, _ConsoleHandler)]
    routine, urgent = _ConsoleHandler(sys.stdout), _ConsoleHandler(sys.stderr)
    routine.addFilter(lambda record: record.levelno < logging.WARNING)
    urgent.setLevel(logging.WARNING)
    for handler in (routine, urgent):
        handler.setFormatter(formatter or logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
        LOGGER.addHandler(handler)
