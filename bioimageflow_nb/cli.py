"""The `bioimageflow-nb` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 if every image was measured, 1 if not, 130 after an interrupt."""
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            status = _demo(options)
    except KeyboardInterrupt:
        print("\nInterrupted. Finished images are kept: run the same command to go on.", file=sys.stderr)
        return 130
    except (OSError, ValueError, RuntimeError) as error:
        print(f"\nError: {error}", file=sys.stderr)
        return 1
    for warning in caught:
        if "wf.failures" not in str(warning.message):
            print(warning.message, file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bioimageflow-nb", description="Cached bioimage analysis workflows.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    summary = "find and measure the nuclei in a folder of images"
    demo = commands.add_parser("demo", help=summary, description=summary.capitalize() + ".")
    demo.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="the images (default: generated samples)")
    demo.add_argument("--pattern", default="*", help="which files to take, such as '*.png' (default: all)")
    demo.add_argument("--channel", default="0", help="the channel of the nuclei, by number or name (default: 0)")
    demo.add_argument("--sigma", default=2.0, type=float, help="how much to smooth, in pixels (default: 2)")
    demo.add_argument("--results", default=Path("bif_demo"), type=Path, help="where results go (default: bif_demo)")
    return parser


def _demo(options: argparse.Namespace) -> int:
    from bioimageflow_nb.execution import available_cpus
    from bioimageflow_nb.samples import write_nuclei
    from bioimageflow_nb.tools import Collect, Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold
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

    images, table = tables[nuclei.name], tables[named.name]
    if len(images):
        saved = wf.storage_path / "nuclei.csv"
        table.drop(columns="stem").to_csv(saved, index=False, encoding="utf-8-sig")
        shown = table[["filename", "label", "area", "centroid_y", "centroid_x", "mean_intensity", "unit"]]
        print(f"\n{shown.round(1).to_string(index=False, max_rows=10)}\n")
        print(f"{len(table)} nuclei in {len(images)} images.\nTable:   {saved}\nResults: {wf.storage_path}")
    for _, (_, row, error, _) in wf.failures.iterrows():
        print(f"Failed: {row}: {error}", file=sys.stderr)
    return 0 if len(images) and wf.failures.empty else 1
