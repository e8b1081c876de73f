"""`bioimageflow-nb demo`: find and measure nuclei."""

import argparse
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path

from bioimageflow_nb.cli.status import FAILED, report_failures


def add_options(demo: argparse.ArgumentParser) -> None:
    demo.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="the images (default: generated samples)")
    demo.add_argument("--pattern", default="*", help="such as '*.png', or '**/*.png' for subfolders too (default: *)")
    demo.add_argument("--channel", default="0", help="the channel of the nuclei, by number or name (default: 0)")
    demo.add_argument("--sigma", default=2.0, type=float, help="how much to smooth, in pixels (default: 2)")
    demo.add_argument("--results", default=Path("bif_demo"), type=Path, help="where results go (default: bif_demo)")


def run(options: argparse.Namespace) -> int:
    from bioimageflow_nb import tools
    from bioimageflow_nb.execution import available_cpus
    from bioimageflow_nb.samples import write_nuclei
    from bioimageflow_nb.store.outputs.user_files import local_path
    from bioimageflow_nb.tools.tables.sheets.saving import save_table
    from bioimageflow_nb.widgets.run.terminal import ProgressBars
    from bioimageflow_nb.workflow.workflow import Workflow

    results = local_path(options.results)
    folder = options.folder or write_nuclei(results / "samples")
    channel = int(options.channel) if options.channel.isdecimal() else options.channel
    with Workflow(results, max_workers=available_cpus()) as wf:
        found = tools.Files()(path=folder, pattern=options.pattern)
        if not (paths := _images_among(wf.compute(found)["path"].to_dict())):
            print(f"No image was found in {folder}. For its subfolders, add --pattern '**/*'.", file=sys.stderr)
            return FAILED
        raw = tools.FilterRows()(found, column_name="path", values=paths)
        smooth = tools.GaussianSmooth()(image=raw["path"], sigma=options.sigma, channel=channel)
        mask = tools.Threshold()(image=smooth["image"], method="otsu")
        nuclei = tools.LabelObjects()(mask=mask["mask"])
        cells = tools.MeasureObjects()(labels=nuclei["labels"], image=raw["path"], channel=channel)
        named = tools.Collect()(raw, cells)
    wf.on_progress = ProgressBars()
    tables = wf.compute(nuclei, named, on_error="continue")

    images, table, saved = tables[nuclei.name], tables[named.name], wf.storage_path / "nuclei.csv"
    if len(table):
        shown = table[["filename", "label", "area", "centroid_y", "centroid_x", "mean_intensity", "unit"]]
        print(f"\n{shown.round(1).to_string(index=False, max_rows=10)}\n")
    if len(images):  # A slip in an option must not empty the table of the run before.
        save_table(table, saved)
        print(f"Images:  {len(images)}\nNuclei:  {len(table)}\nTable:   {saved}\nResults: {wf.storage_path}")
    status = report_failures(wf)
    return status if len(images) else FAILED


def _images_among(paths: Mapping[Hashable, str]) -> list[str]:
    """The others are named, since an image in a format that cannot be read may be one of them."""
    from bioimageflow_nb.sources.opening import reader_of

    images = {row: path for row, path in paths.items() if reader_of(path) or Path(path).is_dir()}
    if others := [str(row) for row in paths if row not in images]:
        names = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        print(f"Left out, as no image in a known format: {names}", file=sys.stderr)
    return list(images.values())
