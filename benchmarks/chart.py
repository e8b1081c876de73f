"""One line for each piece of work and peer, with a dot for each kind of data."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter


def draw(verdicts, path):
    lines = list(dict.fromkeys((verdict.work, verdict.against) for verdict in verdicts))
    figure = Figure((9, 1 + 0.28 * len(lines)), layout="constrained")
    axes = figure.subplots()
    places = [lines.index((verdict.work, verdict.against)) for verdict in verdicts]
    axes.plot([verdict.ratio for verdict in verdicts], places, "o", color="#0072b2", alpha=0.7)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlabel="The peer's CPU time over ours", ylim=(len(lines) - 0.5, -0.5))
    axes.set_yticks(range(len(lines)), [f"{work.replace('_', ' ')}, against {against}" for work, against in lines])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.grid(axis="y", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
