"""`bioimageflow-nb demo`: find and measure nuclei."""

import argparse
from pathlib import Path

from bioimageflow_nb.cli.status import FAILED, report_failures


def add_options(demo: argparse.ArgumentParser) -> None:
    demo.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="the images (default: generated samples)")
    demo.add_argument("--pattern", default="*", help="such as '*.png', or '**/*.png' for subfolders too (default: *)")
    demo.add_argument("--channel", default="0", help="the channel of the nuclei, by number or name (default: 0)")
    demo.add_argument("--sigma", default=2.0, type=float, help="how much to smooth, in pixels (default: 2)")
    demo.add_argument("--results", default=Path("bif_demo"), type=Path, help="where results go (default: bif_demo)")


def run(options: argparse.Namespace) -> int:
    from bioimageflow_nb.core import Arguments
    from bioimageflow_nb.execution import available_cpus
    from bioimageflow_nb.samples import write_nuclei
    from bioimageflow_nb.tools import Collect, Files, GaussianSmooth, LabelObjects, MeasureObjects, SaveTable, Threshold
    from bioimageflow_nb.widgets.terminal import ProgressBars
    from bioimageflow_nb.workflow.workflow import Workflow

    folder = options.folder or write_nuclei(options.results / "samples")
    channel = int(options.channel) if options.channel.isdecimal() else options.channel
    with Workflow(options.results, max_workers=available_cpus(), on_progress=ProgressBars()) as wf:
        raw = Files()(path=folder, pattern=options.pattern)
        smooth = GaussianSmooth()(image=raw["path"], sigma=options.sigma, channel=channel)
        mask = Threshold()(image=smooth["image"], method="otsu")
        nuclei = LabelObjects()(mask=mask["mask"])
        cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"], channel=channel)
        named = Collect()(raw, cells)
    tables = wf.compute(nuclei, named, on_error="continue")

    images, table, saved = tables[nuclei.name], tables[named.name], wf.storage_path / "nuclei.csv"
    if len(table):
        shown = table[["filename", "label", "area", "centroid_y", "centroid_x", "mean_intensity", "unit"]]
        print(f"\n{shown.round(1).to_string(index=False, max_rows=10)}\n")
    if len(images):  # A slip in an option must not empty the table of the run before.
        SaveTable().transform(table, Arguments(path=saved))
        print(f"Images:  {len(images)}\nNuclei:  {len(table)}\nTable:   {saved}\nResults: {wf.storage_path}")
    status = report_failures(wf)
    return status if len(images) else FAILED
