"""One line for each piece of work and peer, with a dot for each kind of data."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

MARKS = {
    "target reached": {"marker": "o", "color": "#0072b2"},
    "within 1.3× of only decoding and encoding": {"marker": "o", "color": "#0072b2", "markerfacecolor": "white"},
    "target missed": {"marker": "X", "color": "#d55e00"},
    "target": {"marker": "|", "color": "black", "markersize": 14},
}


def draw(verdicts, path):
    lines = list(dict.fromkeys((verdict.work, verdict.against) for verdict in verdicts))
    reached, at_floor, missed, target = MARKS.values()
    figure = Figure((9, 1.3 + 0.28 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for verdict in verdicts:
        line = lines.index((verdict.work, verdict.against))
        axes.plot(verdict.target, line, **target)
        axes.plot(
            verdict.ratio, line, **reached if verdict.reaches_ratio else at_floor if verdict.reaches_floor else missed
        )
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlabel="The peer's CPU time over ours", ylim=(len(lines) - 0.5, -0.5))
    axes.set_yticks(range(len(lines)), [f"{work.replace('_', ' ')}, against {against}" for work, against in lines])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.grid(axis="y", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Line2D([], [], linestyle="", label=label, **mark) for label, mark in MARKS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
