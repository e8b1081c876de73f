"""The progress bar, as HTML."""

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.widgets.model.node_progress import NodeProgress
from bioimageflow_nb.widgets.model.states import LOOKS
from bioimageflow_nb.widgets.static.markup import Markup, tag

_STEPS_SHOWN = 4
_LOOK_OF = {"running": "running", "completed": "cached", "cached": "cached", "failed": "failed", "cancelled": "stale"}


def bar_cells(progress: NodeProgress, unit: str = "row") -> list[Markup]:
    """Three cells of a table: the bar with the steps within rows beneath it, the count, and the pace."""
    parts = [tag("span", style=f"width:{progress.fraction:.1%}")]
    if progress.failed and progress.total:
        parts.append(tag("span", style=f"width:{progress.failed / progress.total:.1%};--ink:{LOOKS['failed'].ink}"))
    colour = LOOKS["cached" if progress.status == "failed" else _LOOK_OF.get(progress.status, "waiting")].ink
    percent = f"{100 * progress.fraction:.0f}"
    bar = tag("div", *parts, class_="flow-bar", style=f"--ink:{colour}", role="progressbar", aria_valuenow=percent)
    steps = (tag("div", step_text(step), class_="flow-step") for step in list(progress.steps.values())[:_STEPS_SHOWN])
    return [
        tag("td", bar, *steps, class_="flow-wide"),
        tag("td", f"{progress.done:,} / {progress.total:,}" if progress.total else "", class_="flow-number"),
        tag("td", _pace(progress, unit), class_="flow-pace flow-muted"),
    ]


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (0.26, 42, 119.7, 7300)]
    ['0.3 s', '42 s', '2 min 0 s', '2 h 1 min']
    """
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s" if seconds < 10 else f"{rest} s"


def step_text(event: ProgressEvent) -> str:
    """
    >>> step_text(ProgressEvent("a", "row_progress", message="Environment 'old': ready"))
    "Environment 'old': ready"
    >>> step_text(ProgressEvent("a", "row_progress", row_index="b.tif", message="Smooth", current=3, maximum=8))
    'b.tif: Smooth 3 / 8'
    """
    count = f" {event.current or 0:,} / {event.maximum:,}" if event.maximum else ""
    return f"{'' if event.row_index is None else f'{event.row_index}: '}{event.message or ''}{count}"


def _pace(progress: NodeProgress, unit: str) -> str:
    rate, left = progress.rate, progress.seconds_left
    if progress.status == "running" and rate and left is not None:
        speed = f"{rate:,.{0 if rate >= 10 else 1}f} {unit}s/s" if rate >= 1 else f"{duration(1 / rate)}/{unit}"
        return f"{speed} · {duration(left)} left"
    if progress.status == "completed" and not progress.total:
        return "no rows"
    if progress.status == "completed":
        return f"done in {duration(max(0.1, progress.seconds))}"
    return f"{progress.failed:,} failed" if progress.failed else progress.status
